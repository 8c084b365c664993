"""Heads that never saw a place, so that what they read there is no better than a user's."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from ringmatch.data.records import Against, BadRow, Case
from ringmatch.errors import InputError
from ringmatch.finetune.matcher.data import gather
from ringmatch.finetune.matcher.head import FRESH, train_head
from ringmatch.finetune.matcher.recipes import Item, training_items
from ringmatch.models.matcher.card import matcher_folder

FOLDS = 3
LABEL_RADIUS_M = 5.0
Source = Sequence[Case | BadRow]


def unseen_heads(sources: list[Source], out: Path, steps: int | None = None) -> dict[str, Path]:
    """For each place, the folder of a head that was trained from scratch on the other folds."""
    labelled = [*map(_labelled, sources)]
    folds = folds_of_places(labelled)
    if len({*folds.values()}) < FOLDS:
        raise InputError(
            f"heads that never saw a place need {FOLDS} places or more, each with true_lat, "
            "true_lon and true_heading_deg"
        )
    schedule = FRESH.model_copy(update={"steps": steps or FRESH.steps})
    folders = [out / f"without-{fold}" for fold in range(FOLDS)]
    for fold, folder in enumerate(folders):
        if not matcher_folder(folder):
            others = [[case for case in own if folds[case.group] != fold] for own in labelled]
            items = [item for number, own in enumerate(others) for item in _items(own, number)]
            train_head(items, "headed", LABEL_RADIUS_M, schedule, folder, True, out / "features")
    return {place: folders[fold] for place, fold in folds.items()}


def folds_of_places(sources: list[list[Case]]) -> dict[str, int]:
    """Each source is cut into strips from west to east, since neighbouring places are alike."""
    folds: dict[str, int] = {}
    for cases in sources:
        longitudes = defaultdict[str, list[float]](list)
        for case in cases:
            longitudes[case.group].append(case.truth.lon or 0)
        passed = 0
        for place in sorted(longitudes, key=lambda place: fmean(longitudes[place])):
            folds.setdefault(place, FOLDS * passed // len(cases))
            passed += len(longitudes[place])
    return folds


def _labelled(source: Source) -> list[Case]:
    cases = (case for case in source if isinstance(case, Case))
    return [case for case in cases if None not in (case.truth.lat, case.truth.heading_deg)]


def _items(cases: list[Case], collection: int) -> list[Item]:
    against: Against = "map" if any(case.query.map for case in cases) else "aerial"
    examples = gather(map(_fixed_at_its_truth, cases), against, collection).usable
    return training_items(examples, "headed", "metric")


def _fixed_at_its_truth(case: Case) -> Case:
    truth = case.truth
    fix = {"near_lat": truth.lat, "near_lon": truth.lon, "heading_deg": truth.heading_deg}
    return case.model_copy(update={"query": case.query.model_copy(update=fix)})
