"""A {z}/{x}/{y} tile server as one image of the world.

GDAL's own client is not used, because one busy reply fails its whole read.
"""

import base64
import io
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from http.client import HTTPException
from time import sleep
from typing import NoReturn
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

import numpy as np
from PIL import Image
from rasterio.windows import Window

from ringmatch.errors import InputError
from ringmatch.geo.gdal import TIMEOUT_S, display_name
from ringmatch.geo.tiles.xyz import HALF_WORLD_M, tile_column, tile_row, tile_transform

DEFAULT_ZOOM = 19  # deeper levels are often placeholders
ZOOMS = range(15, 22)
USER_AGENT = "ringmatch"
CONNECTIONS = 4
KEPT_TILES = 1024
MAX_TILE_BYTES = 2**23
RETRY_WAITS_S = (0.5, 1, 2, 4)  # unless the server says how long, up to the timeout
BUSY = (408, 429, 500, 502, 503, 504)
NO_TILE = (204, 400, 404)
FORBIDDEN = 403  # a bad key, but also a missing tile to S3, and a zoom too deep to some services


class TileServer:
    """The world at the zoom asked for, or at the next one that the server has near the photo."""

    def __init__(
        self, template: str, near: tuple[float, float] | None, metres_per_pixel: float | None
    ) -> None:
        self._name = display_name(template)
        if near is None:
            raise InputError(
                f"{self._name}: tiles cover the world; give --near LAT,LON or a photo with GPS"
            )
        self._template = template.replace("${", "{").replace("{s}", "a")
        self._content = lru_cache(KEPT_TILES)(self._fetch_tile)
        self._zoom, self._known_url, self._side_px = self._find_zoom(*near, metres_per_pixel)
        self.width = self.height = self._side_px * 2**self._zoom
        self.transform = tile_transform(self._zoom, 0, 0, self._side_px)

    def read(self, window: Window, step: int) -> tuple[np.ndarray, np.ndarray]:
        side_px = self._side_px
        rows, columns = (
            range(start // side_px, math.ceil(stop / side_px)) for start, stop in window.toranges()
        )
        canvas = Image.new("RGBA", (window.width // step, window.height // step))
        cells = list(itertools.product(columns, rows))
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for (column, row), content in zip(cells, pool.map(self._content, cells), strict=True):
                left, right = ((n * side_px - window.col_off) // step for n in (column, column + 1))
                top, bottom = ((n * side_px - window.row_off) // step for n in (row, row + 1))
                if content and right > left and bottom > top:
                    size = right - left, bottom - top
                    tile = self._decoded(content).resize(size, Image.Resampling.BOX)
                    canvas.paste(tile, (left, top))
        rgba = np.array(canvas)
        return rgba[..., :3], rgba[..., 3] > 0

    def _find_zoom(
        self, lat: float, lon: float, metres_per_pixel: float | None
    ) -> tuple[int, str, int]:
        """The zoom, the URL of one tile that it has, and that tile's side in pixels."""
        wanted, statuses = DEFAULT_ZOOM, set()
        if metres_per_pixel:
            parallel_m = 2 * HALF_WORLD_M * math.cos(math.radians(lat))
            wanted = round(math.log2(parallel_m / 256 / metres_per_pixel))
        for zoom in sorted(ZOOMS, key=lambda zoom: (zoom > wanted, abs(zoom - wanted))):
            url = self._url(zoom, tile_column(zoom, lon), tile_row(zoom, lat))
            status, content = self._get(url)
            if content:
                return zoom, url, self._decoded(content).width
            statuses.add(status)
        if FORBIDDEN in statuses:
            self._refuse(FORBIDDEN)
        raise InputError(
            f"{self._name}: has no tile at {lat:.5f}, {lon:.5f}; check the URL and --near"
        )

    def _fetch_tile(self, cell: tuple[int, int]) -> bytes:
        """Empty if the server has no such tile."""
        status, content = self._get(self._url(self._zoom, *cell))
        # A key that has run out must not pass for a hole in the imagery.
        if status == FORBIDDEN and not self._get(self._known_url)[1]:
            self._refuse(status)
        return content

    def _url(self, zoom: int, column: int, row: int) -> str:
        url = self._template
        for field, value in {"z": zoom, "x": column, "y": row, "-y": 2**zoom - 1 - row}.items():
            url = url.replace(f"{{{field}}}", str(value))
        return url

    def _get(self, url: str) -> tuple[int, bytes]:
        """The status and content of a tile, or of a reply that may mean there is none."""
        waits_s = iter(RETRY_WAITS_S)
        while True:
            try:
                with urlopen(_request(url), timeout=TIMEOUT_S) as reply:
                    return reply.status, reply.read(MAX_TILE_BYTES)
            except HTTPError as error:
                status, asked_s = error.code, error.headers.get("Retry-After", "")
                error.close()
            except OSError, ValueError, HTTPException:
                raise self._no_image() from None
            if status in (*NO_TILE, FORBIDDEN):
                return status, b""
            if status not in BUSY or (wait_s := next(waits_s, None)) is None:
                self._refuse(status)
            sleep(min(int(asked_s), TIMEOUT_S) if asked_s.isdecimal() else wait_s)

    def _decoded(self, content: bytes) -> Image.Image:
        try:
            return Image.open(io.BytesIO(content)).convert("RGBA")
        except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
            raise self._no_image() from None

    def _no_image(self) -> InputError:
        return InputError(f"{self._name}: gave no image tile; check the URL and the network")

    def _refuse(self, status: int) -> NoReturn:
        remedy = "try again later" if status in BUSY else "check the URL and its key"
        raise InputError(f"{self._name}: the server answered {status}; {remedy}")


def _request(url: str) -> Request:
    """urllib would take `user:password@` for part of the host's name."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": USER_AGENT})
    if login:
        secret = unquote(f"{parts.username}:{parts.password or ''}").encode()
        # Not sent on after a redirect, which may lead to another host.
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(secret).decode()}"
        )
    return request
