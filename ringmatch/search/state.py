"""One photo's search at one moment: what has been explored, judged and chosen."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.records import Candidate, Fix, Pose, Record, Verdict
from ringmatch.scoring.rings import Rings
from ringmatch.scoring.scene import Scene
from ringmatch.search.belief import Belief
from ringmatch.search.conclusion import candidate_at, conclude, notes_on
from ringmatch.search.exploration import Exploration

MIN_VERDICT_PROBABILITY = 0.002
SAME_PLACE_M = 1.0


class Judged(Record):
    """A verdict on the first of these places. None sets the search's own verdict aside."""

    verdict: Verdict | None
    weight: float
    places: list[Pose]
    # What a model was shown can be drawn again from these.
    template: str | None = None
    evidence: EvidenceKind = "visual+ring"

    def is_about(self, places: list[Pose]) -> bool:
        """A search that has moved on, or is repeated with other options, may have other places."""
        shown = self.places[: len(self.verdict.probabilities or ())] if self.verdict else []
        return all(min(map(pose.apart_m, places)) < SAME_PLACE_M for pose in shown)


@dataclass(frozen=True, eq=False)
class Search:
    """It never changes: a tool gives a new one. `fix` concludes it as it stands."""

    explored: Exploration
    rings: Rings
    seconds: float = 0.0  # of work so far
    judged: Judged | None = None
    chosen: Pose | None = None  # by default, the likeliest place

    @property
    def scene(self) -> Scene:
        return self.explored.scorer.scene

    def moved_to(self, explored: Exploration) -> Search:
        if explored is self.explored:
            return self
        stands = self.judged and self.judged.is_about(explored.places)
        return replace(self, explored=explored, judged=self.judged if stands else None, chosen=None)

    @cached_property
    def belief(self) -> Belief:
        """What the exploration found, with the verdict weighed in."""
        found, judged = self.explored.doubted, self.judged
        if not (judged and judged.verdict and judged.verdict.probabilities):
            return found
        nats = np.log(np.clip(judged.verdict.probabilities, MIN_VERDICT_PROBABILITY, 1))
        return found.weighed(judged.places[: len(nats)], (judged.weight * nats).tolist())

    @cached_property
    def ranked(self) -> list[Pose]:
        """The candidates in their present order: the chosen one, and then the likeliest."""
        likeliest = sorted(self.explored.places, key=self.belief.score_near, reverse=True)
        chosen = self.chosen or likeliest[0]  # a repeated search may move it slightly
        return sorted(likeliest, key=lambda pose: pose.apart_m(chosen) >= SAME_PLACE_M)

    @cached_property
    def fix(self) -> Fix:
        started_s, explored, belief = time.perf_counter(), self.explored, self.belief
        best, *rivals = self.ranked
        if best == max(self.ranked, key=belief.score_near):
            best = belief.settled(best)
        evidence, height_m = explored.scorer.explain(best) if explored.dense else ({}, None)
        candidates = [self.candidate(pose) for pose in (best, *rivals)]
        candidates[0] = candidates[0].model_copy(update={"evidence": evidence})
        notes = [*explored.sampler.notes(), *notes_on(best, belief, self.scene), *self._notes()]
        fix = conclude(self.scene, belief, candidates, notes)
        seconds = self.seconds + time.perf_counter() - started_s
        story: dict[str, Any] = {
            "camera_height_m": height_m,
            "trace": list(explored.branches),
            "verdict": (verdict := self._verdict),
        }
        if verdict and verdict.outcome == "raised":
            story["failures"] = fix.failures | {f"the verifier {verdict.verifier}": verdict.reason}
        return fix.model_copy(update=story | {"seconds": seconds})

    def candidate(self, pose: Pose) -> Candidate:
        return candidate_at(pose, self.scene, self.explored.belief, self.belief)

    def peak_near(self, east_m: float, north_m: float, radius_m: float) -> Candidate | None:
        """The best pose close to a point, against the rest of what the cues alone found."""
        belief = self.explored.by_cues().looked_at(east_m, north_m, radius_m).belief
        close = belief.within(east_m, north_m, radius_m)
        return candidate_at(close.modes(1)[0], self.scene, belief) if len(close.scores) else None

    @property
    def _verdict(self) -> Verdict | None:
        """With the present rank of each place that it was shown."""
        if not (self.judged and (verdict := self.judged.verdict)):
            return None
        shown = self.judged.places[: len(verdict.probabilities or ())]
        ranks = [int(np.argmin([*map(pose.apart_m, self.ranked)])) for pose in shown]
        return verdict.model_copy(update={"candidates": ranks})

    def _notes(self) -> list[str]:
        notes, verdict = [], self._verdict
        if verdict and verdict.outcome != "answered":
            notes.append(
                f"the verifier {verdict.verifier} gave no answer ({verdict.outcome}: "
                f"{verdict.reason}), so this is the search's own"
            )
        if self.explored.settings.cues and not self.explored.dense:
            notes.append("the sampler's votes take the place of all cues")
        if self.ranked[0] != max(self.ranked, key=self.belief.score_near):
            notes.append("this place was chosen, although the evidence favours another")
        return notes
