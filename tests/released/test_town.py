"""What the first release stored still opens. town/README.md says how it was written."""

import json
import os
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from ringmatch import Fix, InputError
from ringmatch.agent.chat.graph import CHAT_GRAPH
from ringmatch.agent.chat.memory import Memory, fingerprint
from ringmatch.agent.chat.store import Store
from ringmatch.app.cli import build_app
from ringmatch.data.describe import describe
from ringmatch.data.journal import read_journal
from ringmatch.data.pairs import PairFolder
from ringmatch.data.rows import Result
from ringmatch.finetune.lora import targets
from ringmatch.finetune.matcher import paper
from ringmatch.finetune.rings import training as rings
from ringmatch.geo.photo import read_photo
from ringmatch.models.calibration import load_calibration
from ringmatch.models.surfaces import SurfaceProbe
from ringmatch.scoring.depth.views import level_views

STORED = Path(__file__).with_name("town")
WRITTEN_IN, WRITTEN_AT_S = "/tmp/town", 10**9
LOCATE = "locate synthetic-town-7/0000.jpg --aerial synthetic-town-7/aerial.tif --heading 0 --json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(STORED, tmp_path.resolve() / "town"))
    return copy


def holds_all_of(record, stored):
    return record.model_dump(mode="json", exclude_unset=True) == stored


def test_a_fix_opens_whole():
    stored = json.loads(Path("fix.json").read_text())
    assert holds_all_of(fix := Fix(**stored), stored)
    assert fix.status in describe(fix) and fix.status in fix._repr_html_()


def test_a_run_of_locate_is_compared_and_run_again(run):
    journal = list(read_journal(Path("locate-run/journal.jsonl"), Result))
    assert [bool(result.fix.trace) for result in journal] == [True, True]
    assert run("eval", "locate", "manifest.csv", "--out", "locate-run", "--json")["count"] == 2
    [row] = run("eval", "compare", STORED / "locate-run", "locate-run", "--json")["rows"]
    assert (row["count"], row["before"]) == (2, 1)
    for changed in ["--seed", 1], ["--cue-weight", "gps=2"]:
        with pytest.raises(InputError, match="other settings"):
            run("eval", "locate", "manifest.csv", "--out", "locate-run", *changed)


def test_a_run_of_verify_is_compared_and_resumed(run):
    run("eval", "verify", "pairs", "--out", "verify-run")
    journal = "verify-run/journal.jsonl"
    added = Path(journal).read_text().removeprefix((STORED / journal).read_text())
    assert added.count("\n") == added.count('"evidence":"visual"') == 2  # the junction shortcut
    [row] = run("eval", "compare", STORED / "verify-run", "verify-run", "--json")["rows"]
    assert (row["count"], row["change"]) == (2, 0)


def test_pairs_open_and_their_build_resumes(run):
    before = PairFolder(STORED / "pairs").pairs()
    run("build", "pairs", "manifest.csv", "--per-photo", 1, "--test-fraction", 0, "--out", "pairs")
    assert PairFolder(Path("pairs")).pairs() == before
    assert [len(PairFolder(Path("pairs")).evidence(pair).candidates) for pair in before] == [2, 2]


def test_a_chat_still_knows_its_files_and_takes_a_follow_up(folder, monkeypatch):
    for file in folder.glob("synthetic-town-7/*"):
        os.utime(file, (WRITTEN_AT_S, WRITTEN_AT_S))
    store = Store(folder / "chats")
    graph = CHAT_GRAPH.compile(store.checkpoints)
    thread = {"configurable": {"thread_id": store.find("last").id}}
    stored = json.dumps(graph.get_state(thread).values["memory"])
    memory = Memory.model_validate_json(stored.replace(WRITTEN_IN, str(folder)))
    assert memory.judged.verdict.verifier == "ring" and memory.focus
    with monkeypatch.context() as unmoved:
        realpath = os.path.realpath
        unmoved.setattr(
            os.path, "realpath", lambda *a, **k: realpath(*a, **k).replace(str(folder), WRITTEN_IN)
        )
        assert memory.is_current

    memory.fingerprint = fingerprint(memory.query)  # of the files where they are now
    graph.update_state(thread, {"memory": memory.model_dump(mode="json")}, "plan")
    monkeypatch.setenv("RINGMATCH_DATA", str(folder))
    resumed = CliRunner().invoke(build_app(), ["chat", "--resume", "last"], "zoom in there\n")
    assert resumed.exit_code == 0 and "in a view 50 m wide" in resumed.stdout
    assert json.loads(store.find("last").settings) == {"seed": 3}


def test_a_calibration_keeps_its_weights_and_folds(run):
    places = None, "synthetic-town-20", "synthetic-town-21"
    whole, *folds = (load_calibration(Path("calibration"), place) for place in places)
    assert len({whole, *folds}) == 3
    stored = load_file("calibration/calibration.safetensors")
    assert list(whole.weights.values()) == stored["weights"].tolist()
    fix = Fix(**run(*LOCATE.split(), "--calibration", "calibration"))
    assert (
        fix.candidates[0].apart_m(Fix(**json.loads(Path("fix.json").read_text())).candidates[0]) < 3
    )


def test_ring_networks_and_a_matcher_serve_a_search(run):
    parts = "--ring-model rings --verifier ring --sampler matcher"
    fix = Fix(**run(*LOCATE.split(), *parts.split()))
    assert fix.verdict.outcome == "answered" and "matcher" in fix.candidates[0].evidence


def test_a_surface_probe_reads_a_view():
    [view, *_] = level_views(read_photo(Path("synthetic-town-7/0000.jpg")))
    shares = SurfaceProbe(Path("surfaces")).shares(view.rgb)
    assert shares["sky"][5].mean() > 0.5 and shares["road"][-30].mean() > 0.5


def test_an_adapter_verifies(run):
    options = "--verifier adapter --evidence ring --limit 1 --json"
    row = run("eval", "verify", "pairs", *options.split())["rows"][-1]
    assert (row["verifier"], row["outcomes"]) == ("adapter", {"answered": 1})


@pytest.mark.parametrize(
    "command",
    [
        "rings manifest.csv --steps 2 --out rings",
        "matcher manifest.csv --recipe gps --steps 2 --out matcher",
        "verifier pairs --rank 1 --steps 1 --batch-size 1 --out adapter",
    ],
)
def test_training_resumes_from_its_checkpoint(run, monkeypatch, command):
    for network in "GroundHead", "RayMarcher":
        monkeypatch.setattr(rings, network, partial(getattr(rings, network), width=2))
    narrow = {"width": 4, "tile_widths": (4, 4), "channels": 2}
    monkeypatch.setattr(paper, "FIRST_SMALL_SIZE", paper.FIRST_SMALL_SIZE.model_copy(update=narrow))
    last_values = re.compile(r".*text_model\.layers\.29\..*\.v_proj")
    monkeypatch.setattr(targets, "LANGUAGE_ATTENTION", last_values)
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda *_: pytest.fail("it began again"))
    weights = list(Path(command.split()[-1]).glob("*.safetensors"))
    assert weights
    for file in weights:
        file.unlink()
    run("train", *command.split())
    for file in weights:
        torch.testing.assert_close(load_file(file), load_file(STORED / file), rtol=0, atol=0)
