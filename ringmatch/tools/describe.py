"""A fix in words."""

import math

from ringmatch.data.records import Candidate, Fix

MEANINGS = {
    "confident": "one place fits far better than any other",
    "ambiguous": "other places fit too, so check before relying on it",
    "no_match": "nothing here fits well, so the photo may be from elsewhere",
}


def position_text(place: Fix | Candidate) -> str:
    if place.lat is not None:
        return f"{place.lat:.6f}, {place.lon:.6f}"
    return f"pixel {place.x_px:.1f}, {place.y_px:.1f}"


def verdict_text(fix: Fix) -> str | None:
    if not (verdict := fix.verdict):
        return None
    if not verdict.probabilities:
        return f"{verdict.verifier} gave no answer"
    shares = sorted(zip(verdict.candidates, verdict.probabilities, strict=True))
    return f"{verdict.verifier}: " + ", ".join(f"{p:.0%} for candidate {i + 1}" for i, p in shares)


def describe(fix: Fix) -> str:
    best, *rivals = fix.candidates
    lines = [("Position", position_text(fix))]
    if fix.lat is not None and fix.x_px is not None:
        lines.append(("Pixel", f"{fix.x_px:.1f}, {fix.y_px:.1f}"))
    lines += [
        ("Heading", f"{fix.heading_deg:.1f}°"),
        ("Radius", f"{fix.radius_m:.1f} m (holds the truth 90% of the time)"),
        ("Status", f"{fix.status}: {MEANINGS[fix.status]}"),
    ]
    if rivals and fix.status != "confident":
        second = rivals[0]
        away_m = math.hypot(second.east_m - best.east_m, second.north_m - best.north_m)
        odds = f"{second.probability:.0%} against {best.probability:.0%}"
        lines.append(("Runner-up", f"{position_text(second)}, {away_m:.0f} m away ({odds})"))
    if verdict := verdict_text(fix):
        lines.append(("Verifier", verdict))
    lines += [("Note", note) for note in fix.notes] + [("Time", f"{fix.seconds:.1f} s")]
    return "\n".join(f"{label:<12}{text}" for label, text in lines)
