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
