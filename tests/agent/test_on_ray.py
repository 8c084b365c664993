import os
import signal

import pytest

from ringmatch.agent.batch import locate_cases
from ringmatch.agent.settings import Settings
from ringmatch.data.records import Case, Query

pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")


def test_a_ray_run_equals_a_plain_one_though_a_worker_is_killed(street):
    queries = [
        Query(photo=street.photo, aerial=str(street.aerial), heading_deg=heading_deg)
        for heading_deg in (0, 1, 2, 3, 4, 5)
    ]
    cases = [Case(id=str(index), query=query) for index, query in enumerate(queries)]
    settings = Settings(verifier="none")
    plain, on_ray = dict(locate_cases(cases, settings)), {}
    for index, fix in locate_cases(cases, settings, ray="local"):
        if not on_ray:
            ours = psutil.Process().children(recursive=True)
            addresses = {
                link.laddr.ip
                for each in ours
                for link in each.net_connections()
                if link.status == "LISTEN"
            }
            assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
            assert not any("dashboard/dashboard.py" in " ".join(each.cmdline()) for each in ours)
            worker = next(each for each in ours if "ray::Worker" in " ".join(each.cmdline()))
            os.kill(worker.pid, signal.SIGKILL)
        on_ray[index] = fix
    for index, fix in plain.items():
        assert on_ray[index].status == fix.status
        assert (on_ray[index].x_px, on_ray[index].y_px) == pytest.approx(
            (fix.x_px, fix.y_px), abs=0.5
        )
