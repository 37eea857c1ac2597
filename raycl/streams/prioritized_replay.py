"""The streams of Prioritized Experience Replay: one pass, plain SGD, batches of 10 new and 10 old rows."""

from raycl.component import Settings, setting
from raycl.data import Source
from raycl.streams.base import Stream, Task, split_classes, stream
from raycl.streams.general import SIGMOID_METHODS, permuted_tasks

# The paper varies the memory, and chooses rates and strengths on the tuning tasks.
VARIED = frozenset({"writer", "buffer_size", "per_class", "lr", "strength", "phase"})
MEMORY: Settings = {"writer": "ring", "per_class": 1}
RESNET: Settings = {"network": "resnet18", "lr": 0.03, **MEMORY, "speed": 5, "fisher_every": 50}


@stream("permuted-mnist")
class PermutedMNIST(Stream):
    """20 tasks, each with its own permutation and its own 1,000 training images; one head."""

    tuning_tasks = 3
    defaults = {"hidden": "256x256", "init": "truncated-normal", "lr": 0.1, **MEMORY}
    method_defaults = {"finetune": {"lr": 0.03}, "agem": {"lr": 0.03, "replay_batch": 256}, **SIGMOID_METHODS}
    paper_varies = VARIED

    train_rows: int | None = setting(default=1000, help="random training rows a task", ge=1)

    def layout(self, source: Source, seed: int) -> list[Task]:
        return permuted_tasks(source, seed, self.tuning_tasks + 20)


@stream("split-cifar100")
class SplitCIFAR100(Stream):
    """17 tasks of 5 classes, shuffled by the seed, with a head each. Classes 0 to 14 are for tuning."""

    heads = True
    centered = True
    tuning_tasks = 3
    defaults = RESNET
    method_defaults = {"er": {"lr": 0.1}}
    paper_varies = VARIED

    dataset: str = setting(default="cifar100", help="a data set's name or path")

    def layout(self, source: Source, seed: int) -> list[Task]:
        tuning = min(5 * self.tuning_tasks, source.classes)
        return split_classes(range(tuning), 5) + split_classes(range(tuning, source.classes), 5, seed)


@stream("svhn-cifar10")
class SVHNCIFAR10(Stream):
    """SVHN, then CIFAR-10, with a head each."""

    heads = True
    centered = True
    defaults = RESNET
    method_defaults = {"er": {"lr": 0.1}}
    paper_varies = VARIED

    dataset: str = setting(default="svhn+cifar10", help="A+B: one data set for each task")

    def layout(self, source: Source, seed: int) -> list[Task]:
        return [Task(tuple(classes)) for classes in source.part_classes]
