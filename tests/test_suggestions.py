import pytest

from raycl.errors import suggest

KEYS = ["weights", "lr", "epochs", "buffer_size", "test_rows", "ewc", "mer"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("wieghts", "weights"),
        ("LRR", "lr"),
        ("ecw", "ewc"),
        ("num_epochs", "epochs"),
        ("buffer", "buffer_size"),
    ],
)
def test_a_slip_gets_the_word_that_was_meant(typed, meant):
    assert suggest(typed, KEYS) == f"Did you mean {meant!r}?"


@pytest.mark.parametrize("typed", ["weight_decay", "weight_init", "test_size", "mir", "eps", "b"])
def test_another_word_gets_all_the_choices(typed):
    assert suggest(typed, KEYS) == f"Choose from: {', '.join(sorted(KEYS))}."
