"""When a verifier is asked, about how many candidates, and how much its answer counts."""

import math
from dataclasses import dataclass

from ringmatch.data.settings import MAX_CANDIDATES, Settings
from ringmatch.search.state import Judged, Search
from ringmatch.verify.evidence import evidence_of
from ringmatch.verify.verifiers import LvlmVerifier, NamedVerifier, make_verifier

AMBIGUOUS_NATS = 3.0


@dataclass(frozen=True)
class Judge:
    verifier: NamedVerifier
    weight: float
    count: int  # of the best candidates, which it compares
    within_nats: float  # of the best candidate, for a rival to be worth asking about

    def wanted(self, search: Search) -> bool:
        scores = [*map(search.explored.belief.score_near, search.explored.places[:2])]
        return len(scores) > 1 and scores[0] - scores[1] < self.within_nats

    def judge(self, search: Search) -> Judged:
        places = search.explored.places
        verdict = self.verifier.verify(evidence_of(search, places[: self.count]))
        judged = Judged(verdict=verdict, weight=self.weight, places=places)
        if isinstance(self.verifier, LvlmVerifier):
            template = str(self.verifier.template.path.absolute())
            return judged.model_copy(update={"template": template, "evidence": self.verifier.kind})
        return judged


def make_judge(settings: Settings) -> Judge | None:
    """A verifier that the user names is always asked; `auto` only when the search is unsure.

    `auto` is ring correlation: on real photos, the shipped LVLM adds nothing to it.
    """
    if settings.verifier == "none":
        return None
    auto = settings.verifier == "auto"
    name = "ring" if auto else settings.verifier
    verifier = make_verifier(name, settings.evidence, settings.prompt)
    return Judge(
        verifier,
        verifier.weight if settings.verifier_weight is None else settings.verifier_weight,
        settings.shortlist or (MAX_CANDIDATES if auto else 2),
        AMBIGUOUS_NATS if auto else math.inf,
    )
