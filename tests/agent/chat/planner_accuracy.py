"""How often a planner's first calls are the right ones, on the model-written requests.

python tests/agent/chat/planner_accuracy.py [MODEL] [--batch N]
"""

import argparse
import contextlib
import json
import tempfile
from pathlib import Path

from ringmatch.agent.calls import read_arguments, schema_of
from ringmatch.agent.chat.conversation import make_planner
from ringmatch.agent.chat.engine import Engine
from ringmatch.agent.chat.graph import read_call
from ringmatch.agent.chat.toolbox import CHAT_TOOLS, Toolbox
from ringmatch.data.access import Access
from ringmatch.errors import InputError

CASES = [
    *map(json.loads, Path(__file__).with_name("requests.jsonl").read_text("utf-8").splitlines())
]
FILES = ["pano.jpg", "corner.jpg", "IMG_2041.jpg", "holiday snaps/day 2.jpg", "first.jpg"]
FILES += ["ortho.tif", "city centre.tif", "above.png", "streets.osm", "tiles/1.tif", "first.tif"]


def planned(planner, request, folder):
    """The calls for a request made in a folder of empty files, after one photo was located."""
    for name in FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    toolbox = Toolbox(Engine(), Access([], folder, at_keyboard=True))
    toolbox.choose_files(photo=str(folder / "first.jpg"), aerial=str(folder / "first.tif"))
    with contextlib.chdir(folder):
        message = planner.plan([{"role": "user", "content": request}], toolbox, [])
    return [read_call(call) for call in message.get("tool_calls", [])]


def meaning(calls):
    """Calls with their defaults filled in, and without what changes nothing."""
    found = []
    for tool, arguments in calls:
        try:
            given = read_arguments(tool, CHAT_TOOLS[tool], arguments)
            values = schema_of(CHAT_TOOLS[tool])(**given).model_dump(exclude_none=True)
        except InputError, KeyError:
            values = {"invalid": True}
        if tool == "verify":
            values.setdefault("verifier", "other")
        if tool == "export":
            values = {"to": values.get("file") or values.get("format", "html")}
        values = {k: Path(v).name if "/first." in str(v) else v for k, v in values.items()}
        values = {k: round(v, 5) if isinstance(v, float) else v for k, v in values.items()}
        found.append(
            (tool, {k: v for k, v in values.items() if v not in ("first.jpg", "first.tif")})
        )
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--batch", type=int)
    options = parser.parse_args()
    planner, tools, whole = make_planner(options.model), 0, 0
    cases = [case for case in CASES if options.batch in (None, case["batch"])]
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            calls = planned(planner, case["request"], Path(folder))
            tools += [tool for tool, _ in calls] == [tool for tool, _ in case["calls"]]
            whole += (right := meaning(calls) == meaning(case["calls"]))
            print("right" if right else "WRONG", case["request"], calls, sep=" | ", flush=True)
    print(f"Of {len(cases)}: the right tools for {tools}, and their arguments too for {whole}.")
