"""Errors that are the user's to fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause; the command line prints it and exits with status 2."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt word: the nearest choice, or else all of them."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.5):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}."
