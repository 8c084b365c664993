import pytest
from typer.testing import CliRunner

from ringmatch.app.cli import build_app
from tests.agent.chat.conftest import town  # noqa: F401
from tests.models.lvlm_server import says, scripted_server


@pytest.fixture
def ringmatch(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGMATCH_DATA", str(tmp_path))
    return lambda *words, text="": CliRunner().invoke(build_app(), words, text)


def test_a_piped_question_prints_what_locate_gives_and_can_be_resumed(town, ringmatch):  # noqa: F811
    asked = ringmatch("chat", "--verifier", "none", text=f"{town.question}\n")
    assert asked.exit_code == 0 and town.position in asked.stdout
    assert "Zoomed to 50 m" in asked.stderr
    [listed] = ringmatch("chat", "--list").stdout.splitlines()
    chat_id = listed.split()[0]
    resumed = ringmatch("chat", "--resume", chat_id, text="why not the second?\nquit\nzoom\n")
    assert f"Candidate 1: {town.position}" in resumed.stdout and "wide" not in resumed.stdout
    assert ringmatch("chat", "--delete", chat_id).exit_code == 0
    assert ringmatch("chat", "--list").stdout == ""


def test_bad_input_is_one_line_and_status_2_and_the_chat_goes_on(ringmatch):
    result = ringmatch("chat", text="Where was absent.jpg taken in none.tif?\nhelp\n")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 2 and "absent.jpg: no such file" in line
    assert "You can ask" in result.stdout


def test_a_models_reply_cannot_drive_the_terminal(ringmatch, monkeypatch):
    with scripted_server(monkeypatch, says("\x1b]0;title\x07Hello")):
        result = ringmatch("chat", "--model", "openai:planner", text="hi\n")
    assert "Hello" in result.stdout and "\x1b" not in result.stdout
