import json

from ringmatch.agent.localizer import Localizer
from ringmatch.data.datasets import open_cases
from ringmatch.evals.locate.regions import about_the_truth
from ringmatch.geo.frames import LocalFrame
from tests.models.lvlm.server import says, scripted_server


def test_the_truth_may_be_anywhere_in_its_square(town):
    case = open_cases(town)[0]
    frame, shifts_m = LocalFrame(case.truth.lat, case.truth.lon), []
    for number in range(200):
        named = case.model_copy(update={"id": str(number), "sequence": None})
        query = about_the_truth(named, 50).query
        shifts_m += frame.to_local(query.near_lat, query.near_lon)
    assert -50 < min(shifts_m) < -40 and 40 < max(shifts_m) < 50
    assert abs(sum(shifts_m) / len(shifts_m)) < 4


def test_one_command_writes_the_three_tables_and_resumes(run, town, tmp_path, monkeypatch):
    command = ["eval", "paper", town, "--out", tmp_path, "--side", 50, "--limit", 1]
    command += ["--verifier", "openai:m", "--markdown"]
    with scripted_server(monkeypatch, says("A")):
        tables = run(*command)
        monkeypatch.setattr(Localizer, "search", None)
        assert run(*command) == tables
    assert tables.strip() == (tmp_path / "tables.md").read_text().strip()
    assert [line for line in tables.splitlines() if line.startswith("#")] == [
        "### Localization by region size",
        "### Ablation",
        "### Verification",
    ]
    figures = json.loads((tmp_path / "tables.json").read_text())
    errors_m = {row["method"]: row["mean_m"] for row in figures["localization"]}
    assert len(errors_m) == 5 and errors_m["RingMatch"] < 5 < errors_m["centre guess"]
    assert [row["accuracy"] for row in figures["verification"][2:]] == [0.5, 0.5]
