"""Rules that choose a candidate without the photo. On fair pairs, none of them beats chance."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ringmatch.data.evidence import Evidence

JUNCTION_ARMS = 3
SLACK_PAIRS, SLACK_SHARE = 6, 0.04  # by which a rule may be right more often than wrong


def _centrality(evidence: Evidence) -> list[float]:
    centre_px = np.divide(evidence.region.size, 2)
    return [-math.dist(candidate.mark_px, centre_px) for candidate in evidence.candidates]


def _imaged_share(evidence: Evidence) -> list[float]:
    brightness = (np.asarray(candidate.patch.convert("L")) for candidate in evidence.candidates)
    return [round((each > 4).mean(), 2) for each in brightness]


def _at_a_junction(evidence: Evidence) -> list[float]:
    return [candidate.ring.street_arms >= JUNCTION_ARMS for candidate in evidence.candidates]


CENTRE = "nearer the centre"
SHORTCUTS: dict[str, Callable[[Evidence], list[float]]] = {
    CENTRE: _centrality,
    "less blank patch": _imaged_share,
    "at a junction": _at_a_junction,
}


@dataclass
class Balance:
    """How far each rule is ahead of chance, over the pairs admitted so far."""

    pairs: int = 0
    leads: Counter[str] = field(default_factory=Counter)

    def count(self, evidence: Evidence, answer: int) -> None:
        self.pairs += 1
        self.leads.update(_leads(evidence, answer))

    def admits(self, evidence: Evidence, answer: int) -> bool:
        """A rule that is nearly always wrong gives the answer away too."""
        slack = SLACK_PAIRS + SLACK_SHARE * self.pairs
        return all(
            abs(self.leads[name] + lead) <= max(slack, abs(self.leads[name]))
            for name, lead in _leads(evidence, answer).items()
        )


def _leads(evidence: Evidence, answer: int) -> dict[str, int]:
    likings = {name: np.array(rule(evidence), float) for name, rule in SHORTCUTS.items()}
    return {name: int(np.sign(own[answer] - own[1 - answer])) for name, own in likings.items()}
