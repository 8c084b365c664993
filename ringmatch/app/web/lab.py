"""The verifier lab: put one pair, or a suite, to a model under an edited prompt."""

import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ringmatch.data.cache import content_key
from ringmatch.data.datasets import open_cases
from ringmatch.data.evidence import Evidence, EvidenceKind
from ringmatch.data.pairs import Pair, PairFolder
from ringmatch.data.town.build import TownSettings, build_towns
from ringmatch.errors import InputError
from ringmatch.evals.tables import Table
from ringmatch.evals.verify.hard_pairs import PairRules, build_pairs
from ringmatch.evals.verify.run import evaluate
from ringmatch.evals.verify.suite import Suite
from ringmatch.evals.verify.summary import summarise
from ringmatch.models.lvlm import load_lvlm
from ringmatch.parts import users_part
from ringmatch.prompts.render import Template
from ringmatch.report.grounding import grounded
from ringmatch.verify.sheets import verifier_prompts
from ringmatch.verify.verifiers import LvlmVerifier, NamedVerifier, make_verifier

PAIRS_LISTED = 200
MAX_PROMPT_CHARACTERS = 20_000
GENERATED = TownSettings(cases=4, side_m=100)


@dataclass(frozen=True)
class Trial:
    """One side of the lab."""

    verifier: str
    evidence: EvidenceKind
    prompt: str  # the template's text


class Lab:
    """Only the pairs and models that the server's owner named can be chosen."""

    def __init__(self, paths: list[Path], models: list[str], scratch: Path) -> None:
        self.scratch, self.suite = scratch, Suite.of(paths) if paths else None
        listed = self.suite.verifiers if self.suite else []
        self.verifiers = [*dict.fromkeys(["lvlm", *models, *listed, "ring"])]
        self.pairs = self._listed()
        self._model = lru_cache(maxsize=2)(load_lvlm)

    def generate(self) -> None:
        """Pairs from a synthetic town, for a server that was given none."""
        if self.suite is None:
            manifest = build_towns(self.scratch / "town", range(1), GENERATED)
            out = self.scratch / "generated"
            build_pairs(open_cases(manifest), out, rules=PairRules(per_photo=2))
            self.suite = Suite.of([out])
            self.pairs = self._listed()

    def own_prompt(self, verifier: str, name: str) -> str:
        """The text of `paper` or `compact`, or else of the verifier's default."""
        if not self._takes_a_prompt(verifier):
            return ""
        chosen = name if name in ("paper", "compact") else None
        default = chosen or self._model(verifier).default_prompt("verifier")
        return Template.load("verifier", default).source

    def ask(self, trial: Trial, evidence: Evidence) -> dict[str, Any]:
        """The exact input in its first order, and the verdict over both orders."""
        verifier: NamedVerifier
        parts: tuple[Any, ...] = ()
        if self._takes_a_prompt(trial.verifier):
            model = self._model(trial.verifier)
            verifier = LvlmVerifier(model, trial.evidence, self._saved(trial.prompt))
            parts = verifier_prompts(verifier.template, evidence, trial.evidence)[0].parts
        else:
            verifier = make_verifier(trial.verifier)
        started_s = time.perf_counter()
        verdict = verifier.verify(evidence)
        reason = grounded(verdict.reason or "") if parts else verdict.reason
        seconds = time.perf_counter() - started_s
        return {"parts": parts, "verdict": verdict, "reason": reason, "seconds": seconds}

    def score(self, trial: Trial, limit: int) -> list[Table]:
        if self.suite is None:
            raise InputError("There is no suite: generate pairs, or start the server with --pairs.")
        prompts = [str(self._saved(trial.prompt))] if self._takes_a_prompt(trial.verifier) else []
        sweep = {"verifiers": [trial.verifier], "evidence": [trial.evidence], "prompts": prompts}
        _, scores = evaluate(self.suite.model_copy(update=sweep | {"limit": limit}))
        unnamed = [
            score.model_copy(update={"row": score.row.model_copy(update={"prompt": None})})
            for score in scores
        ]
        return summarise(unnamed).tables

    def _listed(self) -> dict[str, tuple[PairFolder, Pair]]:
        folders = [PairFolder(Path(path)) for path in self.suite.pairs] if self.suite else []
        split = self.suite.split if self.suite else None
        return {
            f"{folder.path.name}: {pair.id}": (folder, pair)
            for folder in folders
            for pair in folder.pairs(split)[:PAIRS_LISTED]
        }

    def _takes_a_prompt(self, verifier: str) -> bool:
        """One that is not on offer is refused before anything is loaded."""
        if verifier not in self.verifiers:
            raise InputError(f"{verifier}: not on offer; start the server with --offer {verifier}")
        return verifier != "ring" and not users_part(verifier, "verify")

    def _saved(self, prompt: str) -> Path:
        if not 0 < len(prompt.strip()) <= MAX_PROMPT_CHARACTERS:
            raise InputError(f"A prompt must have 1 to {MAX_PROMPT_CHARACTERS:,} characters.")
        path = self.scratch / f"prompt-{content_key(prompt)[:12]}.jinja"
        path.write_text(prompt, "utf-8")
        return path
