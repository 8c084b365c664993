"""Greedy decoding that suits tool calls on a CPU.

Prompts share their opening, which is read once; and a call mostly copies its prompt, so several
tokens are guessed from there and checked in one pass. `generate` can do either, but not both.
"""

from typing import Any

import torch

MATCH_TOKENS = 6
GUESS_TOKENS = 12


class Decoder:
    def __init__(self, network: Any, stop_id: int) -> None:
        ends = network.generation_config.eos_token_id
        self.network, self._stops = (
            network,
            {stop_id, *(ends if isinstance(ends, list) else [ends])},
        )
        self._cache: Any = None
        self._cached: list[int] = []

    @staticmethod
    def suits(network: Any) -> bool:
        """Only plain attention can forget a wrong guess."""
        kinds = set(getattr(network.config, "layer_types", None) or ())
        return kinds <= {"full_attention"} and not getattr(network.config, "sliding_window", None)

    def complete(self, prompt: list[int], max_tokens: int) -> list[int]:
        ids = list(prompt)
        while len(ids) - len(prompt) < max_tokens:
            guess = _guess(ids)
            for chosen, guessed in zip(self._choices(ids, guess), [*guess, None], strict=True):
                if chosen in self._stops:
                    return ids[len(prompt) :][:max_tokens]
                ids.append(chosen)
                if chosen != guessed:
                    break
        return ids[len(prompt) :][:max_tokens]

    def _choices(self, ids: list[int], guess: list[int]) -> list[int]:
        """The likeliest token after `ids`, and after each token of the guess."""
        cached, cache, self._cached, self._cache = (
            self._cached,
            self._cache,
            [],
            None,
        )  # if it fails
        pairs = list(zip(cached, ids[:-1], strict=False))
        shared = next((at for at, (old, new) in enumerate(pairs) if old != new), len(pairs))
        if cached:
            cache.crop(shared - len(cached))
        unread = torch.tensor([ids[shared:] + guess], device=self.network.device)
        output = self.network(unread, cache=cache, use_cache=True, logits_to_keep=len(guess) + 1)
        self._cached, self._cache = ids + guess, output.cache
        return output.logits[0].argmax(1).tolist()


def _guess(ids: list[int]) -> list[int]:
    """What followed the last earlier place where the text ended most as it does now."""
    for length in range(MATCH_TOKENS, 0, -1):
        for end in range(len(ids) - 1, length - 1, -1):
            if ids[end - length : end] == ids[-length:]:
                return ids[end : end + GUESS_TOKENS]
    return []
