"""Teach a vision-language model to pick the true place of a hard pair."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched, repeat
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.pairs import Pair, PairFolder
from ringmatch.finetune.loop import History
from ringmatch.finetune.lora.training import (
    MAX_VALIDATION_EXAMPLES,
    Recipe,
    Tuning,
    began_in_first_release,
    hold_out,
)
from ringmatch.finetune.lora.variations import varied
from ringmatch.models.lvlm.local import CHOICE_LEAD
from ringmatch.models.lvlm.trust import TRUST_FILE, VerdictTrust
from ringmatch.prompts.render import Prompt, Template
from ringmatch.verify.sheets import verifier_prompts

# Half of the examples have rings, and a third of those have nothing else.
KINDS: tuple[EvidenceKind, ...] = ("visual", "visual+ring") * 2 + ("visual", "ring")
VALIDATED: tuple[EvidenceKind, ...] = ("visual", "visual+ring")
MAX_CALIBRATION_PAIRS = 1000
WEIGHT_SIGMA = 1.0  # keeps the weight small where a few pairs happen to be all right
MAX_WEIGHT = 4.0


@dataclass(frozen=True)
class Example:
    folder: PairFolder
    pair: Pair
    kind: EvidenceKind

    def prompts(self, template: Template, seed: int | None) -> list[Prompt]:
        """In both orders. With a seed, the evidence is varied first."""
        evidence = self.folder.evidence(self.pair)
        if seed is not None:
            evidence = varied(evidence, np.random.default_rng(seed))
        return verifier_prompts(template, evidence, self.kind)


def train_verifier(folders: Sequence[PairFolder], recipe: Recipe, out: Path) -> History:
    """Each pair of the train split is shown in both orders, as often with rings as without."""
    pairs = [(folder, pair) for folder in folders for pair in folder.pairs("train")]
    training, held_out = hold_out([pair.place for _, pair in pairs], MAX_CALIBRATION_PAIRS)
    validation = held_out[:: len(held_out) // MAX_VALIDATION_EXAMPLES + 1]
    kinds, goes_on_as_it_began = KINDS, began_in_first_release(out)
    if goes_on_as_it_began:
        recipe, kinds = recipe.model_copy(update={"vision_blocks": 0}), VALIDATED
    tuning = Tuning("verifier", recipe)
    if goes_on_as_it_began and tuning.template == Template.load("verifier", "pictures"):
        tuning.template = Template.load("verifier", "compact")

    def examples(indices: list[int], *kinds: EvidenceKind) -> list[Example]:
        return [Example(*pairs[index], kind) for index in indices for kind in kinds]

    def loss(batch: list[Example]) -> Tensor:
        seeds = torch.randint(2**31, (len(batch),)).tolist()
        return -_logprobs(tuning, batch, seeds)[..., 0].mean()

    def validate() -> dict[str, float]:
        leads = {kind: _leads(tuning, examples(validation, kind)) for kind in VALIDATED}
        return {
            f"{kind} accuracy": float(np.sign(own).mean() + 1) / 2 for kind, own in leads.items()
        }

    def calibrate() -> None:
        # A search asks only about places that it found.
        found = [index for index in held_out if pairs[index][1].origin != "truth_added"]
        if found:
            weights = {kind: _weight(tuning, examples(found, kind)) for kind in sorted({*kinds})}
            trust = VerdictTrust(prompt_hash=tuning.template.hash, weights=weights)
            (out / TRUST_FILE).write_text(trust.model_dump_json(indent=1))

    identities = (pair.model_dump_json(exclude_none=True) for _, pair in pairs)
    checked = validate if validation else None
    return tuning.fit(loss, examples(training, *kinds), checked, identities, out, calibrate)


def _logprobs(tuning: Tuning, batch: Sequence[Example], seeds: Sequence[int | None]) -> Tensor:
    """Examples x orders x (the true candidate's letter, the other's)."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # drawing would starve a GPU
        orders = list(pool.map(Example.prompts, batch, repeat(tuning.template), seeds))
    encode = partial(tuning.lvlm.encoder.encode, answer=CHOICE_LEAD)
    found = tuning.lvlm.letter_logprobs([encode(each) for own in orders for each in own], "AB")
    places = [example.pair.answer ^ order for example in batch for order in (0, 1)]
    true = torch.tensor(places, device=found.device)[:, None]
    return found.gather(1, torch.cat([true, 1 - true], 1)).view(-1, 2, 2)


@torch.no_grad()
def _leads(tuning: Tuning, examples: list[Example]) -> np.ndarray:
    """The log-odds that each verdict gives the truth."""
    batches = batched(examples, tuning.recipe.schedule.batch_size, strict=False)
    found = torch.cat([_logprobs(tuning, batch, [None] * len(batch)) for batch in batches])
    true, other = found.mean(1).T
    return (true - other).cpu().double().numpy()


def _weight(tuning: Tuning, examples: list[Example]) -> float:
    pairs = [example.pair for example in examples]
    searched = [
        pair.candidates[pair.answer].score - pair.candidates[1 - pair.answer].score
        for pair in pairs
    ]
    return verdict_weight(np.array(searched), _leads(tuning, examples))


def verdict_weight(search_leads: np.ndarray, verdict_leads: np.ndarray) -> float:
    """The one that makes the truth likeliest, when a verdict is added to the search's scores."""

    def surprise(weight: float) -> float:
        misses = np.logaddexp(0, -(search_leads + weight * verdict_leads))
        return misses.sum() + (weight / WEIGHT_SIGMA) ** 2 / 2

    return round(float(minimize_scalar(surprise, bounds=(0, MAX_WEIGHT)).x), 3)
