from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable


def groups[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Items with equal keys, together, in the order first seen."""
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())
