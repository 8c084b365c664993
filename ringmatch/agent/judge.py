"""When a verifier is asked, and how much its answer counts."""

import math
from dataclasses import dataclass

from ringmatch.agent.settings import Settings
from ringmatch.agent.verifiers import make_verifier
from ringmatch.data.evidence import Evidence, Verifier
from ringmatch.data.records import Verdict

AMBIGUOUS_NATS = 1.5
AUTO_WEIGHT = 0.3


@dataclass(frozen=True)
class Judge:
    verifier: Verifier
    weight: float
    within_nats: float  # of the best candidate, for a rival to be worth asking about

    def wanted(self, scores: list[float]) -> bool:
        """Of a shortlist's scores, best first."""
        return len(scores) > 1 and scores[0] - scores[1] < self.within_nats

    def verify(self, evidence: Evidence) -> Verdict:
        return self.verifier.verify(evidence)


def make_judge(settings: Settings) -> Judge | None:
    """A verifier that the user names is always asked; `auto` only when the search is unsure."""
    if settings.verifier == "none":
        return None
    auto = settings.verifier == "auto"
    verifier = make_verifier(
        "ring" if auto else settings.verifier, settings.evidence, settings.prompt
    )
    weight = settings.verifier_weight
    if weight is None:
        weight = AUTO_WEIGHT if auto else 1.0
    return Judge(verifier, weight, AMBIGUOUS_NATS if auto else math.inf)
