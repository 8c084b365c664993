"""What each open page has to itself: a folder, a conversation and a transcript."""

import base64
import gc
import os
import re
import shutil
import tempfile
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ringmatch.agent.calls import Json
from ringmatch.agent.chat.conversation import Conversation
from ringmatch.agent.chat.engine import Engine
from ringmatch.agent.chat.graph import Planner
from ringmatch.agent.chat.store import Store
from ringmatch.agent.chat.toolbox import Toolbox
from ringmatch.data.access import Access
from ringmatch.data.describe import meaning, position_text
from ringmatch.geo.frames import Box
from ringmatch.report.pages import render_page
from ringmatch.report.replies import Reply, printable

ENTRIES_SHOWN = 60
PHOTO_PX = 1024
# Events take turns: neither open images nor the first import of transformers is thread-safe.
IN_TURN: dict[str, Any] = {"concurrency_id": "all", "concurrency_limit": 1}


def html(template: str, **values: Any) -> Markup:
    return Markup(render_page("ringmatch.app.web", f"templates/{template}.html", **values))


class Session:
    def __init__(self, shared: Sessions) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=shared.scratch))
        self.access = Access([self.folder, *shared.folders], self.folder, shared.verifiers)
        self.toolbox = Toolbox(shared.engine, self.access)
        self._chat = Conversation(self.toolbox, shared.planner, Store())
        self._entries: deque[Markup] = deque(maxlen=ENTRIES_SHOWN)
        self.stage = html("stage", view=None, found={})
        self._box: Box | None = None  # the ground on the stage, once it can be clicked
        self._settled: tuple[Box | None, Markup] = None, self.stage

    @property
    def transcript(self) -> Markup:
        return html("transcript", entries=self._entries)

    def new_folder(self) -> Path:
        """A name means the latest file of that name."""
        self.access.folders.insert(0, folder := Path(tempfile.mkdtemp(dir=self.folder)))
        return folder

    def keep(self, uploads: list[str]) -> list[Path]:
        """Side by side, so that an image finds its world file."""
        folder = self.new_folder()
        kept = {folder / Path(upload).name: upload for upload in uploads}
        for path, upload in kept.items():
            os.link(upload, path)
        return [*kept]

    def ask(self, request: str, call: tuple[str, Json] | None = None) -> Iterator[None]:
        """Yields whenever there is more to show."""
        self._entries.append(html("request", text=printable(request)))
        yield
        for reply in self._chat.ask(request, call):
            self.tell(reply)
            yield

    def tell(self, reply: Reply) -> None:
        text = printable(reply.text)
        for folder in self.access.folders:
            text = text.replace(f"{folder}{os.sep}", "")
        download = reply.file and {
            "id": uuid.uuid4().hex,
            "name": printable(reply.file.name),
            "content": base64.b64encode(reply.file.read_bytes()).decode(),
        }
        pictures = [picture for picture in reply.pictures if picture.box is None]
        values = {"kind": reply.kind, "pictures": pictures, "download": download}
        self._entries.append(html("reply", blocks=[] if download else _blocks(text), **values))
        view = next((picture for picture in reply.pictures if picture.box), None)
        if view and reply.kind == "step":
            self._box, self.stage = None, html("stage", view=view, found={})
        elif view:
            self._box, self.stage = view.box, html("stage", view=view, found=self._describe_fix())
            self._settled = self._box, self.stage
        elif reply.kind == "error":  # the search that was being shown may have failed
            self._box, self.stage = self._settled

    def point_at(self, across: float, down: float) -> Json | None:
        """The position at these shares of the view's width and height."""
        search, box = self.toolbox.search, self._box
        if not (search and box):
            return None
        east_m, north_m = box.west_m + across * box.width_m, box.north_m - down * box.height_m
        point = search.scene.coordinates(east_m, north_m)
        names = ("lat", "lon") if search.scene.frame else ("x_px", "y_px")
        return {name: round(point[name] or 0, 6 if search.scene.frame else 1) for name in names}

    def _describe_fix(self) -> dict[str, Any]:
        search = self.toolbox.search
        assert search
        fix = search.fix
        photo = search.scene.photo.picture.image.convert("RGB")
        photo.thumbnail((PHOTO_PX, PHOTO_PX))
        return {"fix": fix, "position": position_text(fix), "meaning": meaning(fix), "photo": photo}


def _blocks(text: str) -> list[list[list[str]]]:
    """Lines as cells, in runs of equal length: text that is aligned in columns becomes a table."""
    rows = [re.split(r" {2,}", line.strip()) for line in text.splitlines()]
    return [list(run) for _, run in groupby(rows, len)]


@dataclass
class Sessions:
    engine: Engine
    planner: Planner
    folders: list[Path]
    verifiers: list[str]
    scratch: Path
    _open: dict[str, Session] = field(default_factory=dict)

    def of(self, key: str) -> Session:
        return self._open.get(key) or self._open.setdefault(key, Session(self))

    def close(self, key: str) -> None:
        if session := self._open.pop(key, None):
            shutil.rmtree(session.folder, ignore_errors=True)
            del session
            gc.collect()  # its search holds large arrays, and the command line seldom collects
