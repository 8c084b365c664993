import json

import pytest
from typer.testing import CliRunner

from ringmatch.app.cli import build_app


@pytest.fixture(scope="session")
def run():
    """Run a command and give its output, parsed if it is JSON."""

    def invoke(*words):
        result = CliRunner().invoke(build_app(), [*map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in words else result.stdout

    return invoke


@pytest.fixture(scope="session")
def town(run, tmp_path_factory):
    """The manifest of four photos in a small town. The last one is cut short."""
    folder = tmp_path_factory.mktemp("town")
    run("build", "town", "--out", folder, "--cases", 4, "--side", 100, "--seed", 7)
    [photo] = folder.glob("*/0003.jpg")
    photo.write_bytes(photo.read_bytes()[:5000])
    return folder / "manifest.csv"
