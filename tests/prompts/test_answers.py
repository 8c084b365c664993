import numpy as np
import pytest

from ringmatch.prompts.answers import read_choice, read_point, write_point


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" B", (1, "")),
        ("**A**\nThe road bends left.", (0, "The road bends left.")),
        ("B. A is too open.", (1, "A is too open.")),
        ("Answer: B\nReason: the crossing", (1, "the crossing")),
        ("Candidate B is the better match.", (1, "Candidate B is the better match.")),
        ("A road runs north. The answer is B.", (1, "A road runs north. The answer is B.")),
        ('{"answer": "A"}', (0, '{"answer": "A"}')),
        ("<think>Answer: A. No.</think>\nB", (1, "")),
        ("<think>Answer: A", None),
        ("A street with trees.", None),
        ("A or B", None),
        ("A is wrong, B is right.", None),
        ("A: an open road\nB: a narrow lane", None),
        ("Answer: A. No, the answer is B.", None),
        ("C", None),
        ("I cannot tell.", None),
    ],
)
def test_a_choice_is_read_only_when_it_is_clear(text, expected):
    assert read_choice(text, "AB") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[250, 700]", (0.25, 0.7)),
        ('```json\n[{"point_2d": [250,700]}]\n```', (0.25, 0.7)),
        ('{"y": 700, "x": 250}', (0.25, 0.7)),
        ("(-5, 1200.0)", (-0.005, 1.2)),
        ("[0.25, 0.7]", None),
        ("[250, 70", None),
        ("[1, 2, 3, 4]", None),
        ("[1, 2] or [3, 4]", None),
        ("[x, y]", None),
    ],
)
def test_a_point_is_read_only_when_it_is_clear(text, expected):
    assert read_point(text) == expected


def test_written_points_read_back():
    for point in [(0, 1), *np.random.default_rng(0).random((200, 2))]:
        assert read_point(write_point(*point)) == pytest.approx(point, abs=0.0051)


def test_any_text_gives_an_answer_or_none():
    pieces = ["A", "B", " ", "\n", "[", "]", ",", "1", ".", "-", "x=", "y:", "Answer:", "<think>"]
    rng = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(rng.choice(pieces, rng.integers(12)))
        choice, point = read_choice(text, "AB"), read_point(text)
        assert choice is None or "AB"[choice[0]] in text
        assert point is None or np.isfinite(point).all()
