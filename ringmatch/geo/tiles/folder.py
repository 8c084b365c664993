"""Folders of zoom/column/row tiles: which grid they lie on, and which way their rows count."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.windows import Window

from ringmatch.errors import InputError
from ringmatch.geo.raster import Raster
from ringmatch.geo.tiles.xyz import tile_row, tile_transform

# What GDAL's tilers and MBUtil write beside the tiles. Some write nothing but a viewer.
OTHER_GRID = {
    "tilemapresource.xml": r'profile="(?![^"]*mercator)',
    "stacta.json": r'"tiles:tile_matrix_sets"\s*:\s*\{\s*"(?!GoogleMapsCompatible|WebMercatorQuad)',
    "openlayers.html": r"new ol\.tilegrid\.TileGrid",
}
FROM_SOUTH = {
    "tilemapresource.xml": "<TileMap",
    "openlayers.html": r"\{-y\}",
    "leaflet.html": r"tms: *(1|true)",
    "metadata.json": r'"scheme"\s*:\s*"tms"',
}
FROM_NORTH = {
    "stacta.json": "tile_matrix_sets",
    "openlayers.html": r"\{y\}",
    "leaflet.html": r"tms: *(0|false)",
    "metadata.json": r'"scheme"\s*:\s*"xyz"',
}
SEAMS_SAMPLED = 16
SEAM_MISMATCH_RATIO = 0.7  # guessed: the better way round must mismatch this much less
LEAST_MISMATCH = 0.01  # so that two perfect fits tie

Cell = tuple[int, int]  # column, row


def deepest_tiles(folder: Path, files: list[Path]) -> tuple[int, dict[Cell, Path]]:
    """The deepest zoom and its tiles; none if the folder is not laid out as zoom/column/row."""
    zooms: dict[int, dict[Cell, Path]] = {}
    for file in files:
        parts = file.relative_to(folder).with_suffix("").parts
        if len(parts) == 3 and all(map(str.isdecimal, parts)) and int(parts[0]) < 26:
            zoom, column, row = map(int, parts)
            zooms.setdefault(zoom, {})[column, row] = file
    return max(zooms.items(), default=(0, {}))


def tile_transforms(
    folder: Path, zoom: int, tiles: dict[Cell, Path], side_px: int
) -> tuple[dict[Path, Affine], list[str]]:
    """From each tile's pixels to EPSG:3857, and what had to be assumed."""
    if source := _stated(folder, OTHER_GRID):
        raise InputError(
            f"{folder}: its {source} describes a grid other than Web Mercator; give the image "
            "that was tiled, or tile it with `gdal2tiles --profile mercator`"
        )
    # The pixels come first: metadata is often copied from tiles that counted the other way.
    from_south, warnings = _seams_run_north(tiles), []
    if from_south is None:
        from_south = bool(_stated(folder, FROM_SOUTH))
        if not from_south and not _stated(folder, FROM_NORTH):
            warnings.append("nothing says which way its rows count; taken as from the north")
    transforms = {
        file: tile_transform(zoom, column, 2**zoom - 1 - row if from_south else row, side_px)
        for (column, row), file in tiles.items()
    }
    return transforms, warnings


def _stated(folder: Path, signs: dict[str, str]) -> str | None:
    """The name of the first file that holds its pattern."""
    for name, pattern in signs.items():
        if (folder / name).is_file() and re.search(pattern, (folder / name).read_text("latin-1")):
            return name
    return None


def _seams_run_north(tiles: dict[Cell, Path]) -> bool | None:
    """Whether the next row continues a tile's top edge rather than its bottom, if that shows."""
    pairs = [
        (file, tiles[column, row + 1])
        for (column, row), file in tiles.items()
        if (column, row + 1) in tiles
    ]
    correlations = []
    for first, second in pairs[:: len(pairs) // SEAMS_SAMPLED + 1]:
        (top, bottom), (next_top, next_bottom) = _edge_detail(first), _edge_detail(second)
        if top.shape == next_top.shape:
            correlations.append((top @ next_bottom, bottom @ next_top))
    if not correlations:
        return None
    mismatches = 1 + LEAST_MISMATCH - np.mean(correlations, axis=0)
    if mismatches.min() > SEAM_MISMATCH_RATIO * mismatches.max():
        return None
    return bool(mismatches[0] < mismatches[1])


def _edge_detail(file: Path) -> np.ndarray:
    """The changes along a tile's top and bottom rows, as unit vectors. Padding gives zeros."""
    raster = Raster(str(file))
    rgb, valid = raster.read(Window(0, 0, raster.width, raster.height), 1)
    grey, valid = rgb[[0, -1]].mean(axis=2), valid[[0, -1]]
    changes = (grey[:, 4:] - grey[:, :-4]) * (valid[:, 4:] & valid[:, :-4])
    return changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9)


def check_mbtiles_rows(path: str, metadata: dict[str, str]) -> None:
    """GDAL counts rows from the south, as the specification says, but not every writer does."""
    try:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as database:
            zoom = database.execute("SELECT max(zoom_level) FROM tiles").fetchone()[0]
            query = "SELECT tile_row FROM tiles WHERE zoom_level = ? LIMIT 1"
            row = database.execute(query, (zoom,)).fetchone()[0]
        _, south, _, north = map(float, metadata["bounds"].split(","))
        rows = range(tile_row(zoom, north), tile_row(zoom, south) + 1)
        from_north = row in rows and 2**zoom - 1 - row not in rows
    except KeyError, ValueError, TypeError, sqlite3.Error:
        from_north = metadata.get("scheme") == "xyz"
    if from_north:
        raise InputError(
            f"{path}: its rows count from the north, against the MBTiles specification; "
            "unpack it to a folder of tiles, for instance with `mb-util --scheme=tms`"
        )
