"""Generated towns, seen from above, on a map and from the street."""

from ringmatch.data.town.town import Town

__all__ = ["Town"]
