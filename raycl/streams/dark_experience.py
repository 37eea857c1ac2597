"""The streams of Dark Experience Replay (Buzzega et al., 2020): one head, and plain SGD.

Each has the published best settings of each method, as Mammoth lists them at its tags `neurips2020` and, for
CIFAR-100, `tpami2023`. Where the older code adds w‖θ‖² to a loss, `weight_decay` is 2w.
"""

from collections.abc import Mapping
from typing import ClassVar

from raycl.component import Settings, setting
from raycl.data import Source
from raycl.streams.base import Stream, Task, split_classes, stream
from raycl.streams.general import SIGMOID_METHODS, Permuted, Rotated

PROTOCOL: Settings = {"writer": "reservoir", "write_after": "step", "buffer_size": 500}
MLP: Settings = {**PROTOCOL, "hidden": "100x100", "init": "glorot"}
DOMAINS: Settings = {**MLP, "lr": 0.2, "batch_size": 128, "replay_batch": 128}
RESNET: Settings = {**PROTOCOL, "network": "resnet18", "width": 64, "conventions": "pytorch"}
CIFAR: Settings = {**RESNET, "epochs": 50, "batch_size": 32, "replay_batch": 32, "augment": "crop-flip"}


class DarkExperience(Stream):
    paper_varies = frozenset({"buffer_size", "per_class"})
    method_defaults = {"agem": {"writer": "task-balanced"}, **SIGMOID_METHODS}
    # A method's best settings at each published size of the memory. With one entry, they hold at every size.
    best: ClassVar[Mapping[str, Mapping[int, Settings]]] = {}

    @classmethod
    def defaults_for(cls, method: str, slots: int | None) -> Settings:
        """Another size takes the nearest one's, and of two as near, the smaller's."""
        sizes, wanted = cls.best.get(method, {0: {}}), slots or int(cls.defaults["buffer_size"] or 0)
        nearest = min(sizes, key=lambda size: (abs(size - wanted), size))
        return {**DarkExperience.method_defaults.get(method, {}), **sizes[nearest]}


@stream("der-split-mnist")
class SplitMNIST(DarkExperience):
    """5 tasks of two digits, in order."""

    defaults = {**MLP, "lr": 0.03}
    best = {
        "oewc": {0: {"strength": 90}},
        "si": {0: {"lr": 0.1, "strength": 1, "xi": 0.9}},
        "lwf": {0: {"alpha": 1, "weight_decay": 1e-3}},
        "pnn": {0: {"lr": 0.1}},
        "er": {200: {"lr": 0.01}, 500: {"lr": 0.1}},
        "gem": {200: {"lr": 0.01, "margin": 1}, 500: {"margin": 0.5}, 5120: {"lr": 0.1, "margin": 1}},
        "agem": {200: {"lr": 0.1, "replay_batch": 128}},
        "icarl": {200: {"lr": 0.1}},
        "der": {
            200: {"alpha": 0.2},
            500: {"alpha": 1, "replay_batch": 128},
            5120: {"lr": 0.1, "alpha": 0.5, "replay_batch": 128},
        },
        "derpp": {
            200: {"alpha": 0.2, "beta": 1, "replay_batch": 128},
            500: {"alpha": 1, "beta": 0.5},
            5120: {"lr": 0.1, "alpha": 0.2, "beta": 0.5, "replay_batch": 64},
        },
    }

    def layout(self, source: Source, seed: int) -> list[Task]:
        return split_classes(range(source.classes), 2)


@stream("der-permuted-mnist")
class PermutedMNIST(DarkExperience, Permuted):
    """20 tasks of all the training images, each with its own permutation."""

    defaults = DOMAINS
    best = {
        "oewc": {0: {"lr": 0.1, "strength": 0.7}},
        "si": {0: {"lr": 0.1, "strength": 0.5, "xi": 1}},
        "gem": {200: {"lr": 0.1, "margin": 0.5}},
        "agem": {200: {"lr": 0.1}},
        "der": {500: {"alpha": 1}, 5120: {"alpha": 0.5}},
        "derpp": {
            200: {"lr": 0.1, "alpha": 1, "beta": 1},
            500: {"alpha": 1, "beta": 0.5},
            5120: {"alpha": 0.5, "beta": 1},
        },
    }

    tasks: int | None = setting(default=20, help="how many tasks", ge=1, le=1000)


@stream("der-rotated-mnist")
class RotatedMNIST(DarkExperience, Rotated):
    """20 tasks of all the training images, each turned by its own angle."""

    defaults = DOMAINS
    best = {
        "oewc": {0: {"lr": 0.1, "strength": 0.7}},
        "si": {0: {"lr": 0.1, "strength": 1, "xi": 1}},
        "gem": {200: {"lr": 0.01, "margin": 0.5}},
        "agem": {200: {"lr": 0.1}, 500: {"lr": 0.3}},
        "der": {200: {"alpha": 1}, 500: {"alpha": 0.5}},
        "derpp": {
            200: {"lr": 0.1, "alpha": 1, "beta": 0.5},
            500: {"alpha": 0.5, "beta": 1},
            5120: {"alpha": 0.5, "beta": 0.5},
        },
    }

    tasks: int | None = setting(default=20, help="how many tasks", ge=1, le=1000)


@stream("der-split-cifar10")
class SplitCIFAR10(DarkExperience):
    """5 tasks of two classes, in order, for 50 epochs each on the usual ResNet18, with crops and flips."""

    defaults = {**CIFAR, "normalize": True, "lr": 0.1}
    best = {
        "oewc": {0: {"lr": 0.03, "strength": 10}},
        "si": {0: {"lr": 0.03, "strength": 0.5, "xi": 1}},
        "lwf": {0: {"lr": 0.01, "alpha": 3, "weight_decay": 1e-3}},
        "pnn": {0: {"lr": 0.03}},
        "gem": {200: {"lr": 0.03, "margin": 0.5}},
        "agem": {200: {"lr": 0.03}},
        "icarl": {500: {"weight_decay": 2e-5}, 5120: {"lr": 0.03, "weight_decay": 2e-5}},
        "der": {200: {"lr": 0.03, "alpha": 0.3}},
        "derpp": {
            200: {"lr": 0.03, "alpha": 0.1, "beta": 0.5},
            500: {"lr": 0.03, "alpha": 0.2, "beta": 0.5},
            5120: {"lr": 0.03, "alpha": 0.1, "beta": 1},
        },
    }

    dataset: str = setting(default="cifar10", help="a data set's name or path")

    def layout(self, source: Source, seed: int) -> list[Task]:
        return split_classes(range(source.classes), 2)


@stream("der-split-cifar100")
class SplitCIFAR100(DarkExperience):
    """10 tasks of ten classes, trained as `der-split-cifar10`, but with a rate that falls twice a task."""

    defaults = {**CIFAR, "normalize": True, "lr": 0.03, "schedule": "steps", "milestones": "35x45"}
    best = {
        "er": {500: {"lr": 0.1}},
        "icarl": {500: {"lr": 0.3, "weight_decay": 1e-5}},
        "der": {500: {"alpha": 0.3}},
        "derpp": {500: {"alpha": 0.1, "beta": 0.5}},
        "gdumb": {500: {"schedule": "cosine", "lr": 0.05, "momentum": 0.9, "memory_epochs": 250}},
    }

    dataset: str = setting(default="cifar100", help="a data set's name or path")

    def layout(self, source: Source, seed: int) -> list[Task]:
        return split_classes(range(source.classes), 10)
