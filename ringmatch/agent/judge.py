"""When a verifier is asked, about how many candidates, and how much its answer counts."""

import math
from dataclasses import dataclass, replace

from ringmatch.agent.settings import MAX_CANDIDATES, Settings
from ringmatch.agent.verifiers import make_verifier
from ringmatch.data.evidence import Evidence, Verifier
from ringmatch.data.records import Verdict

AMBIGUOUS_NATS = 3.0
RING_WEIGHT = 2.5


@dataclass(frozen=True)
class Judge:
    verifier: Verifier
    weight: float
    count: int  # of the best candidates, which it compares
    within_nats: float  # of the best candidate, for a rival to be worth asking about

    def wanted(self, scores: list[float]) -> bool:
        """Of a shortlist's scores, best first."""
        return len(scores) > 1 and scores[0] - scores[1] < self.within_nats

    def verify(self, evidence: Evidence) -> Verdict:
        return self.verifier.verify(replace(evidence, candidates=evidence.candidates[: self.count]))


def make_judge(settings: Settings) -> Judge | None:
    """A verifier that the user names is always asked; `auto` only when the search is unsure.

    `auto` is ring correlation: on real photos, the shipped LVLM adds nothing to it.
    """
    if settings.verifier == "none":
        return None
    auto = settings.verifier == "auto"
    name = "ring" if auto else settings.verifier
    weight = RING_WEIGHT if name == "ring" else 1.0
    return Judge(
        make_verifier(name, settings.evidence, settings.prompt),
        weight if settings.verifier_weight is None else settings.verifier_weight,
        settings.shortlist or (MAX_CANDIDATES if auto else 2),
        AMBIGUOUS_NATS if auto else math.inf,
    )
