"""Put the same pairs to every verifier, and to baselines that need no model."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

from ringmatch.data.cache import content_key
from ringmatch.data.evidence import Evidence, EvidenceKind
from ringmatch.data.journal import Journal
from ringmatch.data.pairs import Origin, Pair, PairFolder
from ringmatch.data.records import Against, Record, Verdict
from ringmatch.errors import InputError
from ringmatch.evals import runs
from ringmatch.evals.provenance import described
from ringmatch.evals.verify.controls import BLANK, OTHER_PHOTO, blanked, with_other_photos
from ringmatch.evals.verify.shortcuts import SHORTCUTS
from ringmatch.evals.verify.suite import Suite
from ringmatch.parts import users_part
from ringmatch.progress import track
from ringmatch.verify.verifiers import make_verifier

Judge = Callable[[Pair, Evidence], Verdict]
SEARCH_SCORE = "higher search score"


class Row(Record):
    verifier: str
    evidence: EvidenceKind
    prompt: str | None = None
    prompt_hash: str | None = None
    revision: str | None = None
    control: str | None = None

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.verifier, self.prompt, self.evidence, self.control]))


class Answer(Record):
    """A line of the journal. One with an error is asked again when the run resumes."""

    row: Row
    pair: str
    verdict: Verdict
    seconds: float
    error: str | None = None


class PairScore(Answer):
    folder: str
    group: str  # the folder's short name, and whether the pair is real or synthetic
    place: str
    origin: Origin
    answer: int
    fingerprint: str
    against: Against | None = None

    @property
    def credit(self) -> float:
        """A tie earns half, as when two orders disagree; an invalid answer earns nothing."""
        if self.verdict.probabilities is None:
            return 0.0
        right, wrong = (self.verdict.probabilities[at] for at in (self.answer, 1 - self.answer))
        return 0.5 if math.isclose(right, wrong) else float(right > wrong)


def _preferring(name: str, liking: Callable[[Pair, Evidence], Sequence[float]]) -> Judge:
    def judge(pair: Pair, evidence: Evidence) -> Verdict:
        first, second = liking(pair, evidence)
        share = 0.5 if first == second else float(first > second)
        return Verdict(verifier=name, probabilities=[share, 1 - share])

    return judge


def _coin(pair: Pair, _: Evidence) -> list[float]:
    draw = random.Random(f"coin {pair.id}")
    return [draw.random(), draw.random()]


def _search_scores(pair: Pair, _: Evidence) -> list[float]:
    return [candidate.score for candidate in pair.candidates]


def _shortcut(name: str) -> Judge:
    return _preferring(name, lambda _, evidence: SHORTCUTS[name](evidence))


def _passes(suite: Suite) -> Iterator[dict[Row, Judge]]:
    """The baselines share one pass over the pairs. Models take turns, so only one is in memory."""
    rules = {
        "random": _preferring("random", _coin),
        SEARCH_SCORE: _preferring(SEARCH_SCORE, _search_scores),
        **{name: _shortcut(name) for name in SHORTCUTS},
    }
    baselines = {Row(verifier=name, evidence="visual"): rule for name, rule in rules.items()}
    yield baselines | _verifier_row("ring", None, "ring")
    named = [name for name in suite.verifiers if name not in ("ring", "random")]
    prompts: Sequence[str | None] = suite.prompts or [None]
    for name in dict.fromkeys(named):
        if users_part(name, "verify"):  # it has no prompt, and is given all the evidence
            yield _verifier_row(name, None, "visual+ring", suite.control)
            continue
        for prompt, kind in dict.fromkeys(product(prompts, suite.evidence)):
            yield _verifier_row(name, prompt, kind, suite.control and kind == suite.evidence[-1])


def _verifier_row(
    name: str, prompt: str | None, kind: EvidenceKind, control: bool = False
) -> dict[Row, Judge]:
    verifier = make_verifier(name, kind, prompt)
    identity = {"prompt_hash": verifier.prompt_hash, "revision": verifier.revision}
    row = Row(verifier=name, evidence=kind, prompt=prompt, **identity)
    rows = [row.model_copy(update={"control": each}) for each in (BLANK, OTHER_PHOTO) if control]
    return dict.fromkeys([row, *rows], lambda _, evidence: verifier.verify(evidence))


def evaluate(suite: Suite, out: Path | None = None) -> tuple[runs.Run, list[PairScore]]:
    chosen, swapped = [], dict[str, Pair]()
    for name, path in zip(runs.short_names(suite.pairs), suite.pairs, strict=True):
        folder = PairFolder(Path(path))
        pairs = folder.pairs(suite.split)
        chosen += [(name, folder, pairs[at]) for at in runs.sample_indices(len(pairs), suite.limit)]
        swapped |= with_other_photos(pairs) if suite.control else {}
    models = {
        row.label: described(row.revision, row.prompt_hash)
        for judges in _passes(suite)
        for row in judges
        if row.revision
    }
    run = runs.Run(kind="verify", data=suite.pairs, settings={"split": suite.split}, models=models)
    scores = []
    with runs.journal_of(run, out, Answer) as journal:
        for judges in _passes(suite):
            for name, folder, pair in track(chosen, [*judges][-1].verifier):
                loaders = _loaders(folder, pair, swapped)
                facts = {
                    "folder": str(folder.path),
                    "group": f"{name} ({'synthetic' if pair.synthetic else 'real'})",
                    "fingerprint": pair.fingerprint,
                } | pair.model_dump(include={"place", "origin", "answer", "against"})
                answers = (
                    _answer(row, judge, pair, loaders[row.control], journal)
                    for row, judge in judges.items()
                )
                scores += [PairScore(**dict(answer), **facts) for answer in answers]
    return run, scores


def _loaders(
    folder: PairFolder, pair: Pair, swapped: dict[str, Pair]
) -> dict[str | None, Callable[[], Evidence]]:
    """By control. A pair whose answers are all in the journal is never read."""
    load = cache(partial(folder.evidence, pair))
    return {
        None: load,
        BLANK: lambda: blanked(load()),
        OTHER_PHOTO: lambda: folder.evidence(swapped[pair.fingerprint]),
    }


def _answer(
    row: Row, judge: Judge, pair: Pair, load: Callable[[], Evidence], journal: Journal[Answer]
) -> Answer:
    key = content_key(
        row.model_dump_json(exclude={"control"}), *filter(None, [row.control]), pair.fingerprint
    )
    if key in journal.fixed:
        return journal.read(journal.fixed[key])
    try:
        evidence = load()
    except InputError as error:
        verdict, seconds = Verdict(verifier=row.verifier, outcome="failed", reason=str(error)), 0.0
    else:
        started = time.perf_counter()
        verdict = judge(pair, evidence)
        seconds = time.perf_counter() - started
        runs.stop_if_failed(verdict)
    problem = (verdict.reason or "failed") if verdict.outcome == "failed" else None
    answer = Answer(row=row, pair=pair.id, verdict=verdict, seconds=seconds, error=problem)
    journal.append(key, answer)
    return answer
