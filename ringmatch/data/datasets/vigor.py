"""VIGOR: a north-facing panorama in its positive 640 px tile."""

from pathlib import Path

from ringmatch.data.datasets.lazy import LazyCases, mosaic
from ringmatch.data.datasets.vigor_labels import (
    METRES_PER_PIXEL,
    TILE_PX,
    CityLabels,
    LabelSet,
    Split,
    read_split,
)
from ringmatch.data.records import Case, Query, Truth

PLACE_DEG = 0.004  # blocks of about 400 m


def load(
    root: Path, split: Split = "same-test", labels: LabelSet = "auto", cities: str | None = None
) -> LazyCases:
    found, note = read_split(root, split, labels, cities)
    rows = [(city, index) for city in found for index in range(len(city.photos))]

    def make(at: int) -> Case:
        city, index = rows[at]
        tile = image_folder(root, city, "satellite") / city.tiles[index][0]
        resized = tile.parent.name.endswith("_resized")
        aerial = mosaic([(tile, 0, 0)], TILE_PX, (TILE_PX, TILE_PX)) if resized else str(tile)
        return case_of(root, city, index, ids[at], aerial, *city.camera_px[index, 0])

    ids = [panorama_id(city, index) for city, index in rows]
    return LazyCases(ids, make, f"VIGOR {note}")


def panorama_id(city: CityLabels, index: int) -> str:
    return f"{city.city}/{city.photos[index].partition(',')[0]}"


def image_folder(root: Path, city: CityLabels, kind: str) -> Path:
    """The full-size images, unless only resized ones are there."""
    full, resized = root / city.city / kind, root / city.city / f"{kind}_resized"
    return resized if not full.is_dir() and resized.is_dir() else full


def case_of(
    root: Path, city: CityLabels, index: int, case_id: str, aerial: str, x_px: float, y_px: float
) -> Case:
    lat, lon = city.lat_lon[index]
    query = Query(
        photo=image_folder(root, city, "panorama") / city.photos[index],
        aerial=aerial,
        metres_per_pixel=METRES_PER_PIXEL[city.city],
        heading_deg=0,
        fov_deg=360,
    )
    truth = Truth(lat=lat, lon=lon, x_px=x_px, y_px=y_px, heading_deg=0)
    place = f"{city.city}/{lat // PLACE_DEG:.0f}/{lon // PLACE_DEG:.0f}"
    return Case(id=case_id, query=query, place=place, truth=truth)
