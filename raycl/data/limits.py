"""How large a data set may be."""

# Of a data set's arrays. Reading one takes about twice its size in memory.
MAX_BYTES = 4 * 2**30
# Past this, a path's image files are not held in memory until a run needs their pixels. Features never do.
HELD_BYTES = 2**29


def past_the_limit(what: str, size: int) -> str:
    return f"{what} would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BYTES // 2**30} GiB"


def images_a_pass(size: int, device: str) -> int:
    """Through a backbone. On a CPU, activations should stay in the cache."""
    return max(1, {"cpu": 4, "cuda": 100}[device] * 224**2 // size**2)
