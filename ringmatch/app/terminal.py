"""The chat in a terminal or a pipe. Answers go to standard output, and steps to standard error."""

import json
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ringmatch.agent.chat.conversation import Conversation, make_planner
from ringmatch.agent.chat.engine import Engine
from ringmatch.agent.chat.store import Store, chats_folder
from ringmatch.agent.chat.toolbox import Toolbox
from ringmatch.app.options import Options
from ringmatch.data.access import Access
from ringmatch.data.files import writing
from ringmatch.report.replies import Reply, printable

GOODBYES = ("quit", "exit", "bye")
EXIT_STATUSES = {"error": 2, "failure": 1}


def talk(
    store: Store, resume: str | None, model: str | None, folders: list[Path], settings: Options
) -> int:
    """The exit status: from a pipe, that of the worst request."""
    saved = store.find(resume) if resume else None
    engine = Engine(**(json.loads(saved.settings) if saved else {}) | settings)
    access = Access(folders, Path.cwd(), engine.localizer.offered(), at_keyboard=True)
    chat_id = saved.id if saved else None
    chat = Conversation(Toolbox(engine, access), make_planner(model), store, chat_id)
    if saved:
        print(f"Resumed {saved.line()}", file=sys.stderr)
    status = 0
    for request in _requests():
        outcome = 0
        for reply in chat.ask(request):
            _show(reply, chats_folder() / chat.id)
            # A model may mend a call that went wrong.
            mended = model and reply.kind == "result"
            outcome = 0 if mended else max(outcome, EXIT_STATUSES.get(reply.kind, 0))
        status = max(status, outcome)
    if not sys.stdin.isatty():
        return status
    if chat.id in (listing.id for listing in store.listed()):
        print(f"\nTo carry on: ringmatch chat --resume {chat.id}", file=sys.stderr)
    return 0


def _requests() -> Iterator[str]:
    if typed := sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` its editing keys and history)
        print("Ask where a photo was taken. Type help for examples, or quit.", file=sys.stderr)
    while True:
        try:
            line = input("\n> " if typed else "").strip().removeprefix("\ufeff")
        except EOFError, KeyboardInterrupt:
            return
        if line.lower() in GOODBYES:
            return
        if line:
            yield line


def _show(reply: Reply, folder: Path) -> None:
    text = printable(reply.text)
    if reply.kind == "step":
        print(f"... {text}", file=sys.stderr)
    elif reply.kind in EXIT_STATUSES:
        print(f"ringmatch: {text}", file=sys.stderr)
    else:
        print(text)
        for picture in reply.pictures:
            with writing(path := folder / f"{uuid.uuid4().hex[:8]}.jpg"):
                folder.mkdir(exist_ok=True)
                picture.image.save(path, quality=88)
            print(f"{'Picture':<12}{path}")
        sys.stdout.flush()
