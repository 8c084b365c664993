"""Show what a model will be sent, without running or calling it."""

from collections.abc import Sequence
from pathlib import Path

from ringmatch.data.datasets import open_cases
from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.outputs import writing_outputs
from ringmatch.data.pairs import HEADER, PairFolder
from ringmatch.data.records import BadRow
from ringmatch.errors import InputError
from ringmatch.models.lvlm.inputs import chat_text
from ringmatch.models.lvlm.local import CHOICE_LEAD, LocalLvlm
from ringmatch.models.lvlm.remote import DEFAULT_PROMPT
from ringmatch.prompts.render import Prompt, Role, Template
from ringmatch.scoring.scene import open_scene
from ringmatch.search.lvlm_sampler import sampler_prompt
from ringmatch.search.tree import crop_of, roots
from ringmatch.verify.sheets import verifier_prompts


def preview(
    data: str, index: int, model: str, prompt: str | None, kind: EvidenceKind, out: Path
) -> str:
    """A pair's prompt in its first order, or a case's for the first crop of its search."""
    role: Role = "verifier" if Path(data, HEADER).is_file() else "sampler"
    local = None if model.startswith("openai:") else LocalLvlm(model)
    default = local.default_prompt(role) if local else DEFAULT_PROMPT
    template = Template.load(role, prompt or default)
    if role == "verifier":
        folder = PairFolder(Path(data))
        evidence = folder.evidence(_item(data, folder.pairs(), index))
        shown = verifier_prompts(template, evidence, kind)[0]
    else:
        case = _item(data, open_cases(data), index)
        if isinstance(case, BadRow):
            raise InputError(case.error)
        scene = open_scene(case.query)
        shown = sampler_prompt(template, scene, crop_of(roots(scene.box, 0)[0], scene.box))
    if local:
        text = chat_text(local.processor, shown, CHOICE_LEAD if role == "verifier" else "")
    else:
        text = "".join(part if isinstance(part, str) else "<image>" for part in shown.parts)
    return "\n".join([f"{template.path} ({template.hash})", "", text, "", *_save(shown, out)])


def _item[Item](data: str, items: Sequence[Item], index: int) -> Item:
    if index >= len(items):
        raise InputError(f"{data}: it holds only {len(items)} entries. Give a lower --index.")
    return items[index]


def _save(prompt: Prompt, out: Path) -> list[str]:
    lines = []
    with writing_outputs(out) as draft_of:
        for number, image in enumerate(prompt.images, 1):
            path = out / f"prompt-image-{number}.png"
            image.save(draft_of(path))
            lines.append(f"{path} ({image.width} x {image.height})")
    return lines
