"""Cases that are made when asked for, and aerial images that are composed when read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from PIL import Image

from ringmatch.data.records import BadRow, Case
from ringmatch.errors import InputError


@dataclass(frozen=True)
class LazyCases(Sequence[Case | BadRow]):
    """`make(index)` builds the case whose id is `ids[index]`, or raises InputError."""

    ids: Sequence[str]
    make: Callable[[int], Case | BadRow]
    note: str = ""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return LazyCases(self.ids[index], lambda at: self.make(chosen[at]), self.note)
        try:
            return self.make(chosen)
        except InputError as error:
            return BadRow(id=self.ids[chosen], error=str(error))


def mosaic(tiles: Iterable[tuple[Path, int, int]], tile_px: int, size_px: tuple[int, int]) -> str:
    """A GDAL VRT that pastes square tiles, scaled to `tile_px`, at (x, y); later ones on top."""
    placed = [
        (_sources(path), f'<DstRect xOff="{x}" yOff="{y}" xSize="{tile_px}" ySize="{tile_px}"/>')
        for path, x, y in tiles
    ]
    bands = (
        f'<VRTRasterBand dataType="Byte" band="{band + 1}"><ColorInterp>{colour}</ColorInterp>'
        + "".join(f"<ComplexSource>{each[band]}{where}</ComplexSource>" for each, where in placed)
        + "</VRTRasterBand>"
        for band, colour in enumerate(["Red", "Green", "Blue"])
    )
    size = f'rasterXSize="{size_px[0]}" rasterYSize="{size_px[1]}"'
    return f"<VRTDataset {size}>{''.join(bands)}</VRTDataset>"


@lru_cache(maxsize=2**15)
def _sources(path: Path) -> list[str]:
    """Where red, green and blue come from. One dataset mixes palette and RGB files."""
    try:
        with Image.open(path) as image:
            mode, (width, height) = image.mode, image.size
    except OSError as error:
        raise InputError(f"{path}: missing or unreadable. Copy this tile again.") from error
    source = (
        f"<SourceFilename>{escape(str(path))}</SourceFilename>"
        f'<SrcRect xOff="0" yOff="0" xSize="{width}" ySize="{height}"/>'
    )
    lookup = "<ColorTableComponent>{}</ColorTableComponent>" if mode == "P" else ""
    return [
        f"{source}<SourceBand>{band if 'RGB' in mode else 1}</SourceBand>{lookup.format(band)}"
        for band in (1, 2, 3)
    ]


def read_lines(path: Path) -> list[str]:
    """The lines of a dataset's list that are not blank."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the dataset's folder.") from error
    return [line.strip() for line in text.splitlines() if line.strip()]
