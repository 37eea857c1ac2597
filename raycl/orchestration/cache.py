"""The named actor that hands data and features to trials, so that workers need no shared disk or internet."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raycl import __version__
from raycl.data import Arrays, Source
from raycl.data.features import Shards
from raycl.errors import InputError
from raycl.files import home
from raycl.hashing import digest
from raycl.orchestration.extraction import on_cluster
from raycl.orchestration.pickling import wrapped_backbone

NAMESPACE = "raycl"
ATTEMPTS = 5


class Cache:
    """Holds one copy of each source in the object store. All it knows is on disk, so it can be restarted."""

    def __init__(self, folder: str) -> None:
        os.environ["RAYCL_HOME"] = folder
        self._held: dict[Source, ray.ObjectRef] = {}
        self._filling: dict[Shards, Future[None]] = {}
        self._threads = ThreadPoolExecutor()

    def reference(self, source: Source) -> list[ray.ObjectRef]:
        """In a list, or Ray would fetch the arrays and send a copy."""
        if source not in self._held:
            self._held[source] = ray.put(source.load())
        return [self._held[source]]

    def fill(self, shards: Shards, backbone: bytes, gpu: bool) -> bool:
        """Start extracting, unless that is under way, and say whether it has ended. Other calls go on."""
        if shards not in self._filling:
            extract = partial(on_cluster, backbone=backbone, features=shards.features, gpu=gpu)
            self._filling[shards] = self._threads.submit(shards.fill, extract)
        if not wait([self._filling[shards]], timeout=0.5).done:
            return False
        self._filling.pop(shards).result()
        return True


@dataclass(frozen=True)
class CacheAddress:
    """Finds the cache of the node and folder that hold the data, and starts it if it is not running."""

    node: str
    folder: str

    @classmethod
    def here(cls) -> "CacheAddress":
        return cls(ray.get_runtime_context().get_node_id(), str(home()))

    def actor(self) -> Any:
        """One that this call starts lives as long as the handle."""
        # It takes no CPU, or it could wait for ever behind the trials that wait for it.
        return (
            ray.remote(Cache)
            .options(
                name=f"cache-{digest([self.node, self.folder, __version__])}",
                namespace=NAMESPACE,
                get_if_exists=True,
                num_cpus=0,
                max_restarts=-1,
                max_task_retries=-1,
                scheduling_strategy=NodeAffinitySchedulingStrategy(self.node, soft=False),
            )
            .remote(self.folder)
        )

    def arrays(self, source: Source) -> Arrays:
        """Read-only views of this node's one copy."""
        return self._asking(lambda actor: ray.get(ray.get(actor.reference.remote(source))[0]))

    def extract(self, shards: Shards, gpu: bool, tick: Callable[[], None]) -> None:
        """Wait until the features are on disk. This comes before any trial, since it needs their CPUs."""
        backbone = wrapped_backbone(shards.features)

        def wait_for(actor: Any) -> None:
            while not ray.get(actor.fill.remote(shards, backbone, gpu)):
                tick()

        self._asking(wait_for)

    def _asking[T](self, ask: Callable[[Any], T], attempts: int = ATTEMPTS) -> T:
        """What a dead cache had put is lost, and a cache dies with the sweep that started it: ask again."""
        try:
            return ask(self.actor())
        except (ObjectLostError, RayActorError):
            if attempts == 1:
                raise
        except RayTaskError as error:
            raise error.cause if isinstance(error.cause, InputError) else error from None
        return self._asking(ask, attempts - 1)
