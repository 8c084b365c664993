import torch
import torch.nn.functional as F
from transformers import AutoModel

from ringmatch.models.backbone import DEFAULT_BACKBONE, IMAGENET_MEAN, IMAGENET_STD, load_backbone


def test_features_match_the_reference_implementation():
    coarse = torch.rand(2, 3, 6, 9, generator=torch.Generator().manual_seed(0))
    rgb = F.interpolate(coarse, (84, 126), mode="bilinear")
    mean, std = (torch.tensor(v).view(3, 1, 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
    with torch.no_grad():
        reference = AutoModel.from_pretrained(DEFAULT_BACKBONE).eval()
        tokens = reference((rgb - mean) / std, output_hidden_states=True).hidden_states[-1][:, 1:]
    expected = F.layer_norm(tokens, tokens.shape[-1:]).mT.reshape(2, -1, 6, 9)
    assert F.cosine_similarity(load_backbone().features(rgb).cpu(), expected).mean() > 0.995
