"""ringmatch build town"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option


def build_town(
    out: Annotated[Path, Option(help="The folder to write; a stopped run resumes there.")],
    towns: Annotated[int, Option(min=1, help="How many towns.")] = 1,
    cases: Annotated[int, Option(min=1, help="Photos in each town.")] = 20,
    seed: Annotated[int, Option(min=0, help="The first town's seed; the rest count up.")] = 0,
    side: Annotated[int, Option(min=100, max=2000, help="The region's side, in metres.")] = 200,
    change: Annotated[
        float, Option(min=0, max=1, help="How much differs between aerial and street views.")
    ] = 0.3,
    street_map: Annotated[
        Path | None, Option("--map", help="Take streets and footprints from this map.")
    ] = None,
    region: Annotated[
        Literal["aerial", "map", "both"], Option(help="What the manifest searches in.")
    ] = "aerial",
    camera: Literal["panorama", "perspective"] = "panorama",
    width: Annotated[int, Option(min=64, max=4096, help="Of photos, in pixels.")] = 1024,
    unknown_heading: Annotated[
        bool, Option("--unknown-heading", help="Leave headings out of the manifest.")
    ] = False,
    frames: Annotated[
        int, Option(min=1, help="Above 1, photos come in drives this long, with odometry and GPS.")
    ] = 1,
    gps_error: Annotated[
        float, Option(min=0, max=50, help="A drive's GPS error along each axis, in metres.")
    ] = 5,
) -> None:
    """Generate synthetic towns with aerial images, maps, photos and exact poses."""
    from ringmatch.data.town.build import TownSettings, build_towns

    settings = TownSettings(
        cases=cases,
        side_m=side,
        change=change,
        street_map=street_map and street_map.resolve(),
        region=region,
        camera=camera,
        width_px=width,
        unknown_heading=unknown_heading,
        frames=frames,
        gps_error_m=gps_error,
    )
    print(build_towns(out, range(seed, seed + towns), settings))


COMMANDS = {"build town": build_town}
