"""When a verifier is asked, about how many candidates, and how much its answer counts."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ringmatch.agent.settings import MAX_CANDIDATES, Settings
from ringmatch.agent.verifiers import LvlmVerifier, RingVerifier, make_verifier
from ringmatch.data.evidence import Evidence
from ringmatch.data.records import Verdict
from ringmatch.errors import InputError

AMBIGUOUS_NATS = 3.0
RING_WEIGHT = 2.5
LVLM_WEIGHT = 0.25


class AutoVerifier:
    """Ring correlation on every candidate, and the shipped LVLM on the search's best two."""

    name = "auto"

    def __init__(self, lvlm: RingVerifier | LvlmVerifier) -> None:
        self._lvlm = lvlm

    @property
    def prompt_hash(self) -> str | None:
        return self._lvlm.prompt_hash

    @property
    def revision(self) -> str | None:
        return self._lvlm.revision

    def verify(self, evidence: Evidence) -> Verdict:
        rings = RingVerifier().verify(evidence)
        nats = RING_WEIGHT * np.log(rings.probabilities or 1)
        try:
            model = self._lvlm.verify(replace(evidence, candidates=evidence.candidates[:2]))
        except InputError as error:  # nobody asked for this model, so its absence costs no answer
            model = Verdict(verifier=self._lvlm.name, outcome="failed", reason=str(error))
        if model.probabilities:
            shares = np.log(np.clip(model.probabilities, 0.01, 1))
            nats[:2] += LVLM_WEIGHT * (shares - shares.mean())
            said = f"The tuned LVLM gives the first {model.probabilities[0]:.0%} against the second."
        else:
            said = f"The tuned LVLM gave no answer ({model.reason})."
        return Verdict(
            verifier=self.name,
            probabilities=softmax(nats).tolist(),
            reason=f"{rings.reason} {said}",
            tokens=model.tokens,
        )


@dataclass(frozen=True)
class Judge:
    verifier: AutoVerifier | RingVerifier | LvlmVerifier
    weight: float
    count: int  # of the best candidates, which it compares
    within_nats: float  # of the best candidate, for a rival to be worth asking about

    def wanted(self, scores: list[float]) -> bool:
        """Of a shortlist's scores, best first."""
        return len(scores) > 1 and scores[0] - scores[1] < self.within_nats

    def verify(self, evidence: Evidence) -> Verdict:
        return self.verifier.verify(replace(evidence, candidates=evidence.candidates[: self.count]))


def make_judge(settings: Settings) -> Judge | None:
    """A verifier that the user names is always asked; `auto` only when the search is unsure."""
    if settings.verifier == "none":
        return None
    weight = 1.0 if settings.verifier_weight is None else settings.verifier_weight
    if settings.verifier == "auto":
        auto = AutoVerifier(make_verifier("lvlm", settings.evidence, settings.prompt))
        return Judge(auto, weight, settings.shortlist or MAX_CANDIDATES, AMBIGUOUS_NATS)
    named = make_verifier(settings.verifier, settings.evidence, settings.prompt)
    return Judge(named, weight, settings.shortlist or 2, math.inf)
