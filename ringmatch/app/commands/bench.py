"""`bench`."""

import json
import secrets
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ringmatch.app.options import Json
from ringmatch.errors import InputError


def bench(
    manifest: Annotated[
        Path | None, typer.Argument(metavar="[MANIFEST]", help="Default: a fresh town of 400 m.")
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="It reads {manifest} and writes a CSV to {out}."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PART",
            help="batch, locate, regions, map, correlator, chat, page, verify or train.",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Of the towns. Default: random.")] = None,
    as_json: Json = False,
) -> None:
    """Time every interface, with stages, peak memory and the ratio to another command."""
    from ringmatch.app.bench import Scenarios, ratios, tables
    from ringmatch.evals.tables import print_tables
    from ringmatch.progress import track

    seed = secrets.randbelow(10**6) if seed is None else seed
    with tempfile.TemporaryDirectory() as folder:
        parts = Scenarios(Path(folder), manifest and manifest.absolute(), compare, seed).parts
        if unknown := set(only or ()) - set(parts):
            raise InputError(
                f"--only {unknown.pop()}: no such part; choose from {', '.join(parts)}"
            )
        timings = [each for part in track(only or parts, "Timing") for each in parts[part]()]
    if as_json:
        rows = [timing.model_dump() for timing in timings]
        print(json.dumps({"seed": seed, "timings": rows, "ratios": ratios(timings)}, indent=2))
    else:
        print_tables(tables(timings))
        print(f"Town seed: {seed}")


COMMANDS = {"bench": bench}
