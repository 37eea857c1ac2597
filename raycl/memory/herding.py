import numpy as np

from raycl.memory.base import Memory, Offer, Writer, writer

TIE = 1e-12  # two rows are equally far from their mean, and rounding must not choose between them


@writer("herding")
class Herding(Writer):
    """iCaRL's exemplars (Rebuffi et al., 2017): for each class, rows whose mean feature is nearest its own.

    Features have unit length. Pick k minimises ‖μ − (f + Σ earlier picks) / k‖. As more classes share the
    slots, each keeps its first picks. A class that returns in a later task counts as another.
    """

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        features = offer.features().astype(np.float64)
        features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
        earlier = memory.notes.get("ranks", np.empty(0, np.int64))
        classes = [np.flatnonzero(offer.labels == label) for label in np.unique(offer.labels)]
        share = max(1, memory.capacity // (int(np.sum(earlier == 0)) + len(classes)))
        picks = [rows[_herded(features[rows], share)] for rows in classes]
        samples = np.concatenate([memory.samples, *(offer.samples[rows] for rows in picks)])
        ranks = np.concatenate([earlier, *(np.arange(len(rows)) for rows in picks)])
        kept = np.flatnonzero(ranks < share)[: memory.capacity]
        return memory.replace(samples=samples[kept], notes={"ranks": ranks[kept]})


def _herded(features: np.ndarray, count: int) -> list[int]:
    # ‖gap − f‖² is ‖f‖² − 2 f·gap, but for a constant; gap is kμ minus the earlier picks.
    mean, squares = features.mean(0), np.square(features).sum(1)
    gap, picks = mean.copy(), []
    for _ in range(min(count, len(features))):
        costs = squares - 2 * (features @ gap)
        picks.append(pick := int((costs <= costs.min() + TIE).argmax()))
        gap += mean - features[pick]
        squares[pick] = np.inf
    return picks
