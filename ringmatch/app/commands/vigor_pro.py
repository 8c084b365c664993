"""ringmatch build vigor-pro"""

import csv
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def build_vigor_pro(
    root: Annotated[Path, Argument(help="Your copy of VIGOR.")],
    out: Annotated[
        Path | None,
        Option(help="Save a recipe (.json) that other commands take as DATA, and list nothing."),
    ] = None,
    size: Annotated[int, Option(help="The regions' side in metres: 100, 200 or 400.")] = 400,
    split: Literal["same-train", "same-test", "cross-train", "cross-test", "all"] = "same-test",
    layout: Annotated[
        Literal["true", "paper"],
        Option(help="Paste tiles at their true coordinates, or every 320 px as the paper does."),
    ] = "true",
    seed: int = 0,
    labels: Annotated[
        Literal["auto", "corrected", "original", "names"],
        Option(help="The label set; auto prefers the corrected one."),
    ] = "auto",
    cities: Annotated[str | None, Option(help="Only these, such as Seattle,Chicago.")] = None,
) -> None:
    """List VIGOR-Pro's seeded regions as CSV, or save their recipe. No mosaic is written out."""
    from ringmatch.data.datasets import Recipe, vigor_pro

    options: dict[str, Any] = {"size_m": size, "split": split, "layout": layout, "seed": seed}
    options |= {"labels": labels, "cities": cities}
    regions, note = vigor_pro.plan(root, **options)
    count = sum(len(city.examples) for city in regions)
    if out:
        Recipe(dataset="vigor-pro", root=root.resolve(), options=options, count=count).save(out)
        print(out)
    else:
        listing = csv.writer(sys.stdout, lineterminator="\n")
        listing.writerow(vigor_pro.LISTING_COLUMNS)
        for city in regions:
            listing.writerows(city.listing())
    print(f"{count} examples: {note}", file=sys.stderr)


COMMANDS = {"build vigor-pro": build_vigor_pro}
