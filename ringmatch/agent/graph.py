"""The search as a graph: a query goes in, and a fix comes out.

    open -> sample -> zoom --+-> rings -> verify -> answer
                       ^-----+------------------------^

Each node but the first is a tool, and the paper's fixed schedule chooses the next.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph

from ringmatch.agent.calls import run
from ringmatch.data.records import Fix, Query, checked
from ringmatch.search.state import Search
from ringmatch.tools import TOOLS

if TYPE_CHECKING:
    from ringmatch.agent.localizer import Localizer


class Input(TypedDict):
    query: Query | dict[str, Any]
    place: NotRequired[str | None]


class Output(TypedDict):
    fix: Fix


class State(Input, total=False):
    search: Search
    fix: Fix


def open_files(state: State, config: RunnableConfig) -> dict[str, Any]:
    query = checked(Query, dict(state["query"]))
    return {"search": _localizer(config).open(query, state.get("place"))}


def use(name: str, state: State, config: RunnableConfig) -> dict[str, Any]:
    return {"search": run(TOOLS[name], _localizer(config).work_on(state["search"])).search}


def answer(state: State, config: RunnableConfig) -> dict[str, Any]:
    search = run(TOOLS["answer"], _localizer(config).work_on(state["search"]), candidate=1).search
    assert search
    return {"search": search, "fix": search.fix}


def schedule(state: State, config: RunnableConfig) -> str:
    """Zoom to the last level; then verify, if the verifier wants to be asked."""
    search, judge = state["search"], _localizer(config).judge()
    if search.explored.sides_left_m:
        return "zoom"
    return "rings" if judge and judge.wanted(search) else "answer"


def _localizer(config: RunnableConfig) -> Localizer:
    return config["configurable"]["localizer"]


_builder = StateGraph(State, input_schema=Input, output_schema=Output).add_node("open", open_files)
for _name in "sample", "zoom", "rings", "verify":
    _builder.add_node(_name, partial(use, _name))
_builder.add_node(answer).add_edge(START, "open").add_edge("open", "sample")
for _name in "sample", "zoom":
    _builder.add_conditional_edges(_name, schedule, ["zoom", "rings", "answer"])
_builder.add_edge("rings", "verify").add_edge("verify", "answer").add_edge("answer", END)
# A search holds arrays, so inside another graph it is one step, and is not checkpointed.
LOCATE_GRAPH = _builder.compile(checkpointer=False, name="ringmatch")
