"""What a batch writes: its journal, its results in input order, and a summary page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from ringmatch.data.exports import CSV, FORMATS, cells
from ringmatch.data.files import replacing, writing
from ringmatch.data.journal import Journal
from ringmatch.data.records import BadRow, Case, Fix
from ringmatch.data.rows import Result, row_keys
from ringmatch.data.summary import summary_page
from ringmatch.errors import InputError
from ringmatch.geo.photo import read_photo


class Results:
    """Collects a batch's rows in any order, inside a `with` block.

    `source` is the manifest or folder. Rows finished under other `settings` are done again.
    """

    def __init__(
        self, out: Path, cases: Sequence[Case | BadRow], source: Path, settings: str = ""
    ) -> None:
        if out.suffix.lower() not in FORMATS:
            raise InputError(
                f"{out}: unknown kind of results file; end it in .csv, .geojson or .gpx"
            )
        self.out, self.cases = out, cases
        self.summary_path = out.with_name(f"{out.stem}.summary.html")
        self.counts: Counter[str] = Counter()
        self._format = FORMATS[out.suffix.lower()]
        self._folder = out.parent.resolve()
        self._refuse_other_files(source)
        self._keys = row_keys(cases, settings)
        self._index = {case.id: index for index, case in enumerate(cases)}
        self._offsets: dict[int, int] = {}
        self._written = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack, writing(self.out):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._journal = Journal(self.out.with_name(f"{self.out.name}.journal"), Result)
            stack.callback(self._journal.close)
            self._resume()
            self._write_whole(self._new_rows() if self._format is CSV else self.rows())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # After a failure, what is done is still written if it can be.
        with self._stack, suppress(*[InputError] * bool(failure)):
            self._write_whole(self.rows())
            with replacing(self.summary_path) as file:
                file.write(summary_page(self.out.name, self.rows(), len(self.cases)))

    def pending(self) -> list[Case]:
        """The cases with no fix yet, those that failed last time among them."""
        return [
            case
            for index, case in enumerate(self.cases)
            if isinstance(case, Case) and index not in self._offsets
        ]

    def add(self, case: Case, outcome: Fix | str, prior: tuple[float, float] | None = None) -> None:
        """Record a fix or an error. The default prior is the case's, or the photo's GPS tag."""
        photo, index = case.query.photo, self._index[case.id]
        result = Result(
            id=case.id,
            photo=photo.parent.resolve() / photo.name,
            fix=None if isinstance(outcome, str) else outcome,
            error=outcome if isinstance(outcome, str) else None,
            prior=prior or _prior(case),
        )
        self._offsets[index] = self._journal.append(self._keys[index], result)
        self.counts[result.status] += 1
        if self._format is CSV:
            with writing(self.out), self.out.open("a", encoding="utf-8", newline="") as file:
                file.writelines(CSV.line(cells(row, self._folder)) for row in self._new_rows())

    def rows(self) -> Iterator[Result]:
        """The finished rows, in input order."""
        return filter(None, map(self._row, range(len(self.cases))))

    def _row(self, index: int) -> Result | None:
        if isinstance(case := self.cases[index], BadRow):
            return Result(id=case.id, error=case.error)
        return self._journal.read(self._offsets[index]) if index in self._offsets else None

    def _new_rows(self) -> Iterator[Result]:
        """The rows not yet in the CSV whose predecessors are all finished."""
        while self._written < len(self.cases) and (row := self._row(self._written)):
            self._written += 1
            yield row

    def _resume(self) -> None:
        fixed = self._journal.fixed
        cases = [(index, case) for index, case in enumerate(self.cases) if isinstance(case, Case)]
        unfinished = {case.sequence for index, case in cases if self._keys[index] not in fixed}
        for index, case in cases:
            if self._keys[index] in fixed and not (case.sequence and case.sequence in unfinished):
                self._offsets[index] = fixed[self._keys[index]]
        self.counts.update(row.status for row in self.rows())

    def _write_whole(self, rows: Iterator[Result]) -> None:
        with replacing(self.out) as file:
            file.writelines(self._format.text(cells(row, self._folder) for row in rows))

    def _refuse_other_files(self, source: Path) -> None:
        with writing(self.out):
            if not self.out.exists():
                return
            queries = (case.query for case in self.cases if isinstance(case, Case))
            inputs = {source} | {query.map for query in queries if query.map}
            if any(path.exists() and path.samefile(self.out) for path in inputs):
                raise InputError(f"{self.out}: is an input of this batch; choose another --out")
            opening = self._format.opening.strip().encode()
            with self.out.open("rb") as file:
                if file.read(len(opening)) not in (b"", opening):
                    raise InputError(
                        f"{self.out}: exists and holds something else; move it, or change --out"
                    )


def _prior(case: Case) -> tuple[float, float] | None:
    lat, lon = case.query.near_lat, case.query.near_lon
    if lat is None or lon is None:
        with suppress(InputError):
            photo = read_photo(case.query.photo)
            lat, lon = photo.lat, photo.lon
    return None if lat is None or lon is None else (lat, lon)
