"""A careful client for OpenAI-compatible chat servers."""

import json
import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ringmatch.data.records import Outcome, Record
from ringmatch.errors import InputError
from ringmatch.models.lvlm.responses import as_chat_completion, as_responses_request
from ringmatch.models.lvlm.retry_hints import add_retry_hints

Json = dict[str, Any]
CHAT, RESPONSES = "/chat/completions", "/responses"
REJECTING_STATUSES = (400, 403, 422)
MODERATED = re.compile("content_filter|content_policy|flagged")
CUT_OFF_REASONS = ("length", "model_length")  # the second is Mistral's
MIN_SECRET_CHARACTERS = 8  # local servers take keys such as "x", which are ordinary words too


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

    @field_validator("content", mode="before")
    @classmethod
    def _text_of_parts(cls, content: Any) -> Any:
        """Mistral sends a list of parts, with its thoughts among them."""
        if not isinstance(content, list):
            return content
        return "".join(part["text"] for part in content if part["type"] == "text")


class Logprob(BaseModel):
    token: str
    logprob: float
    top_logprobs: list[Logprob] | None = None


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
            max_retries=self.limits.retries,
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": [self._count_call], "response": [add_retry_hints]}
            ),
        )
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(self.limits.concurrency)
        # What this server has turned out to need.
        self._endpoint = CHAT
        self._rejected: set[str] = set()
        self._asked_for: Json = {}

    def complete(
        self, messages: Sequence[Json], optional: Json | None = None, **required: Any
    ) -> Completion:
        """Send `required` parameters, such as tools, and the `optional` ones the server accepts."""
        import openai

        with self._slots:
            while True:
                endpoint, extras = self._endpoint, self._accepted(optional or {})
                body = {"model": self.model, "messages": list(messages), **extras, **required}
                body = as_responses_request(body) if endpoint == RESPONSES else body
                try:
                    return self._read(self._client.post(endpoint, cast_to=str, body=body), endpoint)
                except openai.OpenAIError as error:
                    problem = str(error)
                    if getattr(error, "status_code", None) not in REJECTING_STATUSES:
                        return self._unanswered("failed", problem)
                if MODERATED.search(problem):
                    return self._unanswered("refused", problem)
                self._learn(problem.lower(), extras)
                if (self._endpoint, self._accepted(optional or {})) == (endpoint, extras):
                    return self._unanswered("failed", problem)

    def _count_call(self, _request: object) -> None:
        """A hook on the HTTP client, so that retries count too."""
        import openai

        with self._lock:
            if self.calls >= self.limits.max_calls:
                raise openai.OpenAIError(
                    f"the cap of {self.calls} calls was reached (RINGMATCH_API_MAX_CALLS)"
                )
            self.calls += 1

    def _accepted(self, optional: Json) -> Json:
        # Ollama knows only the first of these, and OpenAI's reasoning models only the second.
        length = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        wanted = {length: self.limits.max_tokens, **optional, **self._asked_for}
        return {name: value for name, value in wanted.items() if _kin(name) not in self._rejected}

    def _learn(self, complaint: str, extras: Json) -> None:
        """OpenAI's newer models take tools without reasoning, or at /responses; some only there."""
        if named := {_kin(name) for name in extras if _kin(name) in complaint}:
            self._rejected |= named
        elif "reasoning_effort" in complaint and "reasoning_effort" not in self._rejected:
            self._asked_for = {"reasoning_effort": "none"}
        elif RESPONSES in complaint:
            self._endpoint = RESPONSES

    def _read(self, body: str, endpoint: str) -> Completion:
        keyless = self._without_key(body)
        try:
            response = json.loads(keyless)
            response = as_chat_completion(response) if endpoint == RESPONSES else response
            choice = (response["choices"] or [{}])[0]
            message = Message.model_validate(choice.get("message") or {})
            tokens = int((response.get("usage") or {}).get("total_tokens") or 0)
            finish = str(choice.get("finish_reason"))
        except ValueError, LookupError, TypeError, AttributeError:
            # Such as a sign-in page: the model was never reached.
            return self._unanswered("failed", f"not a chat completion: {body}")
        with self._lock:
            self.tokens += tokens
        if message.refusal or "content_filter" in finish:
            return self._unanswered("refused", message.refusal or finish, tokens)
        cut_off = finish in CUT_OFF_REASONS
        if not (message.content or "").strip() and not message.tool_calls:
            spent = " within RINGMATCH_API_MAX_TOKENS" if cut_off else ""
            return self._unanswered("empty", f"the model gave no answer{spent}", tokens)
        logprobs: list[Logprob] = []
        if keyless == body:  # or the tokens would spell the key out
            with suppress(ValueError, LookupError, TypeError):  # servers ignore or bend the request
                logprobs = [*map(Logprob.model_validate, choice["logprobs"]["content"])]
        return Completion(
            outcome="answered", message=message, logprobs=logprobs, cut_off=cut_off, tokens=tokens
        )

    def _without_key(self, text: str) -> str:
        if len(self._key) < MIN_SECRET_CHARACTERS:
            return text
        return re.sub("".join(map(_any_spelling, self._key)), "[key]", text)

    def _unanswered(self, outcome: Outcome, problem: str, tokens: int = 0) -> Completion:
        problem = self._without_key(problem)
        problem = re.sub(r"\bsk-[\w*-]+", "[key]", problem)  # OpenAI echoes a wrong key's ends
        return Completion(outcome=outcome, problem=" ".join(problem.split())[:300], tokens=tokens)


def _kin(parameter: str) -> str:
    """`logprobs` and `top_logprobs` stand or fall together."""
    return "logprobs" if parameter == "top_logprobs" else parameter


def _any_spelling(character: str) -> str:
    """A pattern for a character, however a URL or JSON, or JSON inside JSON, escapes it."""
    plain = character if character.isalnum() else rf"\\*{re.escape(character)}"
    return rf"(?:{plain}|(?:\\+u00|%)(?i:{ord(character):02x}))"
