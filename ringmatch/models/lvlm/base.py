"""What every vision-language model offers, wherever it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ringmatch.data.records import Outcome
from ringmatch.prompts.render import Prompt, Role


@dataclass(frozen=True)
class Reply:
    """Unless the outcome is "answered", `text` says what went wrong."""

    outcome: Outcome
    text: str = ""
    tokens: int = 0


@dataclass(frozen=True)
class Choice(Reply):
    """`text` is the reason, if the model gave one. Only logits give probabilities."""

    index: int | None = None
    probabilities: list[float] | None = None


class Lvlm(Protocol):
    name: str
    adapter: Path | None  # its folder

    @property
    def revision(self) -> str:
        """Identifies the weights, as far as they can be known."""
        ...

    def default_prompt(self, role: Role) -> str | Path: ...

    def choose(self, prompts: Sequence[Prompt], letters: str) -> list[Choice]:
        """For each prompt, the letter that the model answers."""
        ...

    def sample(self, prompts: Sequence[Prompt], count: int, seed: int) -> list[list[Reply]]:
        """For each prompt, `count` short answers at temperature 1."""
        ...
