"""`build views`."""

from pathlib import Path
from typing import Annotated

import typer


def build_views(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Labelled panoramas.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER")],
    fov: Annotated[
        list[float], typer.Option(min=10, max=150, metavar="DEG", help="Repeat it for several.")
    ],
) -> None:
    """Cut perspective views from panoramas, and write a manifest for each field of view."""
    from ringmatch.data.cut_views import cut_views
    from ringmatch.data.datasets import open_cases

    for fov_deg in fov:
        print(cut_views(open_cases(data), fov_deg, out))


COMMANDS = {"build views": build_views}
