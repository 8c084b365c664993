import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file
from typer.testing import CliRunner

from ringmatch import Localizer
from ringmatch.app.cli import build_app
from ringmatch.data.records import Truth
from ringmatch.errors import InputError
from ringmatch.finetune.loop import Schedule
from ringmatch.finetune.lora import sampler as lora_sampler
from ringmatch.finetune.lora.training import Recipe, hold_out
from ringmatch.finetune.lora.verifier import verdict_weight
from ringmatch.models.lvlm import load_lvlm
from ringmatch.prompts.render import Template
from ringmatch.scoring.scene import open_scene
from ringmatch.verify.verifiers import make_verifier
from tests.models.lvlm.fakes import save_cases, save_pairs, save_tiny_qwen


def run(*words):
    result = CliRunner().invoke(build_app(), [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return save_tiny_qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return save_cases(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="module")
def sampler(qwen, town, tmp_path_factory):
    out = tmp_path_factory.mktemp("sampler")
    (prompt := out.with_suffix(".jinja")).write_text("{{ photo(64) }}{{ crop(64) }}?")
    options = [
        "--steps",
        120,
        "--batch-size",
        2,
        "--learning-rate",
        0.006,
        "--rank",
        16,
        "--prompt",
        prompt,
    ]
    run("train", "sampler", town[0], "--out", out, "--model", qwen, *options)
    return out


def test_a_random_qwen_learns_to_write_positions_and_runs_in_the_graph(sampler, town):
    losses = json.loads((sampler / "history.json").read_text())["losses"]
    assert np.mean(losses[-5:]) < losses[0] / 3
    case = town[1][0]
    search = Localizer(sampler=str(sampler), verifier="none").search(case.query)
    assert max(branch.votes for branch in search.fix.trace) > 0
    best = search.fix.candidates[0]
    assert search.scene.box.contains(best.east_m, best.north_m)


def test_a_verifier_starts_from_the_sampler_and_learns_its_pairs(sampler, tmp_path):
    folder, out = save_pairs(tmp_path / "pairs"), tmp_path / "verifier"
    (prompt := tmp_path / "p").write_text("{% for c in candidates %}{{ c.tile(64) }}{% endfor %}")
    options = ["--steps", 30, "--learning-rate", 0.01, "--prompt", prompt]
    run("train", "verifier", folder.path, "--out", out, "--model", sampler, *options)
    for kind in ("visual", "visual+ring"):
        verifier = make_verifier(f"hf:{out}", kind)
        assert verifier.template.source == prompt.read_text()
        for pair in folder.pairs():
            verdict = verifier.verify(folder.evidence(pair))
            assert verdict.choices == [pair.answer, 1 - pair.answer]


def test_a_verifier_tunes_its_vision_and_never_meets_the_untuned_features(qwen, tmp_path):
    folder, out = save_pairs(tmp_path / "pairs"), tmp_path / "verifier"
    (prompt := tmp_path / "p").write_text(
        "{% for c in candidates %}{{ c.comparison(64) }}{% endfor %}"
    )
    options = ["--steps", 6, "--learning-rate", 0.01, "--prompt", prompt, "--vision-blocks", 1]
    run("train", "verifier", folder.path, "--out", out, "--model", qwen, *options)
    weights = load_file(out / "adapter_model.safetensors")
    moved = " ".join(name for name, each in weights.items() if "lora_B" in name and each.any())
    assert "visual.blocks.1." in moved and "visual.merger." in moved
    assert "visual.blocks.0." not in moved
    image = folder.evidence(folder.pairs()[0]).photo
    before, after = (load_lvlm(str(name)).encoder._features([image])[0] for name in (qwen, out))
    assert not before["0"].equal(after["0"])


@pytest.mark.parametrize(("signal", "weight"), [(0, 0), (0.5, 1), (1, 2)])
def test_a_verdict_weighs_as_much_as_it_knows_beyond_the_search(signal, weight):
    """A normal lead with mean m and variance 1 is worth 2m nats for each unit."""
    rng = np.random.default_rng(0)
    search_leads, verdict_leads = rng.normal(2, 2, 4000), rng.normal(signal, 1, 4000)
    assert verdict_weight(search_leads, verdict_leads) == pytest.approx(weight, abs=0.2)
    assert verdict_weight(search_leads, search_leads) < 0.1


def test_the_prompt_command_shows_what_the_model_gets(sampler, town, tmp_path):
    shown = run("prompt", town[0], "--model", sampler, "--out", tmp_path)
    assert "<|image_pad|><|vision_end|>?<|im_end|>" in shown
    assert Image.open(tmp_path / "prompt-image-2.png").size == (64, 64)
    pairs = save_pairs(tmp_path / "pairs").path
    assert run("prompt", pairs, "--model", "openai:m", "--out", tmp_path).count("<image>") == 6


def test_a_damaged_adapter_is_named(sampler, tmp_path):
    shutil.copytree(sampler, tmp_path / "copy")
    (tmp_path / "copy" / "adapter_model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="copy: damaged"):
        load_lvlm(str(tmp_path / "copy")).choose([], "AB")


def test_the_sampler_trains_on_every_scale_and_its_labels_are_right(town, tmp_path):
    (tmp_path / "p").write_text("{{ side_m }}")
    case, template = town[1][0], Template.load("sampler", tmp_path / "p")
    whole = case.model_copy(update={"query": case.query.model_copy(update={"search_radius_m": 99})})
    examples = [lora_sampler.example(template, whole, 0, turn) for turn in range(3)]
    scene = open_scene(whole.query)
    assert [int(prompt.parts[0]) for prompt, _ in examples] == [round(scene.box.side_m), 100, 50]
    x, y = (int(digits) / 1000 for digits in examples[0][1].strip("[]").split(","))
    labelled_m = (
        scene.box.west_m + x * scene.box.width_m,
        scene.box.north_m - y * scene.box.height_m,
    )
    assert math.dist(labelled_m, scene.to_local(case.truth)) < 1.2


def test_cases_without_a_truth_cannot_train_a_sampler(qwen, town, tmp_path):
    cases = [town[1][0].model_copy(update={"truth": Truth()})]
    with pytest.raises(InputError, match="true_lat"):
        lora_sampler.train_sampler(cases, Recipe(model=qwen, schedule=Schedule(steps=1)), tmp_path)


def test_no_place_is_both_trained_and_validated_on():
    places = [str(each) for each in np.random.default_rng(0).integers(30, size=500)]
    training, validation = ({places[index] for index in side} for side in hold_out(places))
    assert len(validation) == 3
    assert training == set(places) - validation
