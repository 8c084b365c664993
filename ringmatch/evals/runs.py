"""A run's folder: its settings, a journal written case by case, and the reports at its end."""

import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from ringmatch.data.files import replacing, writing
from ringmatch.data.journal import Journal
from ringmatch.data.records import Record, Verdict
from ringmatch.data.seal import SEAL, is_untouched, sealed
from ringmatch.data.settings import Settings
from ringmatch.errors import InputError, ModelFailure
from ringmatch.evals.tables import Table, markdown

HEADER = "run.json"
SCORES = "scores.jsonl"
REPORTS = ("summary.json", "summary.md", "report.html")
INCOMPLETE = "incomplete.txt"


class Run(Record):
    """`models` holds each network's revision and each prompt's hash."""

    format_version: Literal[1] = 1
    ringmatch_version: str = version("ringmatch")
    kind: Literal["locate", "verify"]
    data: list[str]
    settings: dict[str, Any]
    models: dict[str, str]


@dataclass(frozen=True)
class Summary:
    """The same figures for programs and for people."""

    figures: dict[str, Any]
    tables: list[Table] = field(default_factory=list)

    def json(self) -> str:
        return json.dumps({"format_version": 1, **self.figures}, indent=2, allow_nan=False)


@contextmanager
def journal_of(run: Run, folder: Path | None, kind: type[Record]) -> Iterator[Journal]:
    """Start or resume a run. Without a folder, nothing is kept."""
    remedy = "the same command resumes it" if folder else "run it again"
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            _refuse_other_work(run, folder)
        with closing(Journal(folder / "journal.jsonl", kind)) as journal:
            (folder / SCORES).unlink(missing_ok=True)  # its absence marks the run as unfinished
            (folder / INCOMPLETE).unlink(missing_ok=True)
            _write(folder / HEADER, run.model_dump_json(indent=2))
            try:
                yield journal
            except ModelFailure as failure:
                notice = f"{failure}. The run is incomplete; once that is put right, {remedy}."
                for name in REPORTS:  # an earlier run's figures would pass for this one's
                    (folder / name).unlink(missing_ok=True)
                _write(folder / INCOMPLETE, notice)
                raise ModelFailure(notice) from failure


def stop_if_failed(verdict: Verdict | None) -> None:
    """Call it before a case is recorded. A wrong key, say, must not be scored as a wrong answer."""
    if verdict and verdict.outcome == "failed":
        raise ModelFailure(f"{verdict.verifier}: it could not be asked ({verdict.reason})")


def finish(folder: Path, scores: Sequence[Record], summary: Summary, page: str) -> None:
    _write(folder / "summary.json", summary.json())
    _write(folder / "summary.md", markdown(summary.tables))
    _write(folder / "report.html", sealed(page))
    _write(folder / SCORES, "\n".join(score.model_dump_json() for score in scores))


def read_run(folder: Path) -> Run:
    try:
        return Run.model_validate_json((folder / HEADER).read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(
            f"{folder}: not a run of this version. Make one with `ringmatch eval ... --out`."
        ) from error


def read_scores[Score: Record](folder: Path, kind: type[Score]) -> list[Score]:
    try:
        return [*map(kind.model_validate_json, (folder / SCORES).read_bytes().splitlines())]
    except (OSError, ValidationError) as error:
        raise InputError(f"{folder}: the run is unfinished. Run its command again.") from error


def sample_indices(count: int, limit: int | None) -> list[int]:
    """A seeded sample, in order. A higher limit keeps a lower one's cases, so a run can grow."""
    indices = list(range(count))
    random.Random(0).shuffle(indices)
    return sorted(indices[:limit])


def short_names(data: Sequence[str]) -> list[str]:
    """For each DATA argument, the shortest name that tells it from the others."""
    paths = [Path(each.removesuffix(".csv")) for each in data]
    for names in ([p.name for p in paths], [f"{p.parent.name}/{p.name}" for p in paths], data):
        if len(set(names) - {"", "total"}) == len(data):
            return list(names)
    raise InputError(f"{max(data, key=data.count)}: it is named twice. Name it once.")


def _refuse_other_work(run: Run, folder: Path) -> None:
    report = folder / "report.html"
    page = report.read_text("utf-8", errors="replace") if report.exists() else ""
    if SEAL.search(page) and not is_untouched(page):
        raise InputError(f"{report}: it has been edited. Move it, or give another --out.")
    if (folder / HEADER).exists():
        earlier = read_run(folder)
        defaults = Settings().model_dump(mode="json")  # for those that an earlier release lacked
        if (earlier.kind, defaults | earlier.settings) != (run.kind, defaults | run.settings):
            raise InputError(f"{folder}: it holds a run with other settings. Give another --out.")
    elif any(folder.glob("summary.*")) or report.exists():
        raise InputError(f"{folder}: it holds reports that are not a run's. Give another --out.")


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(f"{text}\n")
