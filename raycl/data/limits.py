"""How large a data set may be."""

# Of a data set's arrays. Reading one takes about twice its size in memory.
MAX_BYTES = 4 * 2**30


def past_the_limit(what: str, size: int) -> str:
    return f"{what} would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BYTES // 2**30} GiB"
