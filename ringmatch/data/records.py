"""What goes into a search and what comes out."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ringmatch.errors import InputError

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Positive = Annotated[float, Field(gt=0)]
Against = Literal["map", "aerial"]
Status = Literal["confident", "ambiguous", "no_match"]
Reason = Literal[
    "one_place", "other_places", "other_headings", "little_evidence", "slip", "edge", "nothing_fits"
]
Outcome = Literal["answered", "empty", "refused", "malformed", "failed", "raised"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def checked[Checked: Record](kind: type[Checked], fields: dict[str, Any]) -> Checked:
    """A record from what a user typed, or one line about the first value that is wrong."""
    try:
        return kind(**fields)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = "there is no such option" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise InputError(f"{fault['loc'][0]} = {fault['input']!r}: {cause.lower()}") from None


def _as_text(source: Any) -> Any:
    return str(source) if isinstance(source, Path) else source


class Query(Record):
    """One photo and where to look for it. What is None comes from the files' own tags."""

    photo: Path
    aerial: Annotated[str, BeforeValidator(_as_text)] | None = Field(
        default=None, description="A file, a folder of tiles or a URL"
    )
    map: Path | None = None
    metres_per_pixel: Positive | None = None
    crs: str | None = None
    heading_deg: float | Literal["unknown"] | None = None
    heading_tolerance_deg: Annotated[float, Field(gt=0, le=180)] | None = Field(
        default=None,
        description="Search this far either side of heading_deg, instead of taking it as exact",
    )
    pitch_deg: Annotated[float, Field(ge=-90, le=90)] | None = None
    roll_deg: Annotated[float, Field(ge=-180, le=180)] | None = None
    fov_deg: Annotated[float, Field(gt=0, le=360)] | None = None
    camera_height_m: Positive | None = None
    near_lat: Latitude | None = None
    near_lon: Longitude | None = None
    search_radius_m: Positive | None = None
    gps_error_m: Positive | None = Field(
        default=None, description="How far off the near position, or the GPS tag, usually is"
    )


class Truth(Record):
    """Where a photo was really taken. Localization never reads it."""

    lat: Latitude | None = None
    lon: Longitude | None = None
    x_px: float | None = None
    y_px: float | None = None
    heading_deg: float | None = None


class Odometry(Record):
    """A pose in any rigid frame; the heading is clockwise from that frame's forward axis."""

    right_m: float
    forward_m: float
    heading_deg: float


class Case(Record):
    """A row of a manifest or a dataset."""

    id: str
    query: Query
    place: str | None = None
    truth: Truth = Truth()
    sequence: str | None = None
    odometry: Odometry | None = None

    @property
    def group(self) -> str:
        """Cases of one group look alike, so they stay on one side of every split."""
        return self.place or self.sequence or self.id


class BadRow(Record):
    """A row that could not be read, kept so that it is reported and counted."""

    id: str
    error: str


def overridden(case: Case | BadRow, fields: dict[str, Any] | None) -> Case | BadRow:
    """Options, as fields of a Query, beat a manifest's columns."""
    if isinstance(case, BadRow) or not fields:
        return case
    return case.model_copy(update={"query": checked(Query, dict(case.query) | fields)})


class Pose(Record):
    """A camera in a region's local metres."""

    east_m: float
    north_m: float
    heading_deg: float

    def apart_m(self, other: Pose) -> float:
        return math.hypot(self.east_m - other.east_m, self.north_m - other.north_m)


class Candidate(Pose):
    """A place on the shortlist."""

    lat: float | None = None
    lon: float | None = None
    x_px: float | None = None
    y_px: float | None = None
    score: float = Field(description="The search's log-score; only differences matter")
    probability: float = Field(description="That the camera is here, the verdict included")
    evidence: dict[str, float] = Field(
        default_factory=dict, description="What each kind of evidence adds here, in nats"
    )


class Branch(Pose):
    """A node of the search tree: a crop about a cluster of samples."""

    index: int
    parent: int | None
    level: int
    side_m: float
    votes: int = Field(description="The sizes of the clusters on the path here, summed")
    score: float
    kept: bool


class Verdict(Record):
    """A verifier's answer. `probabilities`, if it gave any, follows the order shown."""

    verifier: str
    outcome: Outcome = "answered"
    probabilities: list[float] | None = None
    reason: str | None = None
    tokens: int = 0
    candidates: list[int] = Field(
        default_factory=list, description="In a Fix, the index of each candidate that was shown"
    )
    choices: list[int | None] = Field(
        default_factory=list,
        description="For each order shown to a model, the position it chose; None if invalid",
    )
    orders: list[list[float]] = Field(
        default_factory=list,
        description="For each order, the probability that it gave each position, if that is known",
    )


class Fix(Record):
    """Where the camera stood, how sure that is, and why."""

    format_version: Literal[1] = 1
    lat: float | None
    lon: float | None
    x_px: float | None
    y_px: float | None
    heading_deg: float
    radius_m: float = Field(description="Holds the true position 90% of the time")
    status: Status
    reason: Reason | None = Field(default=None, description="Why it has that status")
    seconds: float
    camera_height_m: float | None = Field(default=None, description="As given, or as estimated")
    candidates: list[Candidate] = Field(default_factory=list, description="Best first")
    trace: list[Branch] = []
    verdict: Verdict | None = None
    notes: list[str] = []
    failures: dict[str, str] = Field(
        default_factory=dict, description="The user's own parts that failed, and why"
    )

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from ringmatch.data.describe import as_html

        return as_html(self)
