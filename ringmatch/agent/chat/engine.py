"""The models that every conversation of a process shares."""

import threading
from functools import lru_cache
from typing import Any

from ringmatch.agent.judge import Judge, make_judge
from ringmatch.agent.localizer import Localizer
from ringmatch.data.evidence import EvidenceKind

BUILT_IN = ("auto", "none", "ring", "lvlm")


class Engine:
    """Takes the fields of `Settings`. Hold `lock` to use it: open images are not thread-safe."""

    def __init__(self, **settings: Any) -> None:
        self.localizer = Localizer(**settings)
        self.settings = self.localizer.settings
        self.lock = threading.Lock()
        self.judge = lru_cache(maxsize=3)(self._judge)

    def offered(self, *others: str | None) -> list[str]:
        """The models that the owner has named: these, and the search's own verifier."""
        names = [*others, self.settings.verifier]
        return [name for name in dict.fromkeys(names) if name and name not in BUILT_IN]

    def _judge(self, verifier: str, evidence: EvidenceKind) -> Judge | None:
        changes = {"verifier": verifier, "evidence": evidence}
        return make_judge(self.settings.model_copy(update=changes))
