"""What a verifier's prompt may show: the paper's images, and compact ones for small models.

Templates call these methods with a size in pixels, so only what a prompt uses is drawn.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from string import ascii_uppercase

from PIL import Image, ImageDraw, ImageFont

from ringmatch.data.evidence import PATCH_SIDE_M, CandidateEvidence, Evidence, EvidenceKind
from ringmatch.geo.ring import Ring
from ringmatch.prompts.render import Prompt, Template
from ringmatch.scoring.appearance.overhead import laid_flat
from ringmatch.verify import agreement
from ringmatch.verify.comparison import Comparison
from ringmatch.verify.ring_plot import radial_scale_m, ring_plot

MARK_COLOUR = "#ff1f3d"
OVERHEAD_SIDE_M = 32.0


def verifier_prompts(template: Template, evidence: Evidence, kind: EvidenceKind) -> list[Prompt]:
    """One for each of the `rotations`, lettered from A. Evidence of another kind is withheld."""
    sheet, prompts = Sheet(evidence, visual=kind != "ring", rings=kind != "visual"), []
    for order in rotations(len(evidence.candidates)):
        letters = zip(order, ascii_uppercase, strict=False)
        pictures = {
            "photo": partial(_fitted, evidence.photo),
            "region": partial(sheet.region, order),
        }
        prompts.append(
            template.render(
                candidates=[CandidateSheet(sheet, *each) for each in letters],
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
    evidence: Evidence
    visual: bool
    rings: bool
    _comparisons: dict[tuple[int, int], Image.Image] = field(default_factory=dict)

    def comparison(self, index: int, side_px: int) -> Image.Image:
        """Every order gets the very same image, which a local model then encodes once."""
        if (index, side_px) not in self._comparisons:
            evidence = self.evidence
            own = Comparison(evidence.photo, evidence.ground_ring, evidence.candidates[index])
            self._comparisons[index, side_px] = own.drawn(side_px, self.visual, self.rings)
        return self._comparisons[index, side_px]

    @cached_property
    def grades(self) -> list[dict[str, int]]:
        return agreement.grades([self._measures(each) for each in self.evidence.candidates])

    def region(self, order: list[int], side_px: int) -> Image.Image:
        image = _fitted(self.evidence.region, side_px)
        scale, draw = image.width / self.evidence.region.width, ImageDraw.Draw(image)
        font = ImageFont.load_default(side_px / 28)
        for index, letter in zip(order, ascii_uppercase, strict=False):
            x, y = (each * scale for each in self.evidence.candidates[index].mark_px)
            draw.circle((x, y), side_px / 45, MARK_COLOUR, "white")
            draw.text((x, y), letter, "white", font, "mm", stroke_width=side_px / 1000)
        return image

    def ground_ring(self, candidate: CandidateEvidence) -> Ring:
        if not self.rings:
            raise ValueError("rings are withheld from this run: put them inside {% if rings %}")
        return self.evidence.ground_ring.turned(candidate.heading_deg)

    def _measures(self, candidate: CandidateEvidence) -> dict[str, float]:
        measures = agreement.visual_measures(self.evidence.photo, candidate) if self.visual else {}
        if self.rings:
            measures |= agreement.ring_measures(self.ground_ring(candidate), candidate.ring)
        return measures


@dataclass(frozen=True)
class CandidateSheet:
    """A template's `candidate`. It cannot reach names that begin with an underscore."""

    _sheet: Sheet
    _index: int
    letter: str

    @property
    def heading_deg(self) -> int:
        return round(self._own.heading_deg) % 360

    @property
    def grades(self) -> dict[str, int]:
        return self._sheet.grades[self._index]

    @property
    def ring_correlation(self) -> float:
        return self._sheet.ground_ring(self._own).correlation(self._own.ring)

    def patch(self, side_px: int) -> Image.Image:
        if not self._sheet.visual:
            raise ValueError("a patch is visual evidence: put it inside {% if visual %}")
        image = _fitted(self._own.patch, side_px)
        ImageDraw.Draw(image).circle((side_px / 2, side_px / 2), side_px / 70, MARK_COLOUR, "white")
        return image

    def ring_plot(self, side_px: int, bare: bool = False) -> Image.Image:
        evidence = self._sheet.evidence
        scale_m = radial_scale_m([evidence.ground_ring, *(c.ring for c in evidence.candidates)])
        return ring_plot(self._sheet.ground_ring(self._own), self._own.ring, scale_m, side_px, bare)

    def comparison(self, side_px: int) -> Image.Image:
        return self._sheet.comparison(self._index, side_px)

    def tile(self, side_px: int) -> Image.Image:
        """The flattened photo beside the patch; under them, both unwrapped, and the ring plot."""
        half, photo = side_px // 2, self._sheet.evidence.photo
        tile = Image.new("RGB", (side_px, side_px), "white")
        if self._sheet.visual:
            tile.paste(laid_flat(photo, self._own.heading_deg, OVERHEAD_SIDE_M, half), (0, 0))
            tile.paste(agreement.central(self._own.patch, OVERHEAD_SIDE_M, half), (half, 0))
            for row, strip in enumerate(agreement.surroundings(photo, self._own)):
                tile.paste(strip.resize((half, half // 2)), (0, half + row * half // 2))
        if self._sheet.rings:
            tile.paste(self.ring_plot(half, bare=True), (half, half))
        return tile

    @property
    def _own(self) -> CandidateEvidence:
        return self._sheet.evidence.candidates[self._index]


def _fitted(image: Image.Image, side_px: int) -> Image.Image:
    scale = side_px / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
