"""`chat`, `serve` and `mcp`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ringmatch.app.options import Options, with_settings
from ringmatch.errors import InputError

Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="openai:NAME or hf:ID, to choose the tools. Default: none."
    ),
]
Folders = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Let it read the files under this folder; repeatable."),
]
Offers = Annotated[
    list[str] | None,
    typer.Option(metavar="MODEL", help="Another verifier that may be asked for; repeatable."),
]


@with_settings
def chat(
    model: Model = None,
    folder: Folders = None,
    resume: Annotated[
        str | None, typer.Option(metavar="ID|last", help="Carry on a saved chat.")
    ] = None,
    list_chats: Annotated[bool, typer.Option("--list", help="List the saved chats.")] = False,
    delete: Annotated[str | None, typer.Option(metavar="ID", help="Delete a saved chat.")] = None,
    *,
    settings: Options,
) -> None:
    """Ask where a photo was taken, and why. Reads requests from the terminal or a pipe."""
    from ringmatch.agent.chat.store import Store, chats_folder

    store = Store(chats_folder())
    if delete:
        store.delete(delete)
    elif list_chats:
        for listing in store.listed():
            print(listing.line())
    else:
        from ringmatch.app.terminal import talk

        raise typer.Exit(talk(store, resume, model, _checked(folder), settings))


@with_settings
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
    model: Model = None,
    folder: Folders = None,
    offer: Offers = None,
    pairs: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="For the lab: a folder of pairs, or a suite file."),
    ] = None,
    *,
    settings: Options,
) -> None:
    """Serve the chat and the verifier lab as a web page, to this machine only."""
    _require("gradio", "web")
    folders = _checked(folder)
    from ringmatch.app.web.server import run

    run(port, model, folders, offer or [], pairs or [], settings)


@with_settings
def mcp(folder: Folders = None, offer: Offers = None, *, settings: Options) -> None:
    """Offer the chat's tools to an MCP client, over standard input and output."""
    _require("mcp", "mcp")
    # Desktop clients start servers in the root or the home folder, which nobody means to share.
    here = [] if Path.home().resolve().is_relative_to(Path.cwd()) else [Path.cwd()]
    folders = _checked(folder) or here
    from ringmatch.app.mcp_server import run

    run(folders, offer or [], settings)


def _require(module: str, extra: str) -> None:
    if not find_spec(module):
        raise InputError(
            f"{module}: it is not installed; in the checkout, pip install '.[{extra}]'"
        )


def _checked(folders: list[Path] | None) -> list[Path]:
    found = [folder.expanduser().resolve() for folder in folders or []]
    if missing := [folder for folder in found if not folder.is_dir()]:
        raise InputError(f"{missing[0]}: no such folder; check --folder")
    return found


COMMANDS = {"chat": chat, "serve": serve, "mcp": mcp}
