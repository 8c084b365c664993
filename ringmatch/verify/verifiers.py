"""Verifiers: they choose among the shortlist's candidates."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
from scipy.special import softmax

from ringmatch.data.evidence import Evidence, EvidenceKind
from ringmatch.data.records import Verdict
from ringmatch.errors import first_line
from ringmatch.models.lvlm import Choice, Lvlm, load_lvlm
from ringmatch.models.lvlm.trust import fitted_weight
from ringmatch.parts import PartFailure, UsersPart, users_part
from ringmatch.prompts.render import PromptError, Template
from ringmatch.verify.sheets import rotations, verifier_prompts

NATS_PER_CORRELATION = 3.0
VOTE_ODDS = (
    4.0  # what a bare letter is worth: the paper's verifiers are right 66 to 83% of the time
)
MIN_PROBABILITY = 1e-6


class RingVerifier:
    """Prefers the candidate whose ring correlates best with the photo's."""

    name = "ring"
    prompt_hash = revision = None
    weight = 2.5

    def verify(self, evidence: Evidence) -> Verdict:
        correlations = [
            evidence.ground_ring.turned(candidate.heading_deg).correlation(candidate.ring)
            for candidate in evidence.candidates
        ]
        return Verdict(
            verifier=self.name,
            probabilities=softmax(NATS_PER_CORRELATION * np.array(correlations)).tolist(),
            reason=f"Ring correlations: {', '.join(f'{each:.2f}' for each in correlations)}.",
        )


class LvlmVerifier:
    """Shows a model each candidate in each position, so that its bias for a position cancels."""

    def __init__(
        self, model: Lvlm, kind: EvidenceKind = "visual+ring", prompt: str | Path | None = None
    ) -> None:
        self.model, self.kind, self.name = model, kind, model.name
        self.template = Template.load("verifier", prompt or model.default_prompt("verifier"))

    @property
    def prompt_hash(self) -> str:
        return self.template.hash

    @property
    def revision(self) -> str:
        return self.model.revision

    @property
    def weight(self) -> float:
        """Against the search's scores: as fitted when its adapter was trained, or else 1."""
        adapter = self.model.adapter
        fitted = fitted_weight(adapter, self.prompt_hash, self.kind) if adapter else None
        return 1.0 if fitted is None else fitted

    def verify(self, evidence: Evidence) -> Verdict:
        count = len(evidence.candidates)
        try:
            prompts = verifier_prompts(self.template, evidence, self.kind)
            choices = self.model.choose(prompts, ascii_uppercase[:count])
        except PromptError:
            raise
        except Exception as error:  # whatever goes wrong in a model, the search's answer stands
            choices = [Choice("failed", first_line(error))] * count
        verdict = Verdict(
            verifier=self.name,
            tokens=sum(choice.tokens for choice in choices),
            choices=[choice.index for choice in choices],
        )
        # One order alone would carry the bias, so any invalid answer voids the verdict.
        if invalid := next((choice for choice in choices if choice.index is None), None):
            return verdict.model_copy(update={"outcome": invalid.outcome, "reason": invalid.text})
        scores, orders = np.zeros(count), rotations(count)
        logits = all(choice.probabilities for choice in choices)
        for order, choice in zip(orders, choices, strict=True):
            vote = np.where(np.arange(count) == choice.index, VOTE_ODDS, 1.0)
            shares = np.array(choice.probabilities) if logits else vote
            scores[order] += np.log(shares.clip(MIN_PROBABILITY)) / count
        # Only the first order's letters follow the candidates, so only its reason can be quoted.
        agrees = choices[0].index == scores.argmax()
        reason = choices[0].text if agrees and np.ptp(scores) > 0 else ""
        answer = {"probabilities": softmax(scores).tolist(), "reason": reason or None}
        by_order = [choice.probabilities for choice in choices if logits]
        return verdict.model_copy(update=answer | {"orders": by_order})


class UsersVerifier:
    prompt_hash = None
    weight = 1.0

    def __init__(self, part: UsersPart) -> None:
        self.name, self.revision, self._part = part.name, part.revision, part

    def verify(self, evidence: Evidence) -> Verdict:
        try:
            return self._part.call(partial(self._read, len(evidence.candidates)), evidence)
        except PartFailure as failure:
            return Verdict(verifier=self.name, outcome="raised", reason=str(failure))

    def _read(self, count: int, answer: Sequence[float] | Verdict) -> Verdict:
        verdict = answer if isinstance(answer, Verdict) else Verdict(verifier=self.name)
        if verdict.outcome != "answered":
            return verdict
        shares = np.asarray_chkfinite(verdict.probabilities if verdict is answer else answer, float)
        if shares.shape != (count,) or shares.min() < 0 or not shares.sum():
            raise ValueError(
                f"{shares.tolist()} is not a probability for each of {count} candidates"
            )
        return verdict.model_copy(update={"probabilities": (shares / shares.sum()).tolist()})


NamedVerifier = RingVerifier | LvlmVerifier | UsersVerifier


def make_verifier(
    part: Any, evidence_kind: EvidenceKind = "visual+ring", prompt: str | Path | None = None
) -> NamedVerifier:
    """`part` is ring, lvlm, a MODEL or the user's own; `prompt` is a packaged one or a file."""
    if own := users_part(part, "verify"):
        return UsersVerifier(own)
    if part == "ring":
        return RingVerifier()
    return LvlmVerifier(load_lvlm(str(part)), evidence_kind, prompt)
