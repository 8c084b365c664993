"""Web Mercator tiles, named by zoom, column and row."""

import io
import math
import re
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from xml.sax.saxutils import escape

from affine import Affine
from PIL import Image
from rasterio.io import DatasetReader

from ringmatch.errors import InputError
from ringmatch.geo.gdal import TIMEOUT_S, display_name, reading

HALF_WORLD_M = math.pi * 6_378_137
DEFAULT_ZOOM = 19  # deeper levels are often placeholders
ZOOMS = range(15, 22)
USER_AGENT = "ringmatch"
SERVICE = """<GDAL_WMS>
<Service name="TMS"><ServerUrl>{url}</ServerUrl></Service>
<DataWindow>
  <UpperLeftX>-{half}</UpperLeftX><UpperLeftY>{half}</UpperLeftY>
  <LowerRightX>{half}</LowerRightX><LowerRightY>-{half}</LowerRightY>
  <TileLevel>{zoom}</TileLevel><TileCountX>1</TileCountX><TileCountY>1</TileCountY>
  <YOrigin>{origin}</YOrigin>
</DataWindow>
<Projection>EPSG:3857</Projection><BandsCount>4</BandsCount><OverviewCount>0</OverviewCount>
<BlockSizeX>{side}</BlockSizeX><BlockSizeY>{side}</BlockSizeY>
<ZeroBlockHttpCodes>204,404</ZeroBlockHttpCodes>
<Timeout>{timeout}</Timeout><UserAgent>{agent}</UserAgent>
</GDAL_WMS>"""


def tile_transform(zoom: int, column: int, row: int, side_px: int) -> Affine:
    """From a tile's pixels to EPSG:3857."""
    span = 2 * HALF_WORLD_M / 2**zoom
    corner = Affine.translation(column * span - HALF_WORLD_M, HALF_WORLD_M - row * span)
    return corner @ Affine.scale(span / side_px, -span / side_px)


def open_tile_server(
    template: str, near: tuple[float, float] | None, metres_per_pixel: float | None
) -> DatasetReader:
    """The world at the zoom asked for, or at the next one that the server has near the photo."""
    name = display_name(template)
    if near is None:
        raise InputError(f"{name}: tiles cover the world; give --near LAT,LON or a photo with GPS")
    template = template.replace("${", "{").replace("{s}", "a")
    wanted = DEFAULT_ZOOM
    if metres_per_pixel:
        parallel_m = 2 * HALF_WORLD_M * math.cos(math.radians(near[0]))
        wanted = round(math.log2(parallel_m / 256 / metres_per_pixel))
    for zoom in sorted(ZOOMS, key=lambda zoom: (zoom > wanted, abs(zoom - wanted))):
        if side_px := _tile_side_px(_tile_url(template, zoom, *near), name):
            service = SERVICE.format(
                url=escape(re.sub(r"\{-?([xyz])\}", r"${\1}", template)),
                origin="bottom" if "{-y}" in template else "top",
                half=HALF_WORLD_M,
                zoom=zoom,
                side=side_px,
                timeout=TIMEOUT_S,
                agent=USER_AGENT,
            )
            with reading(template):
                return DatasetReader(service, driver=["WMS"])
    raise InputError(
        f"{name}: has no tile at {near[0]:.5f}, {near[1]:.5f}; check the URL and --near"
    )


def _tile_url(template: str, zoom: int, lat: float, lon: float) -> str:
    column = int((lon + 180) / 360 * 2**zoom)
    row = int((1 - math.asinh(math.tan(math.radians(lat))) / math.pi) / 2 * 2**zoom)
    for field, value in {"z": zoom, "x": column, "y": row, "-y": 2**zoom - 1 - row}.items():
        template = template.replace(f"{{{field}}}", str(value))
    return template


def _tile_side_px(url: str, name: str) -> int | None:
    """None if the server has no such tile. GDAL must be told the size before it reads any."""
    try:
        with urlopen(Request(url, headers={"User-Agent": USER_AGENT}), timeout=TIMEOUT_S) as reply:
            return None if reply.status == 204 else Image.open(io.BytesIO(reply.read(2**23))).width
    except HTTPError as error:
        if error.code in (400, 404):
            return None
        raise InputError(
            f"{name}: the server answered {error.code}; check the URL and its key"
        ) from None
    except (OSError, ValueError, HTTPException):
        raise InputError(f"{name}: gave no image tile; check the URL and the network") from None
