import json

import pytest

from ringmatch.agent.chat.decoding import Decoder
from ringmatch.agent.chat.graph import MAX_CALLS, MAX_STEPS, MESSAGES_KEPT, read_call
from ringmatch.agent.chat.local_planner import read_message
from ringmatch.agent.chat.schemas import TOOLS
from tests.models.lvlm_fakes import save_tiny_qwen
from tests.models.lvlm_server import fails, says, scripted_server

TOOLS_CHAT = (
    "{{ tools | length }} tools.{% for message in messages %}{% for part in message.content %}"
    "{{ part.text[:40] if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% for call in message.tool_calls %}{{ call.function.arguments.side_m }}"
    "{% endfor %}{% endfor %}"
)


def calls(*pairs, **fields):
    listed = [
        {
            "id": f"call-{at}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
            **fields,
        }
        for at, (name, a) in enumerate(pairs)
    ]
    return says(None, "tool_calls", tool_calls=listed)


def locating(town):
    return "locate", {"photo": town.photo.name, "aerial": town.aerial, "heading_deg": 0}


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_a_model_calls_tools_in_parallel_and_sees_their_pictures(town, start, monkeypatch):
    first = calls(locating(town), ("zoom", {"candidate": 2}), extra_content={"signature": "s"})
    words = says(f"It is at {town.position}, not 48.858400, 2.294500.")
    with scripted_server(monkeypatch, first, words) as requests:
        chat = start("openai:planner")
        replies = list(chat.ask(town.question))
        list(chat.ask("thanks"))
    assert [tool["function"]["name"] for tool in requests[0]["tools"]] == list(TOOLS)
    _, _, called, located, zoomed, pictures = requests[1]["messages"]
    assert called["tool_calls"][0]["extra_content"] == {"signature": "s"}
    assert town.position in located["content"] and zoomed["tool_call_id"] == "call-1"
    assert sum(part["type"] == "image_url" for part in pictures["content"]) == 3
    assert replies[-1].text == f"It is at {town.position}, not [position withheld]."
    assert "image_url" not in json.dumps(requests[2]) and len(results(requests[2])) == 2


def test_bad_calls_go_back_to_the_model_as_errors(town, start, monkeypatch):
    bad = {
        "one JSON object": ("zoom", '{"candidate": '),
        "no such tool": ("_searched", {}),
        "no such argument": ("zoom", {"level": 3}),
        "less than or equal to 90": ("check_position", {"lat": 122, "lon": 37}),
        "field required": ("inspect", "{}"),
        "not among the files": ("inspect", {"file": __file__}),
    }
    odd = says(
        None, tool_calls=[{}, {"function": {"name": "locate", "arguments": locating(town)[1]}}]
    )
    unnamed = calls(("verify", {"verifier": "openai:unasked"}))
    with scripted_server(monkeypatch, calls(*bad.values()), odd, unnamed, says("")) as requests:
        replies = list(start("openai:planner").ask(town.question))
    for cause, result in zip(bad, results(requests[1]), strict=True):
        assert result.startswith("Error") and cause in result
    assert town.position in results(requests[2])[-1]
    assert "not a verifier on offer" in replies[-1].text


@pytest.mark.parametrize(("at_once", "limit"), [(1, MAX_STEPS), (50, MAX_CALLS)])
def test_a_turn_is_bounded(start, monkeypatch, at_once, limit):
    with scripted_server(monkeypatch, calls(*[("zoom", {})] * at_once)):
        *made, last = start("openai:planner").ask("go")
    assert len(made) == limit and last.kind == "failure" and str(limit) in last.text


def test_a_long_chat_drops_whole_turns(start, monkeypatch):
    def step(request):
        asked = request["messages"][-1]["role"] == "user"
        return calls(*[("zoom", {})] * 8) if asked else says("No.")

    with scripted_server(monkeypatch, step) as requests:
        chat = start("openai:planner")
        for _ in range(8):
            list(chat.ask("go"))
    _, *history = requests[-1]["messages"]
    assert history[0]["role"] == "user" and MESSAGES_KEPT / 2 < len(history) <= MESSAGES_KEPT


def test_a_chat_outlives_a_failing_server_and_one_that_takes_no_pictures(town, start, monkeypatch):
    script = fails(401, "bad key"), calls(locating(town)), fails(400, "no images"), says("Done.")
    with scripted_server(monkeypatch, *script) as requests:
        chat = start("openai:planner")
        [failure] = chat.ask("hello")
        replies = list(chat.ask(town.question))
    assert failure.kind == "failure" and "bad key" in failure.text
    assert replies[-1].text == "Done." and "image_url" not in json.dumps(requests[-1])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>[{"name": "zoom", "arguments": {"candidate": 2}}, {"name": "rings"}]',
        '<think>{"name": "x"}</think><tool_call>\n{"name": "zoom", "arguments": {"candidate": 2}}'
        '\n</tool_call>\n<tool_call>\n{"name": "rings", "arguments": {}}\n</tool_call>',
        '{"name": "zoom", "parameters": {"candidate": 2}}; {"name": "rings", "parameters": {}}',
    ],
)
def test_a_local_models_calls_are_read_whatever_their_tags(text):
    message = read_message(text)
    assert [*map(read_call, message["tool_calls"])] == [("zoom", {"candidate": 2}), ("rings", {})]
    assert not message["content"]


def test_a_local_model_with_tools_in_its_template_is_given_them_and_the_pictures(
    town, start, tmp_path, monkeypatch
):
    name = save_tiny_qwen(tmp_path / "model")
    (tmp_path / "model/chat_template.jinja").write_text(TOOLS_CHAT)
    monkeypatch.setattr("ringmatch.agent.chat.local_planner.MAX_NEW_TOKENS", 2)
    chat, seen = start(name), []
    list(chat.ask(town.question, locating(town)))
    # Its weights are random, so it is run for real and then told what it said.
    planner, script = chat.planner, ['{"name": "zoom", "arguments": {"side_m": 33}}', "Closer."]
    decode, generate = planner.processor.tokenizer.decode, planner.network.generate
    monkeypatch.setattr(planner.network, "generate", lambda **k: seen.append(k) or generate(**k))
    monkeypatch.setattr(planner.processor.tokenizer, "decode", lambda *_, **__: script.pop(0))
    zoomed, words = chat.ask("closer")
    assert "33 m wide" in zoomed.text and words.text == "Closer."
    prompt = decode(seen[1]["input_ids"][0])
    assert prompt.startswith(f"{len(TOOLS)} tools") and "closer33" in prompt
    assert len(seen[1]["image_grid_thw"]) == len(zoomed.pictures)


def test_a_local_text_model_says_what_plain_greedy_decoding_says(start, tmp_path, monkeypatch):
    import torch
    import transformers

    save_tiny_qwen(tmp_path / "donor")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "donor")
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content[-300:] }}{% endfor %}"
    )
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), num_attention_heads=2, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    for part in transformers.LlamaForCausalLM(config), tokenizer:
        part.save_pretrained(tmp_path / "text")
    monkeypatch.setattr("ringmatch.agent.chat.local_planner.MAX_NEW_TOKENS", 12)
    chat = start(f"hf:{tmp_path / 'text'}")
    for request in "zoom in", "show the rings":
        [reply] = chat.ask(request)
        assert "chose no tool" in reply.text
    network, prompt = chat.planner.network.float(), torch.randint(3, 9, (1, 60))
    decoder = Decoder(network, tokenizer.eos_token_id)
    for ids in prompt, prompt, prompt[:, :45], torch.cat([prompt[:, :20], prompt.flip(1)], 1):
        plain = network.generate(ids, max_new_tokens=40, do_sample=False)[
            0, ids.shape[1] :
        ].tolist()
        assert decoder.complete(ids[0].tolist(), 40) == [each for each in plain if each != 2]
