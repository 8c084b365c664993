"""What a verifier's prompt may show: the paper's images, and a compact tile for each candidate.

Templates call these methods with a size in pixels, so only what a prompt uses is drawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase

from PIL import Image, ImageDraw, ImageFont

from ringmatch.data.evidence import PATCH_SIDE_M, CandidateEvidence, Evidence, EvidenceKind
from ringmatch.geo.ring import Ring
from ringmatch.prompts.render import Prompt, Template
from ringmatch.tools.overhead import laid_flat
from ringmatch.tools.ring_plot import radial_scale_m, ring_plot

MARK_COLOUR = "#ff1f3d"
OVERHEAD_SIDE_M = 32.0


def verifier_prompts(template: Template, evidence: Evidence, kind: EvidenceKind) -> list[Prompt]:
    """One for each of the `rotations`, lettered from A. Evidence of another kind is withheld."""
    sheet, prompts = Sheet(evidence, kind), []
    for order in rotations(len(evidence.candidates)):
        candidates = [
            CandidateSheet(sheet, evidence.candidates[index], ascii_uppercase[position])
            for position, index in enumerate(order)
        ]
        pictures = {"photo": sheet.photo, "region": partial(sheet.region, candidates)}
        prompts.append(
            template.render(
                candidates=candidates,
                visual=sheet.visual,
                rings=sheet.rings,
                patch_side_m=round(PATCH_SIDE_M),
                **(pictures if sheet.visual else {}),
            )
        )
    return prompts


def rotations(count: int) -> list[list[int]]:
    """Orders in which each candidate takes each position once: for two, both orders."""
    return [[(first + step) % count for step in range(count)] for first in range(count)]


@dataclass(frozen=True)
class Sheet:
    _evidence: Evidence
    _kind: EvidenceKind

    @property
    def visual(self) -> bool:
        return self._kind != "ring"

    @property
    def rings(self) -> bool:
        return self._kind != "visual"

    def photo(self, side_px: int) -> Image.Image:
        return _fitted(self._evidence.photo, side_px)

    def region(self, candidates: Sequence["CandidateSheet"], side_px: int) -> Image.Image:
        image = _fitted(self._evidence.region, side_px)
        scale, draw = image.width / self._evidence.region.width, ImageDraw.Draw(image)
        for candidate in candidates:
            x, y = (each * scale for each in candidate._own.mark_px)
            draw.circle((x, y), side_px / 45, MARK_COLOUR, "white")
            font = ImageFont.load_default(side_px / 28)
            draw.text((x, y), candidate.letter, "white", font, "mm", stroke_width=side_px / 1000)
        return image


@dataclass(frozen=True)
class CandidateSheet:
    _sheet: Sheet
    _own: CandidateEvidence
    letter: str

    @property
    def heading_deg(self) -> int:
        return round(self._own.heading_deg) % 360

    @property
    def ring_correlation(self) -> float:
        return self._ground_ring().correlation(self._own.ring)

    def patch(self, side_px: int) -> Image.Image:
        image = _fitted(self._patch(), side_px)
        ImageDraw.Draw(image).circle((side_px / 2, side_px / 2), side_px / 70, MARK_COLOUR, "white")
        return image

    def ring_plot(self, side_px: int, bare: bool = False) -> Image.Image:
        evidence = self._sheet._evidence
        scale_m = radial_scale_m([evidence.ground_ring, *(c.ring for c in evidence.candidates)])
        return ring_plot(self._ground_ring(), self._own.ring, scale_m, side_px, bare)

    def tile(self, side_px: int) -> Image.Image:
        half = side_px // 2
        tile = Image.new("RGB", (side_px, side_px), "white")
        if self._sheet.visual:
            photo = self._sheet._evidence.photo
            flat = laid_flat(photo, self._own.heading_deg, OVERHEAD_SIDE_M, half)
            tile.paste(flat, (0, 0))
            tile.paste(
                _fitted(self._patch(), side_px).crop((half // 2,) * 2 + (half * 3 // 2,) * 2),
                (half, 0),
            )
        if self._sheet.rings:
            tile.paste(self.ring_plot(half, bare=True), (half, half))
        return tile

    def _patch(self) -> Image.Image:
        if not self._sheet.visual:
            raise ValueError("a patch is visual evidence: put it inside {% if visual %}")
        return self._own.patch

    def _ground_ring(self) -> Ring:
        if not self._sheet.rings:
            raise ValueError("rings are withheld from this run: put them inside {% if rings %}")
        return self._sheet._evidence.ground_ring.turned(self._own.heading_deg)


def _fitted(image: Image.Image, side_px: int) -> Image.Image:
    scale = side_px / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
