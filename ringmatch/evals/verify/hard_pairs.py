"""Run the search, and keep the true place against the look-alikes that it found."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import get_args

from ringmatch.agent.localizer import Localizer
from ringmatch.data.cache import content_key
from ringmatch.data.evidence import CandidateEvidence
from ringmatch.data.pairs import CasePairs, Origin, Pair, PairCandidate, PairFolder, Split, split_of
from ringmatch.data.records import Against, BadRow, Candidate, Case
from ringmatch.data.settings import Settings
from ringmatch.errors import InputError
from ringmatch.evals.locate.regions import about_the_truth
from ringmatch.evals.stats import grouped
from ringmatch.evals.verify.shortcuts import Balance
from ringmatch.geo.photo_digest import photo_digest
from ringmatch.progress import track
from ringmatch.search.belief import APART_M, HIT_M
from ringmatch.search.conclusion import candidate_at
from ringmatch.search.state import Search
from ringmatch.verify.evidence import evidence_of

ADDED_WITHIN_M = 3.0
SYNTHETIC_PREFIX = "synthetic"
FAIR_CHOICE = 3  # times as many look-alikes are then considered
Balances = defaultdict[tuple[Split, bool, Against | None], Balance]


@dataclass(frozen=True)
class PairRules:
    per_photo: int = 4
    test_fraction: float = 0.25
    fair: bool = False  # whether regions are moved, and look-alikes chosen, so that shortcuts fail


@dataclass
class Built:
    """What a folder holds after a build, and the cases that gave nothing."""

    pairs: list[Pair]
    skipped: list[BadRow]
    part_failures: list[str]

    def counts(self) -> Iterator[str]:
        groups = grouped(self.pairs, lambda pair: (pair.synthetic, pair.split))
        for (synthetic, split), pairs in sorted(groups.items()):
            origins = Counter(pair.origin for pair in pairs)
            yield (
                f"{'synthetic' if synthetic else 'real'} {split}: {len(pairs)} pairs from "
                f"{len({pair.place for pair in pairs})} places; "
                + ", ".join(f"{origins[origin]} {origin}" for origin in get_args(Origin))
            )


def build_pairs(
    cases: Iterable[Case | BadRow],
    out: Path,
    settings: Settings | None = None,
    rules: PairRules | None = None,
    heads: Mapping[str, Path] | None = None,
) -> Built:
    """Add the cases that the folder does not hold yet, and replace those that were corrected.

    A place that has one of the `heads` is searched with it.
    """
    settings = (settings or Settings()).model_copy(update={"verifier": "none"})
    rules = rules or PairRules()
    folder, skipped, failures = PairFolder(out), [], list[str]()
    stated = settings.model_dump(mode="json", exclude_defaults=True) | asdict(rules)
    stated |= {"unseen_heads": heads is not None}
    folder.start({name: value for name, value in stated.items() if value is not False})
    earlier, balances = folder.case_files(), _balances(folder) if rules.fair else None

    @cache
    def localizer(head: Path | None) -> Localizer:
        cues = (*settings.cues, head) if head else settings.cues
        return Localizer(**dict(settings.model_copy(update={"cues": cues})))

    localizer(None)  # bad settings are refused before any case
    for case in track(cases, "Building pairs"):
        if isinstance(case, BadRow):
            skipped.append(case)
            continue
        # Two manifests may use one id, and a manifest may move.
        key = content_key(case.id, case.truth.model_dump_json(), case.query.photo.name)
        digest = None
        try:
            digest = photo_digest(case.query.photo)
            if not _is_current(folder.case(key), case, digest):
                search = _search(localizer((heads or {}).get(case.group)), case, rules)
                folder.add_case(key, _pairs(case, search, folder, rules, balances), digest)
                for part, cause in search.scene.failures.items():
                    failures.append(f"{case.id}: {part} failed ({cause}); its pairs are without it")
        except InputError as error:
            skipped.append(BadRow(id=case.id, error=str(error)))
        if digest:  # the old label's pairs are wrong even if the new one gives none
            folder.drop_stale(key, digest, earlier.get(case.id, []))
    if skipped and not any(out.glob("cases/*.json")):
        raise InputError(f"no case gave a pair; the first, {skipped[0].id}: {skipped[0].error}")
    return Built(folder.pairs(), skipped, failures)


def _balances(folder: PairFolder) -> Balances:
    balances = Balances(Balance)
    for pair in folder.pairs() if folder.case_files() else ():
        balances[pair.split, pair.synthetic, pair.against].count(folder.evidence(pair), pair.answer)
    return balances


def _is_current(stored: CasePairs | None, case: Case, digest: str) -> bool:
    """The key covers the truth. This covers the picture, and the place that decides the split."""
    return (
        stored is not None
        and stored.photo_digest in (None, digest)
        and all(pair.place == case.group for pair in stored.pairs)
    )


def _search(localizer: Localizer, case: Case, rules: PairRules) -> Search:
    if case.truth.lat is None and case.truth.x_px is None:
        raise InputError("it has no true position; give true_lat and true_lon, or true pixels")
    return localizer.search((about_the_truth(case) if rules.fair else case).query, case.group)


def _pairs(
    case: Case, search: Search, folder: PairFolder, rules: PairRules, balances: Balances | None
) -> list[Pair]:
    truth_m = search.scene.to_local(case.truth)
    if truth_m is None or not search.scene.box.contains(*truth_m):
        raise InputError("its true position is not in the region searched; check the true_ columns")

    # An added truth is the search's own peak nearby: the exact label would give itself away.
    peaks = _peaks(search, rules.per_photo * (FAIR_CHOICE if rules.fair else 1) + 2)
    found = next((peak for peak in peaks if math.dist(_position_m(peak), truth_m) < HIT_M), None)
    true = _refined(search, found) if found else search.peak_near(*truth_m, ADDED_WITHIN_M)
    if true is None:
        raise InputError("there is no imagery at its true position; check the true_ columns")

    def stored(candidate: Candidate, shown: CandidateEvidence) -> PairCandidate:
        return PairCandidate(
            patch=folder.store(shown.patch),
            ring=folder.store(shown.ring),
            heading_deg=shown.heading_deg,
            mark_px=shown.mark_px,
            score=candidate.score,
            error_m=math.dist(_position_m(candidate), truth_m),
        )

    place, evidence = case.group, evidence_of(search, [true])
    split, synthetic = split_of(place, rules.test_fraction), place.startswith(SYNTHETIC_PREFIX)
    against: Against = "aerial" if search.scene.aerial else "map"
    balance = None if balances is None else balances[split, synthetic, against]
    shared = {
        name: folder.store(getattr(evidence, name)) for name in ("photo", "ground_ring", "region")
    }
    true_stored, pairs = stored(true, evidence.candidates[0]), list[Pair]()
    for peak, rival in _rivals(search, peaks, [truth_m, _position_m(true)]):
        both = replace(evidence_of(search, [true, rival]), draw_region=lambda: evidence.region)
        if balance:
            if not balance.admits(both, answer=0):
                continue
            balance.count(both, answer=0)
        pair_id, rival_stored = f"{case.id}/{len(pairs) + 1}", stored(rival, both.candidates[1])
        first = random.Random(pair_id).random() < 0.5
        pair = Pair(
            id=pair_id,
            case=case.id,
            place=place,
            split=split,
            synthetic=synthetic,
            origin=_origin(found, peak, peaks),
            answer=0 if first else 1,
            candidates=(true_stored, rival_stored) if first else (rival_stored, true_stored),
            against=against,
            **shared,
        )
        pairs.append(pair)
        if len(pairs) == rules.per_photo:
            break
    if not pairs:
        wanted = "no fair look-alike" if rules.fair else "nothing"
        raise InputError(
            f"the search found {wanted} {APART_M:g} m from the truth; widen the region"
        )
    return pairs


def _rivals(
    search: Search, peaks: list[Candidate], true_places_m: list[tuple[float, float]]
) -> Iterator[tuple[Candidate, Candidate]]:
    """Each peak that is surely wrong, and its refined pose."""

    def is_wrong(candidate: Candidate) -> bool:
        return all(math.dist(_position_m(candidate), each) >= APART_M for each in true_places_m)

    for peak in filter(is_wrong, peaks):
        if is_wrong(rival := _refined(search, peak)):
            yield peak, rival


def _refined(search: Search, peak: Candidate) -> Candidate:
    """A pose from a coarse level is badly aligned, which would mark it as the wrong one."""
    if not search.explored.dense or search.explored.has_looked_at(peak):
        return peak
    return search.peak_near(*_position_m(peak), ADDED_WITHIN_M) or peak


def _peaks(search: Search, count: int) -> list[Candidate]:
    belief = search.explored.belief
    return [candidate_at(pose, search.scene, belief) for pose in belief.modes(count)]


def _origin(true: Candidate | None, rival: Candidate, peaks: list[Candidate]) -> Origin:
    if true is None:
        return "truth_added"
    return "top_two" if true in peaks[:2] and rival in peaks[:2] else "shortlist"


def _position_m(candidate: Candidate) -> tuple[float, float]:
    return candidate.east_m, candidate.north_m
