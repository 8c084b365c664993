"""The options that `locate`, `batch`, `eval locate` and the others share."""

import functools
import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ringmatch.errors import InputError

Command = Callable[..., None]
Options = dict[str, Any]
# name: (flag, type, placeholder, help)
Table = dict[str, tuple[str, Any, str, str]]

QUERY: Table = {
    "aerial": ("--aerial", str, "FILE", "Aerial image: a file, a folder of tiles or a URL."),
    "map": ("--map", Path, "FILE", "OpenStreetMap data."),
    "near": ("--near", str, "LAT,LON", "Search about here. Default: the photo's GPS tag."),
    "search_radius_m": ("--radius", float, "M", "Half the side of the square searched."),
    "gps_error_m": ("--gps-error", float, "M", "How far off the tag, or --near, usually is."),
    "heading_deg": ("--heading", str, "DEG|unknown", "Bearing of the photo's centre column."),
    "heading_tolerance_deg": ("--heading-tolerance", float, "DEG", "How far off it may be."),
    "fov_deg": ("--fov", float, "DEG", "Horizontal field of view; 360 for a panorama."),
    "camera_height_m": ("--camera-height", float, "M", "Above the ground. Default: estimated."),
    "metres_per_pixel": ("--metres-per-pixel", float, "M", "Scale of a plain aerial image."),
    "crs": ("--crs", str, "CRS", "For an aerial image that lacks one."),
}
SETTINGS: Table = {
    "quality": ("--quality", str, "standard|best", "best is more accurate, and slower."),
    "cues": ("--cue", list[str], "CUE", "Add package.module:name or a matcher; repeatable."),
    "cue_weights": ("--cue-weight", list[str], "NAME=X", "0 leaves a cue out; repeatable."),
    "backbone": ("--backbone", str, "ID|FOLDER", "The DINOv2 that the weights were trained on."),
    "sampler": ("--sampler", str, "NAME", "dense (the default), a MODEL or package.module:name."),
    "verifier": (
        "--verifier",
        str,
        "NAME",
        "auto, none, ring, lvlm, a MODEL or package.module:name.",
    ),
    "verifier_weight": ("--verifier-weight", float, "X", "Its weight against the search's score."),
    "evidence": ("--evidence", str, "KIND", "Shown to it: visual, ring or visual+ring."),
    "prompt": ("--prompt", str, "FILE", "Its prompt: a template, paper or compact."),
    "shortlist": ("--shortlist", int, "N", "Candidates that it compares, from 2 to 5."),
    "sampler_prompt": ("--sampler-prompt", str, "FILE", "An LVLM sampler's prompt."),
    "depth_model": ("--depth-model", str, "ID", "A metric depth model, for maps and rings."),
    "ring_model": (
        "--ring-model",
        str,
        "NAME",
        "A folder of `train rings`, or package.module:name.",
    ),
    "calibration": ("--calibration", Path, "FOLDER", "Written by `train calibration`."),
    "samples_per_node": ("--samples", int, "N", "Samples at each node of the search."),
    "beam_width": ("--beam", int, "N", "Branches kept a level; 1 is one hypothesis."),
    "zoom_levels": ("--zoom-levels", int, "N", "From 0 to 3, the default."),
    "seed": ("--seed", int, "N", "Default: 0."),
}
DEVICE: Table = {
    "device": ("--device", str, "auto|cpu|cuda|mps", "Default: RINGMATCH_DEVICE, or auto."),
}

NoFuse = Annotated[bool, typer.Option("--no-fuse", help="Locate a sequence's frames singly.")]
Ray = Annotated[str | None, typer.Option(metavar="local|ADDRESS", help="Run on Ray.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _gathering(parameter: str, table: Table, panel: str) -> Callable[[Command], Command]:
    """Give a command a table's options, and pass those that were used as one dictionary."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            used = {name: value for name in table if (value := given.pop(name)) is not None}
            if "cue_weights" in used:
                used["cue_weights"] = dict(
                    each.rpartition("=")[::2] for each in used["cue_weights"]
                )
            command(**given, **{parameter: used})

        own = inspect.signature(command).parameters
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=typer.Option(None, flag, metavar=metavar, help=text, rich_help_panel=panel),
                annotation=kind | None,
            )
            for name, (flag, kind, metavar, text) in table.items()
        ]
        parameters = [each for each in own.values() if each.name != parameter] + added
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {each.name: each.annotation for each in parameters}
        return gathered

    return decorate


with_query = _gathering("query", QUERY, "Region and camera")
with_settings = _gathering("settings", SETTINGS, "Search")


def with_verbose(command: Command) -> Command:
    @functools.wraps(command)
    def logged(*, output: Options, **given: Any) -> None:
        if output.get("verbose"):
            logging.basicConfig(format="%(name)s: %(message)s")
            logging.getLogger("ringmatch").setLevel(logging.INFO)
        command(**given)

    table: Table = {"verbose": ("--verbose", bool, "", "Log each step, and what a part raised.")}
    return _gathering("output", table, "Options")(logged)


def with_device(command: Command) -> Command:
    """Add --device. It sets RINGMATCH_DEVICE, which also reaches the processes a command starts."""

    @functools.wraps(command)
    def on_device(*, hardware: Options, **given: Any) -> None:
        if hardware:
            os.environ["RINGMATCH_DEVICE"] = hardware["device"]
        command(**given)

    return _gathering("hardware", DEVICE, "Hardware")(on_device)


def query_fields(options: Options) -> Options:
    """The options of `with_query` as fields of a Query."""
    fields = dict(options)
    if "near" in fields:
        near = fields.pop("near")
        try:
            fields["near_lat"], fields["near_lon"] = map(float, near.replace(",", " ").split())
        except ValueError:
            raise InputError(f"--near {near}: write it as LAT,LON, such as 37.78,-122.41") from None
    if "heading_deg" in fields:
        heading = fields["heading_deg"].strip().lower()
        try:
            fields["heading_deg"] = heading if heading == "unknown" else float(heading)
        except ValueError:
            raise InputError(f"--heading {heading}: give degrees from north, or unknown") from None
    return fields
