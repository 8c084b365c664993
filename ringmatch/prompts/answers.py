"""How answers are written and read. What is not clearly one answer is None, never a guess."""

import re

POINT_SCALE = 1000
NUMBER = r"(-?\d{1,6}(?:\.\d+)?)"
THOUGHTS = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)
MAX_READ_CHARACTERS = 4000


def read_choice(text: str, letters: str) -> tuple[int, str] | None:
    """The index of the letter chosen, and whatever else was said."""
    text = _visible(text)
    # "A" is also an article, so a letter must end its clause or be given as the winner.
    letter = rf"(?:(?i:candidate|option|place) )?\(?([{letters}])"
    wins = r" (?:because|is (?:the |a )?(?:better|best|correct|more likely))\b"
    ending = rf"""(?=[ \t]*(?:$|[\n.,:;!)"'}}\u2013\u2014]|- )|{wins})"""
    stated = rf"""(?i:answer|choice)(?: is)?["':\s]+{letter}{ending}"""
    for pattern in (stated, rf"(?m)^{letter}{ending}"):
        found = list(re.finditer(pattern, text))
        if len({match[1] for match in found}) == 1:
            rest = text[found[0].end() :]
            leads = found[0].start() == 0 and not rest.startswith(" is")
            reason = rest.lstrip(" \n.,:;!)-\u2013\u2014") if leads else text
            return letters.index(found[0][1]), reason.removeprefix("Reason:").strip()
        if found:
            break
    return None


def write_point(x_share: float, y_share: float) -> str:
    """Padded, so that a digit's place fixes its worth; the last would be noise, so it is 5."""
    x, y = (min(int(share * 100), 99) for share in (x_share, y_share))
    return f"[{x:02}5, {y:02}5]"


def read_point(text: str) -> tuple[float, float] | None:
    """Shares of the image's width and height, from `[x, y]` or from values named x and y."""
    text = _visible(text)
    points = set(re.findall(rf"[\[(]\s*{NUMBER}\s*,\s*{NUMBER}\s*[\])]", text))
    named = [re.findall(rf"""\b{axis}["']?\s*[:=]\s*{NUMBER}""", text) for axis in "xy"]
    if not points and len(named[0]) == len(named[1]):
        points = set(zip(*named, strict=True))
    if len(points) != 1:
        return None
    x, y = (float(each) for each in points.pop())
    if max(x, y) <= 1 and (x % 1 or y % 1):  # meant as shares, or as the very corner?
        return None
    return x / POINT_SCALE, y / POINT_SCALE


def _visible(text: str) -> str:
    """Without a reasoning model's thoughts, or Markdown's emphasis."""
    return re.sub(r"[*`#]", "", THOUGHTS.sub("", text)).strip()[:MAX_READ_CHARACTERS]
