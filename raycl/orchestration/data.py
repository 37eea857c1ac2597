"""Getting the data of some runs onto the driver's disk, before any of them starts."""

import functools
import logging
from collections.abc import Callable, Iterable

from raycl.data import Source, catalog
from raycl.data.features import Shards
from raycl.report import progress


def checked(sources: Iterable[Source], show: bool) -> list[Shards]:
    """Download or refuse, while no Ray has started. Returns the features that are still to be extracted.

    With `show`, say how the user's own data was read.
    """
    distinct = dict.fromkeys(sources)
    for part in dict.fromkeys(part for source in distinct if not source.features for part in source.parts):
        catalog.load(part)
    for part in dict.fromkeys(part for source in distinct for part in source.parts):
        catalog.labels(part)
        if show and part.origin:
            _say_once(f"{part.origin}: {part.summary}")
    wanted = dict.fromkeys(shards for source in distinct for shards in source.shards)
    lacking = [shards for shards in wanted if shards.missing()]
    for features in {shards.features for shards in lacking}:
        weights = features.read_weights()
        if features.backbone and (features.file or features.size != features.own_size):
            features.backbone.extractor(features, weights, "cpu")  # they may not fit the network
    return lacking


@functools.cache
def _say_once(text: str) -> None:
    """A search asks for the same data in every round."""
    logging.getLogger("raycl").warning("%s", text)


def extract(lacking: list[Shards], backend: Callable[[Shards, Callable[[], None]], None], show: bool) -> None:
    for shards in lacking:
        missing = set(shards.missing())
        title = f"features of {shards.images:,} images"
        with progress.meter(title, "shards", {str(number): 1.0 for number in missing}, show) as meter:

            def tick(shards: Shards = shards, missing: set[int] = missing) -> None:
                for number in missing.intersection(shards.written()):
                    missing.remove(number)
                    meter.finish(str(number))

            backend(shards, tick)
