"""Progress bars for long work, on standard error."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def track[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Show a bar in a terminal once the work has taken a second."""
    return tqdm(items, description, total, leave=False, file=sys.stderr, disable=None, delay=1)
