"""Errors that are the user's to fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause; the command line prints it and exits with status 2."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt word: a choice that is close to it, or else all of them."""
    names, word = sorted(choices), word.lower()
    shuffled = [name for name in names if sorted(name) == sorted(word)]
    completed = [name for name in names if len(word) > 3 and name.startswith(word)]
    if close := shuffled or difflib.get_close_matches(word, names, cutoff=0.75) or completed:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}."
