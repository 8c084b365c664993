"""The depth rings of one search: the photo's, and that of any place in the region."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ringmatch.data.settings import Settings
from ringmatch.geo.aerial import Aerial
from ringmatch.geo.frames import Box, Grid
from ringmatch.geo.ring import BEARINGS, MAX_RANGE_M, Ring
from ringmatch.models.depth import DepthModel
from ringmatch.models.device import best_device
from ringmatch.models.rings.aerial import expected_ranges_m
from ringmatch.models.rings.beams import BeamPredictor
from ringmatch.models.rings.files import load_ring_network
from ringmatch.models.rings.ground import COLUMNS, ROWS
from ringmatch.parts import PartFailure, users_part
from ringmatch.scoring.aerial_features import TOKEN_M, token_field
from ringmatch.scoring.cues.choice import photo_head_of, reader_of
from ringmatch.scoring.depth.ring import depth_ring
from ringmatch.scoring.images import as_tensor, toned
from ringmatch.scoring.scene import Scene
from ringmatch.scoring.strip import Strip
from ringmatch.scoring.walls.ranges import read_ring, seen_ring

SHARED_FIELD_M = 320.0  # an image up to this wide is read once, for all its candidates
Place = tuple[float, float]


class RingSource(Protocol):
    def ring(self, scene: Scene, place: Place | None) -> ArrayLike | None:
        """360 ranges in metres, clockwise, and NaN where unseen; or None for the default ring.

        `place` is east and north, and its ring counts from north. Without a place it is the
        photo's ring, which counts from the photo's centre column.
        """
        ...


class Rings:
    """The source that settings ask for. Nothing is loaded or computed until a ring is needed."""

    def __init__(self, settings: Settings) -> None:
        source, self._backbone_id = settings.ring_model, settings.backbone
        self._reader = replace(reader_of(settings), photo_head=photo_head_of(settings))
        self._own = None if source is None else users_part(source, "ring")
        self._depth_id, self._folder = settings.depth_model, None
        if str(source).startswith("hf:"):
            self._depth_id = source.removeprefix("hf:")
        elif source and not self._own:
            self._folder = Path(source)

    def ground(self, scene: Scene) -> Ring:
        """From the photo's centre column, and NaN where it does not see the horizon."""
        return scene.remembered((self, None), lambda: self._users(scene, None) or self._seen(scene))

    def at(self, scene: Scene, east_m: float, north_m: float) -> Ring:
        """From north. A ray that leaves the imagery is given a guess."""
        place = east_m, north_m
        return scene.remembered(
            (self, place), lambda: self._users(scene, place) or self._above(scene, *place)
        )

    def _users(self, scene: Scene, place: Place | None) -> Ring | None:
        """Once it has failed, it is not asked again in this search."""
        if self._own and (label := f"the ring source {self._own.name}") not in scene.failures:
            try:
                return self._own.call(_read, scene, place)
            except PartFailure as failure:
                scene.failures[label] = str(failure)
        return None

    @cached_property
    def _depth_model(self) -> DepthModel | None:
        return DepthModel(self._depth_id) if self._depth_id else None

    def _seen(self, scene: Scene) -> Ring:
        if self._depth_model:
            return depth_ring(scene.photo, self._depth_model, scene.camera_height_m)
        if self._folder is None:
            return seen_ring(self._reader.reading(scene, "aerial" if scene.aerial else "map"))
        head, backbone = load_ring_network(self._folder, "ground", self._backbone_id)
        band = scene.features(backbone).band
        ranges_m = head(horizon_tokens(band)[None])[0]
        seen = band.sees(torch.arange(BEARINGS)[None].float(), torch.zeros(1, BEARINGS))[0]
        return _ring(ranges_m.where(seen, torch.nan))

    def _above(self, scene: Scene, east_m: float, north_m: float) -> Ring:
        aerial = scene.aerial
        if aerial is None:
            return self._mapped(scene, east_m, north_m)
        box = in_sight(aerial, Box.about(east_m, north_m, 0))
        if box is None:
            return Ring(np.full(BEARINGS, np.nan))
        if self._folder is None:
            return read_ring(self._reader.site(scene, "aerial")[0], east_m, north_m)
        predictor, backbone = load_ring_network(self._folder, "aerial", self._backbone_id)
        if isinstance(predictor, BeamPredictor):
            rgb, valid, grid = aerial_patch(predictor, aerial, east_m, north_m)
            cameras = rgb.new_tensor([grid.to_cells(east_m, north_m)])
            ending = predictor(rgb, valid, cameras).softmax(-1)
        else:
            box = aerial.box if aerial.box.side_m <= SHARED_FIELD_M else box
            field = scene.remembered((self, box), partial(token_field, aerial, box, backbone))
            cameras = field.features.new_tensor([field.grid.to_cells(east_m, north_m)])
            ending = predictor(field.features, field.valid, cameras, TOKEN_M)
        return _ring(expected_ranges_m(ending[0]))

    def _mapped(self, scene: Scene, east_m: float, north_m: float) -> Ring:
        """A map's walls are exact, so they are not read from its layout as its streets are."""
        street_map = scene.map_about(Box.about(east_m, north_m, MAX_RANGE_M + 1))
        site, (site_east_m, site_north_m) = self._reader.site(scene, "map")
        streets = read_ring(site, site_east_m + east_m, site_north_m + north_m).streets
        return Ring(street_map.ring(east_m, north_m).ranges_m, np.zeros(BEARINGS), streets)


def _read(ring: ArrayLike | Ring | None) -> Ring | None:
    if ring is None:
        return None
    ranges_m = np.asarray(ring.ranges_m if isinstance(ring, Ring) else ring, float)
    if ranges_m.shape != (BEARINGS,) or (ranges_m < 0).any():
        raise ValueError(f"a ring is {BEARINGS} ranges, none of them negative")
    return Ring(ranges_m.clip(max=MAX_RANGE_M))


def aerial_patch(
    predictor: BeamPredictor, aerial: Aerial, east_m: float, north_m: float
) -> tuple[Tensor, Tensor, Grid]:
    """The picture about a point that the paper's predictor reads, and where it has imagery."""
    grid = Grid.fitting(Box.about(east_m, north_m, predictor.side_m / 2), predictor.side_px)
    pixels, has_imagery = aerial.read(grid)
    valid = torch.tensor(has_imagery)
    return toned(as_tensor(pixels), valid).to(best_device()), valid.to(best_device()), grid


def horizon_tokens(band: Strip) -> Tensor:
    """What the ground head reads: any photo's tokens on one lattice of directions, 0 if unseen."""
    step_deg = 360 / COLUMNS
    azimuths_deg = (torch.arange(COLUMNS) + 0.5) * step_deg
    elevations_deg = (ROWS / 2 - 0.5 - torch.arange(ROWS)) * step_deg
    directions = torch.meshgrid(azimuths_deg, elevations_deg, indexing="ij")
    return (band.at(*directions) * band.sees(*directions)).permute(1, 2, 0)


def in_sight(aerial: Aerial, cameras: Box) -> Box | None:
    """The part of an image that rays from within a box can reach."""
    return cameras.padded(MAX_RANGE_M).overlap(aerial.box)


def _ring(ranges_m: Tensor) -> Ring:
    return Ring(ranges_m.cpu().double().numpy())
