import json

import numpy as np
import pytest
from PIL import Image

from ringmatch.data.pairs import Pair, PairCandidate, PairFolder
from ringmatch.data.records import Verdict
from ringmatch.errors import InputError
from ringmatch.evals.verify import run as verify
from ringmatch.evals.verify.controls import with_other_photos
from ringmatch.geo.ring import Ring
from ringmatch.verify.verifiers import make_verifier
from tests.models.lvlm.server import fails, says, scripted_server


def write_pairs(path, count=12, synthetic=True):
    """The true patch is brighter. Its ring matches, except in every fourth pair."""
    folder, rng = PairFolder(path), np.random.default_rng(0)
    folder.start({})
    for index in range(count):
        picture = folder.store(Image.new("RGB", (128, 32), (20 * index, 0, 0)))
        ground, other = (Ring(rng.uniform(5, 60, 360)) for _ in range(2))
        rings = [other, ground] if index % 4 == 3 else [ground, other]
        candidates = [
            PairCandidate(
                patch=folder.store(Image.new("RGB", (32, 32), (shade, shade, 20 * index))),
                ring=folder.store(ring),
                heading_deg=0,
                mark_px=(shade / 2, 10),
                score=shade,
                error_m=error_m,
            )
            for ring, shade, error_m in zip(rings, (200, 60), (1, 30), strict=True)
        ]
        pair = Pair(
            id=f"<b>[red]{index:02}",
            case=str(index),
            place=f"place {index // 2}",
            split="test" if index < 4 else "train",
            synthetic=synthetic,
            origin="top_two" if index % 4 == 3 else "truth_added",
            answer=index % 2,
            photo=picture,
            region=picture,
            ground_ring=folder.store(ground),
            candidates=candidates[:: -1 if index % 2 else 1],
        )
        folder.add_case(pair.case, [pair])
    return path


class Scripted:
    """Right when it has rings, and otherwise always says A. It dies after `lives` pairs."""

    revision = "r1"
    asked = 0
    lives = None

    def __init__(self, name, kind, prompt):
        self.name, self.kind, self.prompt_hash = name, kind, f"hash of {prompt}"

    def verify(self, evidence):
        if Scripted.asked == Scripted.lives:
            raise KeyboardInterrupt
        Scripted.asked += 1
        best = int(np.argmax([each.patch.getpixel((0, 0))[0] for each in evidence.candidates]))
        if self.name == "mute":
            return Verdict(verifier=self.name, outcome="refused", choices=[None, None])
        if self.kind == "visual":
            return Verdict(verifier=self.name, probabilities=[0.5, 0.5], choices=[0, 0], tokens=8)
        return Verdict(verifier=self.name, probabilities=[1 - best, best], choices=[best, 1 - best])


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs")


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(Scripted, "asked", 0)
    monkeypatch.setattr(
        verify,
        "make_verifier",
        lambda *row: (make_verifier if row[0] == "ring" else Scripted)(*row),
    )


def rows_of(summary):
    return {(row["verifier"], row["evidence"]): row for row in summary["rows"]}


def test_chance_and_ring_correlation_are_always_scored(run, pairs):
    summary = run("eval", "verify", pairs, "--verifier", "ring", "--json")
    assert [row["verifier"] for row in summary["rows"]] == ["random", "ring"]
    ring = rows_of(summary)["ring", "ring"]
    assert (ring["count"], ring["accuracy"], ring["top_two_accuracy"]) == (12, 0.75, 0)
    assert (ring["outer_count"], ring["outer_accuracy"]) == (12, 0.75)
    low, high = ring["intervals"]["accuracy"]
    assert low < 0.75 < high
    assert [row["accuracy"] for row in summary["shortcuts"]] == [1, 0, 0.5, 0.5]
    assert run("eval", "verify", pairs, "--split", "test", "--json")["rows"][0]["count"] == 4


def test_bias_invalid_answers_and_the_gain_from_rings(run, pairs, scripted):
    rows = rows_of(run("eval", "verify", pairs, "--verifier", "m", "--verifier", "mute", "--json"))
    visual, both, mute = rows["m", "visual"], rows["m", "visual+ring"], rows["mute", "ring"]
    assert (visual["accuracy"], visual["chose_first"], visual["tokens"]) == (0.5, 1, 8)
    assert (both["accuracy"], both["one_order_accuracy"], both["chose_first"]) == (1, 1, 0.5)
    assert (both["gain_from_rings"], both["gain_over_ring_correlation"]) == (0.5, 0.25)
    assert (mute["accuracy"], mute["count"], mute["outcomes"]) == (0, 12, {"refused": 12})


def test_the_controls_take_away_the_pictures_or_the_right_photo(run, pairs, monkeypatch):
    class RingReader:
        def __init__(self, name, *_):
            self.verify, self.prompt_hash = make_verifier("ring").verify, None
            self.revision = None if name == "ring" else "r1"

    monkeypatch.setattr(verify, "make_verifier", RingReader)
    words = ["--verifier", "m", "--evidence", "ring", "--control", "--json"]
    rows = {row["control"]: row for row in run("eval", "verify", pairs, *words)["rows"][2:]}
    assert (rows[None]["accuracy"], rows["pictures blanked"]["accuracy"]) == (0.75, 0.5)
    assert rows["another place's photo"]["accuracy"] != 0.75
    own = PairFolder(pairs).pairs()
    places = {pair.photo: pair.place for pair in own}
    assert all(places[pair.photo] != pair.place for pair in with_other_photos(own).values())


def test_an_api_model_is_asked_in_both_orders(run, pairs, monkeypatch):
    words = ["--verifier", "openai:m", "--evidence", "visual+ring", "--limit", 2, "--json"]
    with scripted_server(monkeypatch, says("B")) as requests:
        row = rows_of(run("eval", "verify", pairs, *words))["openai:m", "visual+ring"]
    assert len(requests) == 4
    assert (row["accuracy"], row["chose_first"]) == (0.5, 0) and row["prompt_hash"]


@pytest.mark.parametrize(
    ("script", "max_calls", "cause"),
    [
        ([*[says("B")] * 4, fails(401, "Incorrect API key")], 100, "Incorrect API key"),
        ([says("B")], 4, "cap of 4 calls"),
        ([*[says("B")] * 4, says("A", "error")], 100, "502"),
    ],
)
def test_a_model_that_cannot_be_asked_stops_the_run_unscored(
    run, pairs, tmp_path, monkeypatch, script, max_calls, cause
):
    monkeypatch.setenv("RINGMATCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RINGMATCH_API_RETRIES", "0")
    monkeypatch.setenv("RINGMATCH_API_MAX_CALLS", str(max_calls))
    out = tmp_path / "run"
    command = ["eval", "verify", pairs, "--verifier", "openai:m", "--evidence", "visual"]
    command += ["--json", "--out", out, "--limit"]
    with scripted_server(monkeypatch, *script):
        run(*command, 1)
        with pytest.raises(InputError, match=f"{cause}.*incomplete"):
            run(*command, 5)
    assert cause in (out / "incomplete.txt").read_text()
    assert not (out / "summary.json").exists()
    monkeypatch.setenv("RINGMATCH_API_MAX_CALLS", "100")
    with scripted_server(monkeypatch, says("B")) as requests:
        row = rows_of(run(*command, 5))["openai:m", "visual"]
    assert row["outcomes"] == {"answered": 5} and len(requests) <= 6
    assert not (out / "incomplete.txt").exists()


def test_a_stopped_run_resumes_to_the_same_table(run, pairs, scripted, tmp_path, monkeypatch):
    command = ["eval", "verify", pairs, "--verifier", "m", "--markdown", "--out"]
    whole = run(*command, tmp_path / "whole")
    monkeypatch.setattr(Scripted, "lives", 36 + 15)
    with pytest.raises(AssertionError):
        run(*command, tmp_path / "stopped")
    with pytest.raises(InputError, match="unfinished"):
        run("eval", "compare", tmp_path / "whole", tmp_path / "stopped")
    monkeypatch.setattr(Scripted, "lives", None)
    resumed = run(*command, tmp_path / "stopped")
    assert resumed.partition("Position bias")[0] == whole.partition("Position bias")[0]
    assert Scripted.asked == 72
    monkeypatch.setattr(Scripted, "revision", "r2")
    run(*command, tmp_path / "stopped")
    assert Scripted.asked == 108


def test_a_corrupt_image_is_a_counted_failure(run, pairs, tmp_path):
    first = PairFolder(pairs).pairs()[0]
    (pairs / "files" / first.candidates[0].patch).write_bytes(b"\xff\xd8 torn")
    ring = rows_of(run("eval", "verify", pairs, "--json", "--out", tmp_path / "run"))[
        "ring", "ring"
    ]
    assert (ring["count"], ring["invalid"], ring["accuracy"]) == (12, 1, 8 / 12)
    page = (tmp_path / "run/report.html").read_text()
    assert "is unreadable" in page and page.count("data:image/jpeg") == 3 * 5
    assert "&lt;b&gt;[red]00" in page and "<b>[red]" not in page


def test_a_suite_file_describes_a_sweep(run, pairs, scripted, tmp_path):
    write_pairs(tmp_path / "streets", 4, synthetic=False)
    (tmp_path / "mine.jinja").touch()
    (tmp_path / "sweep.toml").write_text(
        'pairs = ["pairs", "streets"]\nverifiers = ["m"]\n'
        'prompts = ["paper", "mine.jinja"]\nevidence = ["ring"]'
    )
    rows = run("eval", "verify", tmp_path / "sweep.toml", "--json")["rows"]
    assert [(row["pairs"], row["prompt"], row["count"]) for row in rows if row["revision"]] == [
        (group, prompt, count)
        for group, count in [("pairs (synthetic)", 12), ("streets (real)", 4)]
        for prompt in ("paper", str(tmp_path / "mine.jinja"))
    ]


def test_two_runs_are_compared_pair_by_pair(run, pairs, scripted, tmp_path):
    for name, kind in [("old", "visual"), ("new", "visual+ring")]:
        run(
            "eval",
            "verify",
            pairs,
            "--verifier",
            name,
            "--evidence",
            kind,
            "--out",
            tmp_path / name,
        )
    ring, model = run("eval", "compare", tmp_path / "old", tmp_path / "new", "--json")["rows"]
    assert (ring["change"], model["change"], model["better"], model["worse"]) == (0, 0.5, 12, 0)
    assert "<b>[red]00" in run("eval", "compare", tmp_path / "old", tmp_path / "new")
    header = json.loads((tmp_path / "new/run.json").read_text())
    assert header["models"] == {"new, visual+ring": "revision r1, prompt hash of None"}


def test_bad_input_is_named_and_nothing_is_overwritten(run, pairs, tmp_path):
    (tmp_path / "typo.toml").write_text('pairs = ["pairs"]\nverifier = ["m"]')
    (tmp_path / "report.html").write_text("mine")
    run("eval", "verify", pairs, "--out", tmp_path / "run")
    for words, message in [
        ([tmp_path], "not a folder of pairs"),
        ([tmp_path / "typo.toml"], "verifier: Extra inputs"),
        ([pairs, "--evidence", "depth"], "evidence: Input should be"),
        ([pairs, pairs], "named twice"),
        ([pairs, "--out", tmp_path], "not a run's"),
        ([pairs, "--out", tmp_path / "run", "--split", "test"], "other settings"),
    ]:
        with pytest.raises(InputError, match=message):
            run("eval", "verify", *words)
    assert (tmp_path / "report.html").read_text() == "mine"
