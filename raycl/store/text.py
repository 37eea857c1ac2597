"""Text from anywhere, made fit to store and to show."""

LIMIT = 20_000  # characters
LINE_LIMIT = 2_000


def valid(text: str) -> str:
    """Lone surrogates, which stand for bytes that were not UTF-8, become escapes. Arrow refuses them."""
    return text.encode(errors="backslashreplace").decode()


def readable(text: str) -> str:
    """Valid and short. Long lines are cut first, so that a traceback keeps the start of its message."""
    text = valid(text)
    if len(text) > LIMIT:
        text = _cut("\n".join(_cut(line, LINE_LIMIT) for line in text.split("\n")), LIMIT)
    return text


def _cut(text: str, limit: int) -> str:
    gap = " [...] "
    half = (limit - len(gap)) // 2
    return text if len(text) <= limit else f"{text[:half]}{gap}{text[-half:]}"
