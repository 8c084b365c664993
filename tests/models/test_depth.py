import json

import numpy as np
import pytest
import torch

from ringmatch.errors import InputError
from ringmatch.models.depth import DepthModel
from ringmatch.models.zoedepth import TRAINED_PATCHES, _position_bias, unsqueezed_m

RGB = np.random.default_rng(0).integers(0, 255, (50, 90, 3), np.uint8)


def save_depth_anything(folder, kind="metric", output_bias=0.0):
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

    backbone = Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        head_hidden_size=8,
        depth_estimation_type=kind,
        max_depth=80,
    )
    network = DepthAnythingForDepthEstimation(config)
    torch.nn.init.constant_(network.head.conv3.bias, output_bias)
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"ensure_multiple_of": 14}))
    return str(folder)


def test_a_metric_model_gives_metres_and_a_rerun_does_not_load_it(tmp_path):
    folder = save_depth_anything(tmp_path)
    depth_m = DepthModel(folder).depth_m(RGB)
    assert depth_m == pytest.approx(np.full((50, 90), 40), abs=1)  # half of its greatest depth
    again = DepthModel(folder)
    assert (again.depth_m(RGB) == depth_m).all()
    assert "_network" not in vars(again)


def test_a_replaced_model_is_run_again_and_its_cap_is_no_hit(tmp_path):
    assert np.isfinite(DepthModel(save_depth_anything(tmp_path)).depth_m(RGB)).all()
    assert np.isinf(DepthModel(save_depth_anything(tmp_path, output_bias=9)).depth_m(RGB)).all()


def test_a_relative_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not give depth in metres"):
        DepthModel(save_depth_anything(tmp_path, "relative")).depth_m(RGB)


def test_a_folder_with_no_model_is_one_line(tmp_path):
    with pytest.raises(InputError, match="could not be downloaded or loaded"):
        DepthModel(str(tmp_path)).depth_m(RGB)


def test_unsqueezing_keeps_order_and_sends_the_limit_to_infinity():
    far_m = unsqueezed_m(torch.tensor([2.0, 50, 100, 120]))
    assert far_m.tolist() == pytest.approx([2.04, 100, np.inf, np.inf], abs=0.01)


def test_the_position_bias_equals_beits_own_at_the_size_it_was_trained_on():
    from transformers.models.beit.modeling_beit import BeitConfig, BeitRelativePositionBias

    torch.manual_seed(0)
    module = BeitRelativePositionBias(BeitConfig(image_size=384, num_attention_heads=2))
    torch.nn.init.normal_(module.relative_position_bias_table)
    assert torch.allclose(
        _position_bias(module, TRAINED_PATCHES), module(TRAINED_PATCHES), atol=1e-5
    )
