"""The RingMatch paper's three tables, on any data. Each figure comes from an ordinary run."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from ringmatch.data.datasets.lazy import LazyCases
from ringmatch.data.files import replacing
from ringmatch.data.records import BadRow, Case
from ringmatch.data.settings import Settings
from ringmatch.evals import runs
from ringmatch.evals.locate import run as locate
from ringmatch.evals.locate.regions import about_the_truth
from ringmatch.evals.locate.selection import Selection
from ringmatch.evals.stats import Estimate, grouped
from ringmatch.evals.tables import Table, markdown, number, percent
from ringmatch.evals.verify.hard_pairs import PairRules, build_pairs
from ringmatch.evals.verify.report import report_on
from ringmatch.evals.verify.suite import Suite

SIDES_M = (100, 200, 400)
WHOLE = "RingMatch"
ABLATIONS: dict[str, dict[str, Any]] = {
    "One hypothesis": {"beam_width": 1, "verifier": "none"},
    "Search only": {"verifier": "none"},
    "Verifier without rings": {"evidence": "visual"},
    WHOLE: {},
}
Figures = dict[str, Any]


def evaluate_paper(
    data: str,
    settings: Settings,
    out: Path,
    others: Sequence[str] = (),
    sides_m: Sequence[int] = SIDES_M,
    limit: int | None = None,
    overrides: dict[str, Any] | None = None,
) -> runs.Summary:
    """`others` are more verifiers for the last table. As in the paper, the verifier is an LVLM."""
    if settings.verifier == "auto":
        settings = settings.model_copy(update={"verifier": "lvlm"})
    located, verified = list[Figures](), list[Figures]()
    for label, selection in _regions(data, sides_m, limit, overrides).items():
        folder = out / label.replace(" ", "-")
        located += [{"region": label} | row for row in _located(selection, settings, folder)]
        verified += [
            {"region": label} | row for row in _verified(selection, settings, others, folder)
        ]
    tables = [_localization(located), _ablation(located), _verification(verified)]
    summary = runs.Summary({"localization": located, "verification": verified}, tables)
    for name, text in {"tables.json": summary.json(), "tables.md": markdown(tables)}.items():
        with replacing(out / name) as file:
            file.write(text)
    return summary


def _regions(
    data: str, sides_m: Sequence[int], limit: int | None, overrides: dict[str, Any] | None
) -> dict[str, Selection]:
    """VIGOR-Pro has regions of its own. Others are cut about the truth, if it has a latitude."""
    if data.startswith("vigor-pro:"):
        joiner = "&" if "?" in data else "?"
        sized = {side_m: f"{data}{joiner}size_m={side_m}" for side_m in sides_m}
        return {f"{m} m": Selection.open([each], limit, overrides) for m, each in sized.items()}
    whole = Selection.open([data], limit, overrides)
    if any(isinstance(case, Case) and case.truth.lat is None for case in whole.cases):
        return {"as given": whole}

    def cut(side_m: int) -> Selection:
        def make(index: int) -> Case | BadRow:
            case = whole.cases[index]
            return about_the_truth(case, side_m / 2) if isinstance(case, Case) else case

        return replace(whole, cases=LazyCases(whole.cases.ids, make))

    return {f"{side_m} m": cut(side_m) for side_m in sides_m}


def _located(selection: Selection, settings: Settings, out: Path) -> list[Figures]:
    rows = []
    for method, changes in ABLATIONS.items():
        folder = out / method.lower().replace(" ", "-")
        summary = locate.evaluate(
            selection, settings.model_copy(update=changes), folder, fuse=False
        )
        own, *controls = summary.figures["rows"]
        rows.append(own | {"method": method})
    return rows + controls


def _verified(
    selection: Selection, settings: Settings, others: Sequence[str], out: Path
) -> list[Figures]:
    build_pairs(selection.cases, out / "pairs", settings, PairRules(per_photo=1, test_fraction=1))
    suite = Suite(
        pairs=[str(out / "pairs")],
        verifiers=[*others, settings.verifier_name],
        prompts=[settings.prompt] if settings.prompt else [],
        evidence=["visual", "visual+ring"],
    )
    return report_on(suite, out / "verification").figures["rows"]


def _localization(rows: list[Figures]) -> Table:
    shown = [
        {
            "Region": row["region"],
            "Method": row["method"],
            "Photos": str(row["labelled"]),
            "Mean, m": number(_estimate(row, "mean_m")),
            "Median, m": number(_estimate(row, "median_m")),
            **{f"Within {m} m, %": percent(_estimate(row, f"recall_{m}m")) for m in (1, 5, 10)},
        }
        for row in rows
        if row["method"] == WHOLE or row["method"] not in ABLATIONS
    ]
    return Table("Localization by region size", shown, 2, "With 95% intervals over places.")


def _ablation(rows: list[Figures]) -> Table:
    shown = [
        {"Method": method}
        | {
            row["region"]: f"{number(row['mean_m'], '.2f')} / {number(row['median_m'], '.2f')}"
            for row in rows
            if row["method"] == method
        }
        for method in ABLATIONS
    ]
    return Table("Ablation", shown, 1, "The mean and the median error, in metres.")


def _verification(rows: list[Figures]) -> Table:
    shown = [
        {"Verifier": verifier, "Evidence": evidence}
        | {f"{row['region']} ({row['count']})": percent(_estimate(row, "accuracy")) for row in own}
        for (verifier, evidence), own in grouped(rows, itemgetter("verifier", "evidence")).items()
    ]
    note = "Percent right, on the true place against the search's best look-alike."
    return Table("Verification", shown, 2, note)


def _estimate(row: Figures, name: str) -> Estimate:
    low, high = row["intervals"].get(name, (None, None))
    return Estimate(value=row[name], low=low, high=high)
