"""Which of a data set's named parts is for training, and which for testing. Every format asks here."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from raycl.errors import InputError

# The words that give a name its role.
ROLES = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "validation": ("val", "valid", "validation", "dev"),
    "evaluation": ("eval", "evaluation", "holdout", "heldout"),
    "extra": ("extra", "unlabeled", "unlabelled", "unsupervised", "pred", "predict", "prediction"),
}
FOR_TESTING = ("test", "validation", "evaluation")  # the first that is there, with labels, is taken
_ROLE_OF = {word: role for role, words in ROLES.items() for word in words}
_FILLERS = ("set", "data", "images", "split")
_JOINED = re.compile(f"(?<![a-z])({'|'.join(_ROLE_OF)})({'|'.join(_FILLERS)}|val)(?![a-z])")


class Splits(NamedTuple):
    train: str
    test: str | None
    others: tuple[str, ...]

    @property
    def used(self) -> list[str]:
        return [self.train] if self.test is None else [self.train, self.test]

    @property
    def stand_in(self) -> str:
        """The test split's name, if it is not simply the training split's counterpart: val, or test_ood."""
        if self.test is None:
            return ""
        own = _meaning(self.test) - _meaning(self.train) - {"test", *_FILLERS}
        return self.test if any(word.isalpha() for word in own) else ""


def words(name: str) -> list[str]:
    """`seg_train`, `SegTrain` and `trainset` have two each."""
    spaced = _JOINED.sub(r"\1 \2", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return re.findall(r"[^\W\d_]+|\d+", spaced)


def role(name: str) -> str | None:
    """By the first telling word of a name. In a path, the last name that has one decides."""
    found = [_ROLE_OF[w] for part in reversed(name.split("/")) for w in words(part) if w in _ROLE_OF]
    return min(found, key=lambda role: role == "extra", default=None)


def is_plain_train(name: str) -> bool:
    return name.lower() in ROLES["train"]


def has_pair(names: Collection[str]) -> bool:
    """Whether two differ only in being for training and for testing. bullet_train and test_tube do not."""
    rests = {_meaning(name) - {"train"} for name in names if role(name) == "train"}
    return any(_meaning(name) - {role(name)} in rests for name in names if role(name) in FOR_TESTING)


def choose(names: Collection[str], labelled: Callable[[str], bool], kind: str) -> Splits:
    """`labelled` is asked only about the names that matter. `kind` says what they are names of."""

    def best(wanted: str) -> str | None:
        left = {name: _meaning(name) for name in names if role(name) == wanted}
        while left:
            plainest = [name for name in left if not any(other < left[name] for other in left.values())]
            found = list(filter(labelled, plainest))
            if len(found) > 1:
                raise InputError(f"both {found[0]} and {found[1]} could be its {wanted} split. Keep one")
            if found:
                return found[0]
            left = {name: meaning for name, meaning in left.items() if name not in plainest}
        return None

    train = best("train")
    if train is None:
        raise InputError(
            f"none of its {kind} ({listed(list(names))}) is named as training data and has labels"
        )
    test = next(filter(None, map(best, FOR_TESTING)), None)
    if test is None and (unknown := [name for name in names if not role(name) and labelled(name)]):
        raise InputError(
            f"it has {train} and no test split, and {listed(unknown)} may be one. "
            "Name the test split test, and any other extra"
        )
    return Splits(train, test, tuple(name for name in names if name not in (train, test)))


def listed(names: Sequence[object], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, names[:most])) + more


def _meaning(name: str) -> frozenset[str]:
    return frozenset(_ROLE_OF.get(word, word) for word in words(name))
