"""Find where a street photo was taken in an aerial image or map."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ringmatch.errors import InputError

if TYPE_CHECKING:
    from ringmatch.agent.localizer import Localizer, locate
    from ringmatch.data.records import Fix

__all__ = ["Fix", "InputError", "Localizer", "locate"]
_HOMES = {"Fix": "data.records", "Localizer": "agent.localizer", "locate": "agent.localizer"}


def __getattr__(name: str) -> Any:
    """Import on first use, since torch takes seconds."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
