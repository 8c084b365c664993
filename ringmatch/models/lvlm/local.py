"""A vision-language model that runs in this process."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ringmatch.models.lvlm.base import Choice, Reply
from ringmatch.models.lvlm.inputs import TILED_FAMILIES, Encoded, Encoder
from ringmatch.models.lvlm.source import Source
from ringmatch.prompts.render import Prompt, Role

CHOICE_LEAD = "Answer:"  # begins the reply, so that a letter comes next
SMALL_MODELS_PROMPTS = {"verifier": "pictures", "sampler": "compact"}
MAX_SAMPLE_TOKENS = 24
MIN_LETTER_MASS = 0.05  # below it the model is about to say something else


class LocalLvlm:
    def __init__(self, name: str) -> None:
        self.name = name
        self.source = Source.named(name)
        self.adapter = self.source.adapter
        self._lock = threading.Lock()  # processors and some networks keep state between calls

    @cached_property
    def revision(self) -> str:
        return self.source.revision()

    @cached_property
    def processor(self) -> Any:
        return self.source.load_processor()

    @cached_property
    def network(self) -> Any:
        return self.source.load_network()

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.processor, self.network, self.revision)

    def default_prompt(self, role: Role) -> str | Path:
        """The one it was trained with, or else the one that suits its size."""
        if self.source.adapter and (own := self.source.adapter / f"{role}.jinja").is_file():
            return own
        small = self.source.load_config().model_type in TILED_FAMILIES
        return SMALL_MODELS_PROMPTS[role] if small else "paper"

    @torch.no_grad()
    def choose(self, prompts: Sequence[Prompt], letters: str) -> list[Choice]:
        with self._lock:
            rows = [self.encoder.encode(prompt, CHOICE_LEAD) for prompt in prompts]
            logprobs = self.letter_logprobs(rows, letters)
        return [
            Choice("answered", "", row.length, int(scores.argmax()), scores.softmax(0).tolist())
            if scores.exp().sum() >= MIN_LETTER_MASS
            else Choice("malformed", "the answer would not begin with a letter", row.length)
            for row, scores in zip(rows, logprobs, strict=True)
        ]

    @torch.no_grad()
    def sample(self, prompts: Sequence[Prompt], count: int, seed: int) -> list[list[Reply]]:
        generator = torch.Generator().manual_seed(seed)
        replies: dict[int, list[Reply]] = {}
        with self._lock:
            rows = [self.encoder.encode(prompt) for prompt in prompts]
            for indices, arguments in self.encoder.batches(rows):
                drawn = self._draw(arguments, count, generator).view(len(indices), count, -1)
                for index, answers in zip(indices, drawn.tolist(), strict=True):
                    prefills = [rows[index].length] + [0] * (count - 1)
                    replies[index] = list(map(self._reply, answers, prefills, strict=True))
        return [replies[index] for index in range(len(rows))]

    def logprobs(self, rows: Sequence[Encoded], last: int = 1) -> Tensor:
        """Rows x positions x vocabulary: what follows each row's `last` tokens."""
        found: dict[int, Tensor] = {}
        for indices, arguments in self.encoder.batches(rows):
            logits = self._forward(arguments, last, use_cache=False).logits
            found.update(zip(indices, logits.float().log_softmax(2), strict=True))
        return torch.stack([found[index] for index in range(len(rows))])

    def letter_logprobs(self, rows: Sequence[Encoded], letters: str) -> Tensor:
        """Rows x letters: that each comes next, with or without a space."""
        encode = self.processor.tokenizer.encode
        spellings = [
            {encode(space + letter, add_special_tokens=False)[-1] for space in ("", " ")}
            for letter in letters
        ]
        following = self.logprobs(rows)[:, 0]
        return torch.stack([following[:, list(ids)].logsumexp(1) for ids in spellings], 1)

    def answer_logprobs(self, prompts: Sequence[Prompt], answers: Sequence[str]) -> Tensor:
        """Of every token of these answers, and of stopping after each."""
        stop = self.processor.tokenizer.eos_token
        turns = list(zip(prompts, [answer + stop for answer in answers], strict=True))
        rows = [self.encoder.encode(*turn) for turn in turns]
        counts = [self.encoder.answer_length(*turn) for turn in turns]
        following = self.logprobs(rows, max(counts) + 1)[:, :-1]
        return torch.cat(
            [
                each[-count:].gather(1, row.tensors["input_ids"][0, -count:, None].to(each.device))
                for each, row, count in zip(following, rows, counts, strict=True)
            ]
        )

    def _forward(self, arguments: dict[str, Any], last: int, use_cache: bool) -> Any:
        # Given as a count, the positions become a strided view, and matmul copies the whole head.
        length = arguments["input_ids"].shape[1]
        positions = torch.arange(length - last, length, device=self.network.device)
        return self.network(**arguments, logits_to_keep=positions, use_cache=use_cache)

    def _draw(self, arguments: dict[str, Any], count: int, generator: torch.Generator) -> Tensor:
        """`count` continuations of each row from one prefill, which `generate` would repeat."""
        output = self._forward(arguments, 1, use_cache=True)
        device = output.logits.device
        copies = torch.arange(len(output.logits), device=device).repeat_interleave(count)
        output.cache.reorder_cache(copies)
        logits, steps = output.logits[copies], []
        stops = torch.tensor(sorted(self._stop_ids), device=device)
        for _ in range(MAX_SAMPLE_TOKENS):
            totals = logits[:, -1].float().softmax(1).cumsum(1)
            darts = torch.rand(len(totals), 1, generator=generator).to(device) * totals[:, -1:]
            steps.append(torch.searchsorted(totals, darts))
            if torch.isin(torch.cat(steps, 1), stops).any(1).all():
                break
            logits = self.network(input_ids=steps[-1], cache=output.cache, use_cache=True).logits
        return torch.cat(steps, 1)

    @cached_property
    def _stop_ids(self) -> set[int]:
        ends = self.network.generation_config.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        return {*ends, self.processor.tokenizer.eos_token_id} - {None}

    def _reply(self, ids: list[int], prefill_tokens: int) -> Reply:
        length = next((at for at, token in enumerate(ids) if token in self._stop_ids), None)
        if length is None:
            return Reply("malformed", "the answer was cut off", prefill_tokens + len(ids))
        text = self.processor.tokenizer.decode(ids[:length], skip_special_tokens=True).strip()
        return Reply("answered" if text else "empty", text, prefill_tokens + length)
