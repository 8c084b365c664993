"""The command line. It imports nothing heavy, so that `--help` answers at once."""

import sys

import typer

from ringmatch.errors import InputError

app = typer.Typer(
    help="Find where a street photo was taken in an aerial image or map.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"ringmatch: {error}", file=sys.stderr)
        sys.exit(2)
