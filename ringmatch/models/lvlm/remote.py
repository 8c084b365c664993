"""A vision-language model behind an OpenAI-compatible API."""

import json
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ringmatch.data.cache import content_key, read_entry, write_entry
from ringmatch.errors import ModelFailure
from ringmatch.geo.pixels import data_url
from ringmatch.models.lvlm.api import ChatApi, Completion, Json, Logprob
from ringmatch.models.lvlm.base import Choice, Reply
from ringmatch.prompts.answers import read_choice
from ringmatch.prompts.render import Prompt, Role

DEFAULT_PROMPT = "paper"
REPLY_FORMAT = "reply-2"
MIN_PROBABILITY = 1e-4
CUT_OFF = "the answer was cut off (RINGMATCH_API_MAX_TOKENS)"


class RemoteLvlm:
    def __init__(self, name: str) -> None:
        self.name = name
        self.adapter: Path | None = None
        self.api = ChatApi(name.removeprefix("openai:"))

    @property
    def revision(self) -> str:
        return self.api.model

    def default_prompt(self, role: Role) -> str:
        return DEFAULT_PROMPT

    def choose(self, prompts: Sequence[Prompt], letters: str) -> list[Choice]:
        optional = {"temperature": 0, "logprobs": True, "top_logprobs": 5}
        completions = self._complete(prompts, optional, ["choice"])
        return [_choice(completion, letters) for completion in completions]

    def sample(self, prompts: Sequence[Prompt], count: int, seed: int) -> list[list[Reply]]:
        """One request a sample: servers ignore or reject `n`, and some reject `seed`."""
        draws = [f"{seed}.{index}" for index in range(count)]
        replies = [_reply(each) for each in self._complete(prompts, {"temperature": 1}, draws)]
        # A search on the samples that happened to get through would pass for a whole one.
        if failed := next((reply for reply in replies if reply.outcome == "failed"), None):
            raise ModelFailure(f"{self.name}: it could not be asked ({failed.text})")
        return [replies[start : start + count] for start in range(0, len(replies), count)]

    def _complete(
        self, prompts: Sequence[Prompt], optional: Json, draws: list[str]
    ) -> list[Completion]:
        """Each prompt once for each draw, which names its place in the cache."""
        failures: list[Completion] = []

        def complete(messages: list[Json], draw: str) -> Completion:
            request = [self.api.model, self.api.limits.max_tokens, messages, optional, draw]
            key = content_key(REPLY_FORMAT, self.api.base_url, json.dumps(request))
            if stored := read_entry(key):
                return Completion.model_validate_json(stored)
            if failures:  # the rest would sit through the same retries
                return failures[0]
            completion = self.api.complete(messages, optional)
            if completion.outcome == "answered":
                write_entry(key, completion.model_dump_json().encode())
            elif completion.outcome == "failed":
                failures.append(completion)
            return completion

        chats = [[user_message(prompt)] for prompt in prompts]
        with ThreadPoolExecutor(self.api.limits.concurrency) as pool:
            jobs = [(messages, draw) for messages in chats for draw in draws]
            return list(pool.map(lambda job: complete(*job), jobs))


def user_message(prompt: Prompt) -> Json:
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": data_url(part, quality=92, subsampling=0)}}
        for part in prompt.parts
    ]
    return {"role": "user", "content": content}


def _reply(completion: Completion) -> Reply:
    if completion.cut_off:  # its last number may be missing digits
        return Reply("malformed", CUT_OFF, completion.tokens)
    text = completion.message.content or completion.problem
    return Reply(completion.outcome, text, completion.tokens)


def _choice(completion: Completion, letters: str) -> Choice:
    if completion.outcome != "answered":
        return Choice(completion.outcome, completion.problem, completion.tokens)
    if completion.cut_off:  # it may have been about to change its mind
        return Choice("malformed", CUT_OFF, completion.tokens)
    text = completion.message.content or ""
    found = read_choice(text, letters)
    if found is None:
        return Choice("malformed", f"no single choice in {text[:80]!r}", completion.tokens)
    index, reason = found
    probabilities = _probabilities(completion.logprobs, letters, index)
    return Choice("answered", reason, completion.tokens, index, probabilities)


def _probabilities(logprobs: list[Logprob], letters: str, chosen: int) -> list[float] | None:
    """Only from a letter that opens the answer: after reasoning, it is a foregone conclusion."""
    first = next((entry for entry in logprobs if entry.token.strip(" \n*")), None)
    if first is None or first.token.strip(" \n*") != letters[chosen]:
        return None
    listed = {entry.token: math.exp(min(entry.logprob, 0)) for entry in first.top_logprobs or []}
    if len(listed) < 2 or first.token not in listed:
        return None
    masses = [
        sum(mass for token, mass in listed.items() if token.strip(" \n*") == letter)
        for letter in letters
    ]
    masses = [max(mass or min(listed.values()), MIN_PROBABILITY) for mass in masses]
    return [mass / sum(masses) for mass in masses] if math.isfinite(sum(masses)) else None
