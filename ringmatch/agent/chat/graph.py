"""A turn of a conversation as a graph. Its state is plain records, so that it can be stored.

START -> plan -> act -> plan ... -> END, or START -> act -> END for a call made by a button.
"""

import json
import uuid
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from ringmatch.agent.calls import Json
from ringmatch.agent.chat.toolbox import Toolbox
from ringmatch.report.grounding import grounded
from ringmatch.report.replies import Picture, Reply

MAX_STEPS = 6
MAX_CALLS = 12
MESSAGES_KEPT = 60
ERROR_MARK = "Error: "


class PlannerError(Exception):
    """The planner's model gave no usable reply."""


class Planner(Protocol):
    def plan(self, messages: list[Json], toolbox: Toolbox, pictures: list[Picture]) -> Json:
        """The assistant's next message, in OpenAI's form. `pictures` are the last calls'."""
        ...


def tool_call(tool: str, arguments: Any) -> Json:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": uuid.uuid4().hex[:9], "type": "function", "function": function}


def read_call(call: Json) -> tuple[str, Any]:
    """The tool and its arguments, which stay text if they are not JSON."""
    function = call["function"]
    try:
        return function["name"], json.loads(function["arguments"] or "{}")
    except ValueError, RecursionError:
        return function["name"], function["arguments"]


def _recent(old: list[Json], new: list[Json]) -> list[Json]:
    """Whole turns only, since a server refuses a result without its call."""
    messages = old + new
    starts = [at for at, message in enumerate(messages) if message["role"] == "user"] or [0]
    first = next((at for at in starts if len(messages) - at <= MESSAGES_KEPT), starts[-1])
    return messages[first:]


class State(TypedDict, total=False):
    messages: Annotated[list[Json], _recent]
    pending: Json | None  # joins the messages with its results, so a stopped turn leaves no gap
    memory: Json
    named: list[str]
    models: list[str]


@dataclass
class Turn:
    toolbox: Toolbox
    planner: Planner | None
    steps: int = 0
    calls: int = 0
    pictures: list[Picture] = field(default_factory=list)


def plan(state: State, runtime: Runtime[Turn]) -> State:
    turn, tell, messages = runtime.context, runtime.stream_writer, state["messages"]
    assert turn.planner
    if turn.steps >= MAX_STEPS or turn.calls > MAX_CALLS:
        limit = f"{MAX_STEPS} steps" if turn.steps >= MAX_STEPS else f"{MAX_CALLS} tool calls"
        tell(Reply(f"Stopped at the limit of {limit} for one request.", kind="failure"))
        return {}
    turn.steps += 1
    try:
        message = turn.planner.plan(messages, turn.toolbox, turn.pictures)
    except PlannerError as error:
        tell(Reply(str(error), kind="failure"))
        return {}
    if words := (message.get("content") or "").strip():
        results = [each["content"] for each in messages if each["role"] == "tool"]
        trusted = [text for text in results if not text.startswith(ERROR_MARK)]
        tell(Reply(grounded(words, trusted), kind="words"))
    if message.get("tool_calls"):
        return {"pending": message}
    return {"messages": [message] if words else []}


def act(state: State, runtime: Runtime[Turn]) -> State:
    """Calls run in their order, since each may build on the one before."""
    turn, tell, message = runtime.context, runtime.stream_writer, state["pending"]
    assert message
    toolbox, results, turn.pictures, skipped = turn.toolbox, [], [], ""
    for call in message["tool_calls"]:
        turn.calls += 1
        if turn.calls > MAX_CALLS:
            skipped = "not run, since this request has made too many calls"
        text = ERROR_MARK + skipped
        if not skipped:
            tool, arguments = read_call(call)
            tell(reply := toolbox.run(tool, arguments, tell))
            turn.pictures += reply.pictures
            text = ERROR_MARK * (reply.kind == "error") + reply.text
            if tool == "locate" and reply.kind == "error":
                skipped = "not run, since it would have answered about the previous search"
        results.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    memory = toolbox.memory.model_dump(mode="json")
    return {"messages": [message, *results], "pending": None, "memory": memory}


_builder = StateGraph(State, context_schema=Turn).add_node(plan).add_node(act)
_builder.add_conditional_edges(START, lambda state: "act" if state["pending"] else "plan")
_builder.add_conditional_edges("plan", lambda state: "act" if state["pending"] else END)


def _after_acting(state: State, runtime: Runtime[Turn]) -> str:
    return "plan" if runtime.context.planner else END


CHAT_GRAPH = _builder.add_conditional_edges("act", _after_acting)
