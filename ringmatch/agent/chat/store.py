"""Where conversations are kept: one SQLite file, which only its owner can read."""

import os
import shutil
import sqlite3
import time
from pathlib import Path

import platformdirs
from langgraph.checkpoint.sqlite import SqliteSaver

from ringmatch.data.files import writing
from ringmatch.data.records import Record
from ringmatch.errors import InputError
from ringmatch.report.replies import printable

FORMAT_VERSION = 1
TITLE_CHARACTERS = 100


class Listing(Record):
    id: str
    updated_s: float
    title: str
    settings: str  # as JSON

    def line(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.updated_s))
        return f"{self.id}  {when}  {self.title}"


def chats_folder() -> Path:
    return Path(
        os.environ.get("RINGMATCH_DATA") or platformdirs.user_data_dir("ringmatch"), "chats"
    )


class Store:
    """With no folder, it lasts as long as this object."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        path = folder / "chats.sqlite" if folder else ":memory:"
        if folder:
            with writing(folder):
                folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            self.checkpoints = SqliteSaver(
                sqlite3.connect(path, timeout=30, check_same_thread=False)
            )
            [(version,)] = self.checkpoints.conn.execute("PRAGMA user_version")
            if version not in (0, FORMAT_VERSION):
                raise InputError(f"{path}: a newer ringmatch wrote it; upgrade, or move it away")
            with self.checkpoints.cursor() as cursor:
                cursor.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                cursor.execute(
                    "CREATE TABLE IF NOT EXISTS chats (id PRIMARY KEY, updated_s, title, settings)"
                )
        except sqlite3.Error as error:
            raise InputError(
                f"{path}: the saved chats cannot be opened ({error}); move the file away, "
                "or set RINGMATCH_DATA to another folder"
            ) from None

    def listed(self) -> list[Listing]:
        """The latest first."""
        with self.checkpoints.cursor(transaction=False) as cursor:
            rows = cursor.execute("SELECT * FROM chats ORDER BY updated_s DESC").fetchall()
        return [Listing(**dict(zip(Listing.model_fields, row, strict=True))) for row in rows]

    def find(self, chat_id: str) -> Listing:
        """`last` is the latest."""
        for listing in self.listed():
            if chat_id in (listing.id, "last"):
                return listing
        raise InputError(f"{chat_id}: no such chat is saved; see `ringmatch chat --list`")

    def touch(self, chat_id: str, request: str, settings: str) -> None:
        """A chat's title is its first request."""
        title = " ".join(printable(request).split())[:TITLE_CHARACTERS]
        with self.checkpoints.cursor() as cursor:
            cursor.execute(
                "INSERT INTO chats VALUES (?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE "
                "SET updated_s = excluded.updated_s, settings = excluded.settings",
                (chat_id, time.time(), title, settings),
            )

    def delete(self, chat_id: str) -> None:
        """With its pictures."""
        chat_id = self.find(chat_id).id
        self.checkpoints.delete_thread(chat_id)
        with self.checkpoints.cursor() as cursor:
            cursor.execute("DELETE FROM chats WHERE id = ?", (chat_id,))
        if self.folder:
            shutil.rmtree(self.folder / chat_id, ignore_errors=True)
