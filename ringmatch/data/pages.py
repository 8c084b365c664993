"""Self-contained HTML pages. Text is escaped, and pictures travel inside the page."""

import base64
import io
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from PIL import Image


def data_url(image: Image.Image, quality: int = 88, **jpeg_options: Any) -> str:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=quality, **jpeg_options)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def render_page(package: str, name: str, /, **values: Any) -> str:
    """Fill a packaged template, in which `image | data_url` embeds a picture."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["data_url"] = data_url
    return environment.from_string(files(package).joinpath(name).read_text("utf-8")).render(values)
