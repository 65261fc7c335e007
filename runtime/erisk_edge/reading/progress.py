"""Progress bar."""

from collections.abc import Iterable, Iterator
from time import monotonic

DELAY_SECONDS = 2.0


def show_progress[Item](items: Iterable[Item], description: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a progress bar on stderr after DELAY_SECONDS. A shorter run does not import tqdm."""
    remaining, deadline = iter(items), monotonic() + DELAY_SECONDS
    for completed_count, item in enumerate(remaining, 1):
        yield item
        if monotonic() > deadline:
            from tqdm import tqdm

            yield from tqdm(
                remaining, description, total, leave=False, mininterval=1, unit=f" {unit}s", initial=completed_count
            )
            return
