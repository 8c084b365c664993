"""Many photos: grouped by region, sequences fused, in this process or on Ray."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, pairwise

from ringmatch.agent.localizer import Localizer
from ringmatch.agent.sequence import locate_sequence
from ringmatch.data.records import BadRow, Case, Fix, Query
from ringmatch.data.settings import Settings
from ringmatch.errors import InputError, ModelFailure
from ringmatch.geo.photo import Photo, read_photo

WORTH_A_THREAD_BYTES = 1_000_000  # decoding a smaller photo ahead slows the search as much
Job = list[int]
"""The indices of cases that are located together: one photo, or the frames of a sequence."""


def locate_cases(
    cases: Sequence[Case | BadRow],
    settings: Settings,
    fuse: bool = True,
    ray: str | None = None,
    worker: type[Worker] | None = None,
) -> Iterator[tuple[int, Fix | str]]:
    """Each case's index, with its fix or one line on why it has none, as they finish."""
    regions: dict[int, list[Job]] = {}
    sequences: dict[str, Job] = {}
    for index, case in enumerate(cases):
        if isinstance(case, BadRow):
            yield index, case.error
        elif fuse and case.sequence and case.sequence in sequences:
            sequences[case.sequence].append(index)
        else:
            job = [index]
            regions.setdefault(hash((case.query.aerial, case.query.map)), []).append(job)
            if case.sequence:
                sequences[case.sequence] = job
    jobs = [job for region in regions.values() for job in region]
    loads = ((job, [case for i in job if isinstance(case := cases[i], Case)]) for job in jobs)
    if ray:
        from ringmatch.agent.on_ray import run_on_ray

        finished = run_on_ray(worker or Worker, settings, loads, ray)
    else:
        finished = _run_here((worker or Worker)(settings), loads)
    for job, outcomes in finished:
        yield from zip(job, outcomes, strict=True)


def _run_here(
    worker: Worker, loads: Iterator[tuple[Job, list[Case]]]
) -> Iterator[tuple[Job, list[Fix | str]]]:
    """A large photo is decoded while the one before it is searched."""
    held = deque[list[Future[Photo | None]]](maxlen=2)  # a picture lasts only while it is held
    with ThreadPoolExecutor(1) as decoder:
        for (job, cases), (_, following) in pairwise(chain(loads, [(Job(), [])])):
            held.append([decoder.submit(_decoded, case.query) for case in following[:1]])
            yield job, worker.run(cases)
            wait(held[-1])  # a file that fails here is reported when its own turn comes


def _decoded(query: Query) -> Photo | None:
    if query.photo.stat().st_size <= WORTH_A_THREAD_BYTES:
        return None
    photo = read_photo(query.photo, query.fov_deg)
    photo.pixels  # noqa: B018
    return photo


class Worker:
    """Holds the models. Ray runs the same class as an actor."""

    def __init__(self, settings: Settings) -> None:
        self.localizer = Localizer(**dict(settings))

    def single(self, case: Case) -> Fix:
        return self.localizer.search(case.query, case.group).fix

    def run(self, cases: list[Case]) -> list[Fix | str]:
        try:
            if len(cases) > 1:
                return locate_sequence(self.localizer, cases)
            return [self.single(cases[0])]
        except ModelFailure:  # every later photo would meet it too
            raise
        except InputError as error:
            return [str(error)] * len(cases)
        except Exception as error:  # a fault on one photo must not cost the rest of a survey
            fault = f"{type(error).__name__}: {error}".partition("\n")[0]
            return [f"{case.query.photo}: internal error ({fault})" for case in cases]
