"""How far an answer is from the truth."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from ringmatch.data.records import BadRow, Case, Fix, Record, Status, Truth
from ringmatch.errors import InputError
from ringmatch.evals.locate.ranking import Ranking
from ringmatch.geo.frames import LocalFrame, turn_deg
from ringmatch.scoring.scene import Scene, open_scene

Method = Literal["ringmatch", "predictions", "centre guess", "wrong photo"]
CONTROLS = ("centre guess", "wrong photo")


class Answer(Record):
    """What a method said, in whichever coordinates it has."""

    pose: Truth
    status: Status | None = None
    radius_m: float | None = None
    seconds: float | None = None
    candidates: tuple[Truth, ...] = ()
    failures: dict[str, str] = Field(default_factory=dict)
    rank: int | None = None
    log_probability: float | None = None

    @classmethod
    def of(cls, fix: Fix, ranking: Ranking | None = None) -> Answer:
        pose, *candidates = (
            Truth(**each.model_dump(include=set(Truth.model_fields)))
            for each in (fix, *fix.candidates)
        )
        told = fix.model_dump(include={"status", "radius_m", "seconds", "failures"})
        return cls(pose=pose, candidates=tuple(candidates), **told, **dict(ranking or {}))


class CaseScore(Record):
    """One method's outcome on one case. Distances are None without an answer or a truth."""

    suite: str
    method: Method
    id: str
    place: str
    labelled: bool
    error: str | None = None
    status: Status | None = None
    radius_m: float | None = None
    seconds: float | None = None
    east_error_m: float | None = None
    north_error_m: float | None = None
    error_m: float | None = None
    lateral_m: float | None = None
    longitudinal_m: float | None = None
    true_heading_deg: float | None = None
    heading_error_deg: float | None = None
    candidate_errors_m: tuple[float, ...] = ()
    rank: int | None = None
    log_probability: float | None = None
    failures: dict[str, str] = Field(default_factory=dict, description="Of the user's own parts")

    @property
    def miss_m(self) -> float:
        """The error, which for a failure is beyond every threshold."""
        return math.inf if self.error_m is None else self.error_m


@dataclass
class Scorer:
    """Scores answers to one case."""

    suite: str
    case: Case | BadRow

    @cached_property
    def scene(self) -> Scene:
        if isinstance(self.case, BadRow):
            raise InputError(self.case.error)
        return open_scene(self.case.query)

    @property
    def labelled(self) -> bool:
        """An unreadable row is taken to have had a truth, so that it counts as a miss."""
        truth = getattr(self.case, "truth", None)
        return truth is None or truth.lat is not None or truth.x_px is not None

    def score(self, method: Method, answer: Answer | str) -> CaseScore:
        """Text in place of an answer says why there is none."""
        case = self.case
        fields: dict[str, Any] = {
            "suite": self.suite,
            "method": method,
            "id": case.id,
            "labelled": self.labelled,
        }
        if isinstance(case, BadRow):
            return CaseScore(**fields, place=case.id, error=case.error)
        fields["place"] = case.group
        fields["true_heading_deg"] = case.truth.heading_deg
        if isinstance(answer, str):
            return CaseScore(**fields, error=answer)
        try:
            errors = self._errors(case, answer) if self.labelled else {}
        except InputError as error:
            return CaseScore(**fields, error=str(error))
        return CaseScore(**fields, **errors, **answer.model_dump(exclude={"pose", "candidates"}))

    def centre_guess(self) -> Answer | str:
        try:
            return Answer(pose=Truth(**self.scene.coordinates(*self.scene.box.centre_m)))
        except InputError as error:
            return str(error)

    def _errors(self, case: Case, answer: Answer) -> dict[str, Any]:
        east_m, north_m = self._offset_m(case, answer.pose)
        candidates_m = [math.hypot(*self._offset_m(case, each)) for each in answer.candidates]
        errors: dict[str, Any] = {
            "east_error_m": east_m,
            "north_error_m": north_m,
            "error_m": math.hypot(east_m, north_m),
            "candidate_errors_m": candidates_m,
        }
        if (true_deg := case.truth.heading_deg) is not None:
            sin, cos = math.sin(math.radians(true_deg)), math.cos(math.radians(true_deg))
            errors["longitudinal_m"] = abs(east_m * sin + north_m * cos)
            errors["lateral_m"] = abs(east_m * cos - north_m * sin)
            if answer.pose.heading_deg is not None:
                errors["heading_error_deg"] = abs(turn_deg(true_deg, answer.pose.heading_deg))
        return errors

    def _offset_m(self, case: Case, pose: Truth) -> tuple[float, float]:
        """East and north of the truth."""
        truth = case.truth
        if not (truth.lat is None or truth.lon is None or pose.lat is None or pose.lon is None):
            return LocalFrame(truth.lat, truth.lon).to_local(pose.lat, pose.lon)
        answer_m, truth_m = self.scene.to_local(pose), self.scene.to_local(truth)
        if answer_m is None or truth_m is None:
            raise InputError(
                "the answer and the truth have no coordinates in common; give both in pixels, or "
                "georeference the aerial image"
            )
        return answer_m[0] - truth_m[0], answer_m[1] - truth_m[1]
