"""The verification table: accuracy, what rings add, and how each verifier behaved."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

from ringmatch.evals import stats
from ringmatch.evals.runs import Summary
from ringmatch.evals.stats import Estimate
from ringmatch.evals.tables import UNDEFINED, Table, number, percent, worth_showing
from ringmatch.evals.verify.run import SEARCH_SCORE, PairScore, Row
from ringmatch.evals.verify.shortcuts import CENTRE, SHORTCUTS

RING_ROW = Row(verifier="ring", evidence="ring")
CENTRE_ROW = Row(verifier=CENTRE, evidence="visual")
REGIONS = {"map": "Maps", "aerial": "Aerial images"}


def by_row(scores: Sequence[PairScore]) -> dict[tuple[str, Row], list[PairScore]]:
    """Scores by group of pairs and by row. Real and synthetic pairs are never pooled."""
    return stats.grouped(sorted(scores, key=lambda s: s.group), lambda s: (s.group, s.row))


def accuracy(scores: Sequence[PairScore]) -> Estimate:
    return stats.share([score.credit for score in scores], [score.place for score in scores])


def gain(before: Sequence[PairScore], after: Sequence[PairScore]) -> Estimate:
    """The paired change in accuracy between two lists of the same pairs."""
    changes = [new.credit - old.credit for old, new in zip(before, after, strict=True)]
    return stats.mean(changes, [score.place for score in after])


def summarise(scores: Sequence[PairScore]) -> Summary:
    groups = by_row(scores)
    rows = []
    for (group, row), own in groups.items():
        figures = {"pairs": group, **dict(row), **_figures(own)}
        centred = zip(own, groups[group, CENTRE_ROW], strict=True)
        outer = [score for score, centre in centred if centre.credit == 0]
        figures |= {"outer_count": len(outer), "outer_accuracy": accuracy(outer)}
        for kind in REGIONS:
            among = [score for score in own if score.against == kind]
            figures |= {f"{kind}_count": len(among), f"{kind}_accuracy": accuracy(among)}
        same_model = {
            other.evidence: theirs
            for (their_group, other), theirs in groups.items()
            if (their_group, other.verifier, other.prompt) == (group, row.verifier, row.prompt)
            and not (other.control or row.control)
        }
        paired = row.evidence == "visual+ring" and "visual" in same_model
        figures["gain_from_rings"] = gain(same_model["visual"], own) if paired else Estimate()
        lead = gain(groups[group, RING_ROW], own) if row.revision else Estimate()
        rows.append(figures | {"gain_over_ring_correlation": lead})
    rules = [row for row in rows if row["verifier"] in (SEARCH_SCORE, *SHORTCUTS)]
    figures = {
        "rows": [stats.flattened(row) for row in rows if row not in rules],
        "shortcuts": [*map(stats.flattened, rules)],
    }
    shortcuts = [row for row in rules if row["verifier"] != SEARCH_SCORE]
    return Summary(figures, _tables([row for row in rows if row not in shortcuts], shortcuts))


def _figures(scores: Sequence[PairScore]) -> dict[str, Any]:
    top_two = [score for score in scores if score.origin == "top_two"]
    verdicts = [score.verdict for score in scores]
    # The second order shows the candidates reversed.
    answers = [
        (choice, score.answer ^ order)
        for score in scores
        for order, choice in enumerate(score.verdict.choices)
    ]
    firsts = [choice == 0 for choice, _ in answers if choice is not None]
    return {
        "count": len(scores),
        "places": len({score.place for score in scores}),
        "accuracy": accuracy(scores),
        "top_two_count": len(top_two),
        "top_two_accuracy": accuracy(top_two),
        "one_order_accuracy": fmean(choice == right for choice, right in answers)
        if answers
        else None,
        "chose_first": fmean(firsts) if firsts else None,
        "invalid": sum(verdict.outcome != "answered" for verdict in verdicts),
        "outcomes": dict(Counter(verdict.outcome for verdict in verdicts)),
        "first_raised": next((each.reason for each in verdicts if each.outcome == "raised"), None),
        "tokens": fmean(verdict.tokens for verdict in verdicts),
        "seconds": median(score.seconds for score in scores),
    }


def _tables(rows: list[dict[str, Any]], shortcuts: list[dict[str, Any]]) -> list[Table]:
    tables = []
    for group, own in stats.grouped(rows, lambda row: row["pairs"]).items():
        first = own[0]
        outer = f"Outer ({first['outer_count']})"
        top_two = f"Top two ({first['top_two_count']})"
        accuracies = [
            _names(row)
            | {
                "Accuracy": percent(row["accuracy"]),
                **_by_region(row),
                top_two: percent(row["top_two_accuracy"].value),
                outer: percent(row["outer_accuracy"].value),
                "Gain from rings": percent(row["gain_from_rings"], "+.1f"),
                "Over ring correlation": percent(row["gain_over_ring_correlation"], "+.1f"),
                "Invalid": str(row["invalid"]),
            }
            for row in own
        ]
        cheats = "; ".join(
            f"{row['verifier']}, {percent(row['accuracy'].value)}"
            for row in shortcuts
            if row["pairs"] == group
        )
        note = (
            "Percent, with 95% intervals over places. Top two: pairs that the search itself "
            "would have asked about. Outer: those whose truth is the farther from the region's "
            f"centre. Shortcuts score: {cheats}."
        )
        note += "".join(
            f" {row['verifier']} raised {row['first_raised']}."
            for row in own
            if row["first_raised"]
        )
        title = f"Verification on {group}: {first['count']} pairs, {first['places']} places"
        tables.append(Table(title, accuracies, 3, note))
        behaviour = [
            _names(row)
            | {
                "One order, %": percent(row["one_order_accuracy"]),
                "Chose A, %": percent(row["chose_first"]),
                "Tokens": number(row["tokens"], ".0f"),
                "Seconds": number(row["seconds"], ".2f"),
            }
            for row in own
            if row["revision"]
        ]
        note = "Without position bias, A is chosen 50% of the time. Costs are for a pair."
        tables.append(Table(f"Position bias and cost on {group}", behaviour, 3, note))
    return worth_showing(*tables)


def _by_region(row: dict[str, Any]) -> dict[str, str]:
    """Only where the pairs are of both kinds."""
    if not all(row[f"{kind}_count"] for kind in REGIONS):
        return {}
    return {
        f"{title} ({row[f'{kind}_count']})": percent(row[f"{kind}_accuracy"])
        for kind, title in REGIONS.items()
    }


def _names(row: dict[str, Any]) -> dict[str, str]:
    blind = row["verifier"] in ("random", SEARCH_SCORE)
    return {
        "Verifier": row["verifier"],
        "Prompt": row["prompt"] or row["prompt_hash"] or UNDEFINED,
        "Evidence": UNDEFINED if blind else row["control"] or row["evidence"],
    }
