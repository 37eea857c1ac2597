"""The streams of Combined Replay: class-incremental, one head, Adam, a reservoir written after each task."""

from raycl.component import Settings, setting
from raycl.data import Source
from raycl.streams.base import Stream, Task, split_classes, stream

VARIED = frozenset({"buffer_size", "per_class", "noise", "reinjections"})
PROTOCOL: Settings = {
    "optimizer": "adam",
    "activation": "mish",
    "init": "glorot",
    "writer": "reservoir",
    "per_class": 1,
    "reinjections": 4,
}
# The classifiers' epochs and rate. The auto-hetero networks take far longer to learn features.
ON_FEATURES: Settings = {**PROTOCOL, "features": "resnet50", "hidden": "1000x1000", "epochs": 2, "lr": 1e-3}
AUTO_HETERO = {name: {"epochs": 30, "lr": 1e-4} for name in ("combined-replay", "ahb", "ahbn")}


@stream("split-mnist")
class SplitMNIST(Stream):
    """10 tasks of one digit each, in order."""

    defaults = {**PROTOCOL, "hidden": "200x200", "epochs": 5, "lr": 1e-4}
    paper_varies = VARIED

    def layout(self, source: Source, seed: int) -> list[Task]:
        return split_classes(range(source.classes), 1)


@stream("cifar10-features")
class CIFAR10Features(Stream):
    """ResNet50 features of CIFAR-10: 10 tasks of one class each, in order."""

    defaults = ON_FEATURES
    method_defaults = AUTO_HETERO
    paper_varies = VARIED

    dataset: str = setting(default="cifar10", help="a data set's name or path")

    def layout(self, source: Source, seed: int) -> list[Task]:
        return split_classes(range(source.classes), 1)


@stream("cifar100-features")
class CIFAR100Features(Stream):
    """ResNet50 features of CIFAR-100: 20 tasks of 5 classes, shuffled by the seed."""

    defaults = ON_FEATURES
    method_defaults = AUTO_HETERO
    paper_varies = VARIED

    dataset: str = setting(default="cifar100", help="a data set's name or path")

    def layout(self, source: Source, seed: int) -> list[Task]:
        return split_classes(range(source.classes), 5, seed)
