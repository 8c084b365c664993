from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real cases and samples, which may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "cases").is_dir():
        pytest.skip("the real cases and samples are not beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINGMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
