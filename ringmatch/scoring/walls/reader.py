"""The heads of one search, and what they read from its photo and its region."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from ringmatch.data.records import Against
from ringmatch.errors import InputError
from ringmatch.geo.frames import LocalFrame
from ringmatch.models.device import fast_arithmetic
from ringmatch.models.heads import AERIAL_HEAD_FILE, load_aerial_head, load_photo_head
from ringmatch.models.matcher.card import HeadCard, matcher_folder, read_card
from ringmatch.models.photo_head import Band, PhotoHead, Reading
from ringmatch.scoring.scene import Scene
from ringmatch.scoring.strip import Strip
from ringmatch.scoring.walls.sites import AerialSite, MapSite, Site

SHARED_FRAME_DECIMALS = 1  # such neighbours differ by a shift, and by a turn of under 0.05°
BLANK_CONTRAST = 0.01  # of full brightness, down a column


@dataclass(frozen=True)
class Reader:
    photo_head: Path | None = None  # folders; by default, the shipped heads
    aerial_head: Path | None = None
    backbone_id: str | None = None
    thorough: bool = False  # whether to read the photo and the image in several orientations

    @classmethod
    def of(cls, folders: list[Path], backbone_id: str | None = None) -> Reader:
        """With the heads that these folders hold."""
        found = {}
        for folder in folders:
            if (folder / AERIAL_HEAD_FILE).is_file():
                found["aerial_head"] = folder
            elif matcher_folder(folder) and isinstance(read_card(folder), HeadCard):
                found["photo_head"] = folder
            else:
                raise InputError(
                    f"{folder}: holds no head; give a folder written by `train outlines`, or by "
                    "`train matcher` at its default size"
                )
        return cls(found.get("photo_head"), found.get("aerial_head"), backbone_id)

    @property
    def head(self) -> PhotoHead:
        return load_photo_head(self.photo_head, self.backbone_id)[0]

    def reading(self, scene: Scene, against: Against) -> Reading:
        def read() -> Reading:
            head, backbone = load_photo_head(self.photo_head, self.backbone_id)
            features = scene.features(backbone)
            views = [(features.fine_colours, features.fine_band)]
            if self.thorough:
                views.append((features.fine_colours.flipped(), features.flipped_fine_band))
            bands = [_band(*view, scene.camera_height_m, against) for view in views]
            with fast_arithmetic():
                return reduce(Reading.joined, head(bands))

        return scene.remembered((Reading, self, against), read)

    def site(self, scene: Scene, against: Against) -> tuple[Site, tuple[float, float]]:
        """And where the scene's metres begin in it. Photos in one part of a map share a site."""
        if against == "aerial":
            assert scene.aerial
            head, backbone = load_aerial_head(self.aerial_head, self.backbone_id)
            return AerialSite(scene.aerial, head, backbone, self.thorough), (0.0, 0.0)
        assert scene.map_file and scene.frame
        lat, lon = scene.frame.lat, scene.frame.lon
        frame = LocalFrame(round(lat, SHARED_FRAME_DECIMALS), round(lon, SHARED_FRAME_DECIMALS))
        return MapSite(scene.map_file, frame), frame.to_local(lat, lon)


def _band(colours: Strip, tokens: Strip, camera_height_m: float, against: Against) -> Band:
    seen = tokens.seen & _shows_something(colours, tokens).to(tokens.seen)
    azimuths_deg, elevations_deg = (each.to(seen.device) for each in tokens.centres_deg())
    return Band(tokens.values, seen, azimuths_deg, elevations_deg, camera_height_m, against)


def _shows_something(colours: Strip, tokens: Strip) -> Tensor:
    """For each column of tokens. The head would read walls even into a blank one."""
    contrast = colours.values.mean(0).std(0, correction=0)
    return F.adaptive_max_pool1d(contrast[None], tokens.seen.shape[1]) > BLANK_CONTRAST
