"""A careful client for OpenAI-compatible chat servers."""

import json
import os
import random
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ringmatch.data.records import Outcome, Record
from ringmatch.errors import InputError

if TYPE_CHECKING:
    import openai

Json = dict[str, Any]
MAX_WAIT_S = 120.0
RETRIED_STATUSES = (408, 409, 429)
EXHAUSTED = re.compile("insufficient_quota|PerDay")  # a 429 that waiting will not cure


class ApiLimits(Record):
    """Each is read from RINGMATCH_API_<NAME> in the environment."""

    max_calls: int = Field(5000, ge=0, description="Requests from one client, retries included")
    concurrency: int = Field(4, gt=0)
    retries: int = Field(4, ge=0)
    timeout_s: float = Field(120, gt=0)
    max_tokens: int = Field(2048, gt=0, description="For a reply, its reasoning included")

    @classmethod
    def from_environment(cls) -> Self:
        given = {name: os.environ.get(f"RINGMATCH_API_{name.upper()}") for name in cls.model_fields}
        try:
            return cls.model_validate({name: text for name, text in given.items() if text})
        except ValidationError as error:
            first = error.errors()[0]
            variable = f"RINGMATCH_API_{str(first['loc'][0]).upper()}"
            raise InputError(f"{variable}: {first['msg']}. Correct it or unset it.") from error


class Message(BaseModel):
    """Unknown fields are kept, since Gemini wants its thought signatures back."""

    model_config = ConfigDict(extra="allow")
    role: str = "assistant"
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None


class Logprob(BaseModel):
    token: str
    logprob: float
    top_logprobs: list["Logprob"] | None = None


class Completion(Record):
    outcome: Outcome
    problem: str = ""
    message: Message = Message()
    logprobs: list[Logprob] = Field(default_factory=list)
    cut_off: bool = False
    tokens: int = 0


class ChatApi:
    """Safe to share between threads. A failure is a Completion's outcome, never an exception."""

    def __init__(self, model: str, limits: ApiLimits | None = None) -> None:
        import openai

        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        base_url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        if not model or not (self._key or os.environ.get("OPENAI_BASE_URL")):
            raise InputError(
                f"openai:{model}: it needs a model's name and a server. "
                "Set OPENAI_API_KEY, and OPENAI_BASE_URL for any server but OpenAI's."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY: it holds a character no key has. Copy it again.")
        self.model, self.base_url = model, base_url
        self.limits = limits or ApiLimits.from_environment()
        self.calls = self.tokens = 0
        self._client = openai.OpenAI(
            api_key=self._key or "none",
            base_url=base_url,
            timeout=self.limits.timeout_s,
            max_retries=0,
        )
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(self.limits.concurrency)
        self._rejected: set[str] = set()
        self._quiet_until = 0.0

    def complete(
        self, messages: Sequence[Json], optional: Json | None = None, **required: Any
    ) -> Completion:
        """Send `required` parameters, such as tools, and the `optional` ones the server accepts."""
        import openai

        failures = 0
        with self._slots:
            while self._may_call():
                extras = self._accepted(optional or {})
                body = {"model": self.model, "messages": list(messages), **extras, **required}
                try:
                    return self._read(
                        self._client.post("/chat/completions", cast_to=str, body=body)
                    )
                except openai.APIError as error:
                    if self._learn_rejection(error, extras):
                        continue
                    wait_s = _retry_delay_s(error, failures)
                    if wait_s is None or failures == self.limits.retries:
                        return self._unanswered("failed", str(error))
                    failures += 1
                    self._quiet_until = max(self._quiet_until, time.monotonic() + wait_s)
        cap = f"the cap of {self.limits.max_calls} calls was reached (RINGMATCH_API_MAX_CALLS)"
        return self._unanswered("failed", cap)

    def _may_call(self) -> bool:
        """Count a call, and sit out any delay that the server gave to this thread or another."""
        with self._lock:
            if self.calls >= self.limits.max_calls:
                return False
            self.calls += 1
        time.sleep(max(0.0, self._quiet_until - time.monotonic()))
        return True

    def _accepted(self, optional: Json) -> Json:
        # Ollama knows only the first of these, and OpenAI's reasoning models only the second.
        length = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        wanted = {length: self.limits.max_tokens, **optional}
        return {name: value for name, value in wanted.items() if _kin(name) not in self._rejected}

    def _learn_rejection(self, error: "openai.APIError", extras: Json) -> bool:
        if getattr(error, "status_code", None) not in (400, 403, 422):
            return False
        named = {_kin(name) for name in extras if _kin(name) in str(error).lower()}
        self._rejected |= named
        return bool(named)

    def _read(self, body: str) -> Completion:
        try:
            response = json.loads(body.replace(self._key, "[key]") if self._secret else body)
            choice = (response["choices"] or [{}])[0]
            message = Message.model_validate(choice.get("message") or {})
            tokens = int((response.get("usage") or {}).get("total_tokens") or 0)
            finish = str(choice.get("finish_reason"))
        except (ValueError, LookupError, TypeError, AttributeError):
            return self._unanswered("malformed", f"not a chat completion: {body}")
        with self._lock:
            self.tokens += tokens
        if message.refusal or "content_filter" in finish:
            return self._unanswered("refused", message.refusal or finish, tokens)
        if not (message.content or "").strip() and not message.tool_calls:
            spent = " within RINGMATCH_API_MAX_TOKENS" if finish == "length" else ""
            return self._unanswered("empty", f"the model gave no answer{spent}", tokens)
        completion = Completion(
            outcome="answered", message=message, cut_off=finish == "length", tokens=tokens
        )
        with suppress(ValueError, LookupError, TypeError):  # servers ignore or bend the request
            logprobs = [Logprob.model_validate(entry) for entry in choice["logprobs"]["content"]]
            return completion.model_copy(update={"logprobs": logprobs})
        return completion

    @property
    def _secret(self) -> bool:
        """Local servers take placeholders such as "x", which are words of ordinary replies too."""
        return len(self._key) >= 8

    def _unanswered(self, outcome: Outcome, problem: str, tokens: int = 0) -> Completion:
        problem = problem.replace(self._key, "[key]") if self._secret else problem
        problem = re.sub(r"\bsk-[\w*-]+", "[key]", problem)  # OpenAI echoes a wrong key's ends
        return Completion(outcome=outcome, problem=" ".join(problem.split())[:300], tokens=tokens)


def _kin(parameter: str) -> str:
    """`logprobs` and `top_logprobs` stand or fall together."""
    return "logprobs" if parameter == "top_logprobs" else parameter


def _retry_delay_s(error: "openai.APIError", failures: int) -> float | None:
    """None when another try is pointless, or the wait too long."""
    backoff_s = min(0.5 * 2**failures, 30) * random.uniform(0.75, 1)
    response = getattr(error, "response", None)
    if response is None:  # a time-out or a broken connection
        return backoff_s
    retried = response.status_code in RETRIED_STATUSES or response.status_code >= 500
    if not retried or EXHAUSTED.search(response.text):
        return None
    asked_s = _asked_delay_s(response.headers, response.text)
    if asked_s is None:
        return backoff_s
    return asked_s if asked_s <= MAX_WAIT_S else None


def _asked_delay_s(headers: Mapping[str, str], body: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    in_body = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)  # Gemini sends no header
    return float(in_body[1]) if in_body else None
