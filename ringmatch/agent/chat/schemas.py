"""The tools that chat, the web page and the MCP server share: their names and arguments."""

from typing import Any, Literal

from pydantic import Field, ValidationError

from ringmatch.agent.settings import MAX_CANDIDATES
from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.records import Latitude, Longitude, Positive, Record
from ringmatch.errors import InputError

Json = dict[str, Any]
ExportFormat = Literal["html", "geojson", "gpx", "csv"]


class Locate(Record):
    """Find where a photo was taken. To refine the last search, give only what changes."""

    photo: str | None = Field(None, description="The street photo's file")
    aerial: str | None = Field(None, description="The aerial image's file, folder or URL")
    map: str | None = Field(None, description="An OpenStreetMap file")
    heading_deg: float | Literal["unknown"] | None = Field(
        None, description="Where the photo faces: north 0, east 90"
    )
    heading_tolerance_deg: float | None = Field(
        None, gt=0, le=180, description="Only for an approximate heading; 20 for 'about'"
    )
    near_lat: Latitude | None = Field(None, description="Search about here")
    near_lon: Longitude | None = None
    search_radius_m: Positive | None = None
    whole_region: bool | None = Field(None, description="Drop the position and the radius")
    fov_deg: float | None = Field(None, gt=0, le=360, description="Horizontal field of view")
    camera_height_m: Positive | None = None
    metres_per_pixel: Positive | None = Field(None, description="Of a plain aerial image")
    crs: str | None = Field(None, description="Of an aerial image that lacks one")


class Inspect(Record):
    """Read one file's kind, size, position and tags, without searching."""

    file: str


class Sample(Record):
    """Show the whole region's heat map, with samples of where the camera may be, and list the
    candidates."""

    count: int = Field(100, ge=1, le=2000)


class Point(Record):
    lat: Latitude | None = None
    lon: Longitude | None = None
    x_px: float | None = Field(None, description="Or a pixel of the aerial image")
    y_px: float | None = None


class Spot(Point):
    """With nothing given, the place last spoken of."""

    candidate: int | None = Field(None, ge=1, le=MAX_CANDIDATES, description="1 is the best")


class Zoom(Spot):
    """Look closer at a candidate, a point, or else the place last spoken of."""

    side_m: float | None = Field(None, ge=10, description="The view's width")


class Rings(Spot):
    """Plot the photo's depth ring against the ring at a place, or else at the best two."""


class Compare(Record):
    """Explain why the best candidate ranks above another."""

    candidate: int = Field(2, ge=1, le=MAX_CANDIDATES, description="The other; 2 is the runner-up")


class Verify(Record):
    """Have a verifier judge the best candidates again, and update the answer."""

    verifier: str = Field("other", description="ring, lvlm, none, other, or a model the user named")
    evidence: EvidenceKind | None = Field(None, description="What a model is shown")


class CheckPosition(Point):
    """Test whether the photo could have been taken at a claimed position."""


class Export(Record):
    """Save the result: html is the illustrated report."""

    format: ExportFormat | None = None
    file: str | None = Field(None, description="Only if the user named one")


TOOLS: dict[str, type[Record]] = {
    "locate": Locate,
    "inspect": Inspect,
    "sample": Sample,
    "zoom": Zoom,
    "rings": Rings,
    "compare": Compare,
    "verify": Verify,
    "check_position": CheckPosition,
    "export": Export,
}


def declarations() -> list[Json]:
    """Each tool's name, description and parameters, in the plain JSON Schema that all read."""
    tools = []
    for name, kind in TOOLS.items():
        schema = kind.model_json_schema()
        parameters = {
            "type": "object",
            "properties": {key: _plain(field) for key, field in schema["properties"].items()},
            "required": schema.get("required", []),
        }
        description = " ".join(schema["description"].split())
        tools.append({"name": name, "description": description, "parameters": parameters})
    return tools


def _plain(field: Json) -> Json:
    """Optional fields are simply left out, so null needs no mention."""
    kinds = [each for each in field.get("anyOf", ()) if each.get("type") != "null"]
    kept = {key: value for key, value in field.items() if key != "title" and value is not None}
    if len(kinds) == 1:
        del kept["anyOf"]
        return kinds[0] | kept
    return kept | ({"anyOf": kinds} if kinds else {})


def read_arguments(tool: str, arguments: Any) -> Record:
    if tool not in TOOLS:
        raise InputError(f"{tool}: there is no such tool; use one of {', '.join(TOOLS)}")
    if not isinstance(arguments, dict):
        raise InputError(f"{tool}: its arguments must be one JSON object")
    try:
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        return TOOLS[tool].model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].lower()
        if fault["type"] == "extra_forbidden":
            cause = f"there is no such argument; use {', '.join(TOOLS[tool].model_fields)}"
        raise InputError(f"{tool}: {fault['loc'][0]}: {cause}") from None
