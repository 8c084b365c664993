"""What servers say in a reply's body, put where the openai client's retries look for it."""

import re
from typing import Any

EXHAUSTED = re.compile("insufficient_quota|PerDay")  # a 429 that waiting will not cure
GEMINI_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
BAD_GATEWAY = 502


def add_retry_hints(response: Any) -> None:
    """A hook on the HTTP client, which sees each response before the openai client does."""
    response.read()
    if response.is_success:
        response.status_code = _status_in_body(response) or response.status_code
    if response.is_error:
        if EXHAUSTED.search(response.text):
            response.headers["x-should-retry"] = "false"
        if delay := GEMINI_DELAY.search(response.text):
            response.headers.setdefault("retry-after", delay[1])


def _status_in_body(response: Any) -> int | None:
    """OpenRouter has sent its 200 before the model starts, so a later error is in the body."""
    try:
        body = response.json()
        choice = (body.get("choices") or [{}])[0]
        error = body.get("error") or choice.get("error")
    except ValueError, LookupError, TypeError, AttributeError:
        return None
    if not error and choice.get("finish_reason") != "error":
        return None
    code = error.get("code") if isinstance(error, dict) else None
    return code if code in range(400, 600) else BAD_GATEWAY
