import numpy as np
import pytest
import torch
from PIL import Image

from ringmatch.errors import InputError
from ringmatch.models.lvlm import load_lvlm, local
from ringmatch.models.lvlm.inputs import chat_text
from ringmatch.prompts.render import Prompt
from tests.models.lvlm.fakes import SMOLVLM, save_tiny_qwen


@pytest.fixture(scope="module", params=["smolvlm", "qwen"])
def model(request, tmp_path_factory):
    name = SMOLVLM if request.param == "smolvlm" else save_tiny_qwen(tmp_path_factory.mktemp("q"))
    loaded = load_lvlm(name)
    loaded.network.float()  # so that equal means equal
    return loaded


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8))


PROMPTS = [
    Prompt(("A", noise(0), "B", noise(1), "Which?")),
    Prompt((noise(2), "What colour is it?")),
    Prompt(("A", noise(1), "B", noise(0), "Which?")),
]


@torch.no_grad()
def plain_logits(model, prompt, ids=()):
    """The library's own way: one prompt, from pixels, with no cache."""
    model.encoder.encode(prompt)  # sets SmolVLM's tile
    text = chat_text(model.processor, prompt)
    inputs = dict(model.processor(text=[text], images=[prompt.images], return_tensors="pt"))
    del inputs["attention_mask"]
    more = torch.tensor([ids], dtype=torch.long)
    for name, tail in {"input_ids": more, "mm_token_type_ids": 0 * more}.items():
        if name in inputs:
            inputs[name] = torch.cat([inputs[name], tail], 1)
    return model.network(**inputs).logits[0, -1 - len(ids) :]


def test_batches_of_cached_features_give_the_plain_logits(model, monkeypatch):
    expected = torch.stack([plain_logits(model, each)[0].log_softmax(0) for each in PROMPTS])
    rows = [model.encoder.encode(prompt) for prompt in PROMPTS]
    with torch.no_grad():
        model.logprobs(rows)
        monkeypatch.setattr(model.network, "get_image_features", None)
        found = model.logprobs(rows)
    torch.testing.assert_close(found[:, 0], expected, atol=2e-3, rtol=0)


def test_samples_that_share_a_prefill_follow_the_plain_distribution(model, monkeypatch):
    monkeypatch.setattr(local, "MAX_SAMPLE_TOKENS", 3)
    rows = [model.encoder.encode(prompt) for prompt in PROMPTS[::2]]
    ((_, arguments),) = model.encoder.batches(rows)
    with torch.no_grad():
        drawn = model._draw(arguments, 2, torch.Generator().manual_seed(0))
    darts = torch.rand(3, 4, generator=torch.Generator().manual_seed(0)).T
    for row in (1, 2):
        ids = drawn[row].tolist()
        shares = plain_logits(model, PROMPTS[::2][row // 2], ids[:-1]).softmax(1)
        for share, token, dart in zip(shares, ids, darts[row], strict=False):
            assert share[:token].sum() - 1e-3 <= dart <= share[: token + 1].sum() + 1e-3


def test_a_model_about_to_say_something_else_has_not_chosen(model):
    (choice,) = model.choose([Prompt(("What is 2 + 2? Reply with a digit.",))], "XZ")
    assert (choice.outcome, choice.index) == ("malformed", None)


def test_what_is_not_a_model_is_named(tmp_path):
    for name in ("gpt", f"hf:{tmp_path}"):
        with pytest.raises(InputError, match="not a model"):
            load_lvlm(name)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(InputError, match="not an image-text model"):
        load_lvlm(str(tmp_path)).choose(PROMPTS, "AB")
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match="incomplete"):
        load_lvlm(str(tmp_path))
