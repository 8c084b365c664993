"""The cues that settings ask for, by name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ringmatch.data.settings import Settings
from ringmatch.errors import InputError
from ringmatch.models.depth import DEFAULT_DEPTH_MODEL, DepthModel
from ringmatch.models.heads import AERIAL_HEAD_FILE
from ringmatch.models.matcher.card import HeadCard, matcher_folder, read_card
from ringmatch.models.surfaces import PROBE_FILE
from ringmatch.parts import name_of, users_part
from ringmatch.scoring.cues import NamedCue, UsersCue
from ringmatch.scoring.cues.appearance import AppearanceCue
from ringmatch.scoring.cues.gps import GpsCue
from ringmatch.scoring.cues.map_depth import MapDepthCue
from ringmatch.scoring.cues.rings import AdaptedRingsCue, RingsCue
from ringmatch.scoring.cues.trained import TrainedCue
from ringmatch.scoring.walls.reader import Reader


def make_cues(settings: Settings) -> dict[NamedCue, float]:
    """Each with its weight, which is keyed by the name that the cue was given under."""
    reader, probe = reader_of(settings), _folder_with(PROBE_FILE, settings)
    depth_model = DepthModel(settings.depth_model or DEFAULT_DEPTH_MODEL)
    asked_for_depth = bool(settings.depth_model or probe or "depth" in settings.cue_weights)
    built_in: list[NamedCue] = [
        AppearanceCue(settings.calibration, settings.backbone),
        RingsCue("aerial", reader, settings.calibration),
        RingsCue("map", reader, settings.calibration),
        MapDepthCue(depth_model, settings.backbone, probe, any_photo=asked_for_depth),
        GpsCue(),
    ]
    cues: dict[str, NamedCue] = {cue.name: cue for cue in built_in}
    given_weights = {"depth": settings.cue_weights.get("map", 1.0), **settings.cue_weights}
    for part in (*settings.cues, *filter(matcher_folder, [settings.sampler])):
        name = name_of(part)
        if name in cues and not isinstance(part, str | Path):
            raise InputError(f"{name}: two cues have this name; give each its own")
        if name in cues or name in map(str, (probe, reader.aerial_head, reader.photo_head)):
            continue
        cues[name] = cue = _cue(part, reader, settings)
        if isinstance(cue, AdaptedRingsCue):  # it knows all that the shipped head does
            given_weights.setdefault(RingsCue.NAMES[cue.against], 0.0)
    if unknown := sorted(given_weights.keys() - cues.keys()):
        raise InputError(f"{unknown[0]}: no cue has this name; use {', '.join(cues)}")
    weights = {cue: given_weights.get(name, 1.0) for name, cue in cues.items()}
    return {cue: weight for cue, weight in weights.items() if weight}


def reader_of(settings: Settings) -> Reader:
    """A photo head that learned from maps and images alike replaces the shipped one throughout."""
    photo_head, aerial_head = photo_head_of(settings), _folder_with(AERIAL_HEAD_FILE, settings)
    general = photo_head if photo_head and read_card(photo_head).against == "both" else None
    return Reader(general, aerial_head, settings.backbone, thorough=settings.quality == "best")


def photo_head_of(settings: Settings) -> Path | None:
    folders = filter(None, map(matcher_folder, (*settings.cues, settings.sampler)))
    return next((folder for folder in folders if isinstance(read_card(folder), HeadCard)), None)


def _folder_with(file_name: str, settings: Settings) -> Path | None:
    """A folder among the cues whose weights take the place of the shipped ones."""
    folders = (Path(part) for part in settings.cues if isinstance(part, str | Path))
    return next((folder for folder in folders if (folder / file_name).is_file()), None)


def _cue(part: Any, reader: Reader, settings: Settings) -> NamedCue:
    if own := users_part(part, "score"):
        return UsersCue(own)
    if not (folder := matcher_folder(part)):
        raise InputError(
            f"{part}: not a cue; give package.module:name, or a folder written by "
            "`train matcher`, `train outlines` or `train surfaces`"
        )
    card = read_card(folder)
    if isinstance(card, HeadCard):
        if card.against == "both":
            raise InputError(f"{part}: an earlier cue is a matcher too; give only one")
        own_reader = replace(reader, photo_head=folder)
        return AdaptedRingsCue(card.against, own_reader, settings.calibration)
    return TrainedCue(folder, settings.backbone)
