"""Which weights and prompts a search uses, so that a run never mixes two sets of them."""

from pathlib import Path

from ringmatch.agent.judge import make_judge
from ringmatch.agent.settings import Settings
from ringmatch.data.cache import content_key
from ringmatch.models.backbone import DEFAULT_BACKBONE
from ringmatch.models.hub import CONFIG, SHIPPED_WEIGHTS, model_file
from ringmatch.models.lvlm import load_lvlm
from ringmatch.tools.lvlm_sampler import LvlmSampler
from ringmatch.tools.trained_match import is_matcher_folder


def models_of(settings: Settings) -> dict[str, str]:
    snapshot = Path(model_file(DEFAULT_BACKBONE, CONFIG)).parent.name
    models = {"backbone": f"{DEFAULT_BACKBONE}, revision {snapshot[:12]}"}
    folders = {
        "shipped weights": SHIPPED_WEIGHTS,
        "calibration weights": settings.calibration,
        "ring weights": settings.ring_model,
    }
    if is_matcher_folder(folder := settings.sampler.removeprefix("hf:")):
        folders["sampler weights"] = Path(folder)
    elif settings.sampler != "dense":
        sampler = LvlmSampler(load_lvlm(settings.sampler), settings.sampler_prompt)
        models["sampler model"] = described(sampler.model.revision, sampler.template.hash)
    verifier = getattr(make_judge(settings), "verifier", None)
    if revision := getattr(verifier, "revision", None):
        models["verifier model"] = described(revision, getattr(verifier, "prompt_hash", None))
    return models | {name: _digest(folder) for name, folder in folders.items() if folder}


def described(revision: str, prompt_hash: str | None) -> str:
    return f"revision {revision}, prompt {prompt_hash}"


def _digest(folder: Path) -> str:
    return content_key(*(file.read_bytes() for file in sorted(folder.glob("*.safetensors"))))[:12]
