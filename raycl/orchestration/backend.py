"""What runs a runner's work, and the way to do so without Ray."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from raycl.data.features import ImageShard, Shard, Shards
from raycl.errors import InputError
from raycl.grouping import groups
from raycl.notices import DeviceLostError, Notices
from raycl.orchestration.child import run_in_child
from raycl.record import Row
from raycl.spec import RunSpec
from raycl.sweep.packs import Pack

Advance = Callable[[Mapping[str, float]], None]


class Backend(Protocol):
    def extract(self, shards: Shards, tick: Callable[[], None]) -> None: ...
    def run(self, specs: Sequence[RunSpec], finished: Callable[[Row], None], advance: Advance) -> None: ...


class InProcess:
    """Runs packs here, without Ray: for a debugger, or a machine that lacks Ray."""

    _gpu_is_lost = False  # to this process, for as long as it lives

    def __init__(self, device: str) -> None:
        self.device = "cuda" if local_gpus(device) else "cpu"
        self._notify = Notices()

    def extract(self, shards: Shards, tick: Callable[[], None]) -> None:
        from raycl.engine import machine

        def here(weights: bytes | None, images: Iterable[ImageShard]) -> Iterator[Shard]:
            assert shards.features.backbone
            extractor = shards.features.backbone.extractor(shards.features, weights, self.device)
            for number, some in images:
                yield number, extractor(some)
                tick()

        with machine.configured():
            shards.fill(here)

    def run(self, specs: Sequence[RunSpec], finished: Callable[[Row], None], advance: Advance) -> None:
        """What is left of a pack that loses the GPU goes on the plain way, in a new process."""
        arrived: set[str] = set()

        def noted(row: Row) -> None:
            arrived.add(row["run_id"])
            finished(row)

        for pack in groups(specs, lambda spec: spec.cell.source):
            batched = self.device == "cuda"
            while pack := [spec for spec in pack if spec.id not in arrived]:
                try:
                    self._run(pack, batched, noted, advance)
                except DeviceLostError:
                    InProcess._gpu_is_lost, batched = True, False

    def _run(self, pack: Pack, batched: bool, finished: Callable[[Row], None], advance: Advance) -> None:
        from raycl.engine import run_pack

        if self.device == "cuda" and InProcess._gpu_is_lost:
            run_in_child(pack, batched, finished=finished, progress=advance, notify=self._notify)
            return
        arrays = pack[0].cell.source.load()
        for row in run_pack(
            pack, arrays, device=self.device, batched=batched, progress=advance, notify=self._notify
        ):
            finished(row)


def local_gpus(device: str) -> int:
    """How many of this machine's GPUs a `--device` uses."""
    if device == "cpu":
        return 0
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "cuda" and not count:
        raise InputError("--device: cuda was asked for, but torch finds no GPU on this machine")
    return count
