"""The writers of Prioritized Experience Replay. Scores are ranked in float64: float32 softmax saturates."""

import numpy as np

from raycl.memory.base import Offer, writer
from raycl.memory.ring import Ring


@writer("mof-ring")
class MeanOfFeatures(Ring):
    """For each class, the n samples most like its mean feature, by cosine similarity."""

    def priority(self, offer: Offer) -> np.ndarray:
        features = offer.features().astype(np.float64)
        similarity = np.zeros(len(features))
        for label in np.unique(offer.labels):
            members = features[offer.labels == label]
            mean = members.mean(0)
            norms = np.linalg.norm(members, axis=1) * np.linalg.norm(mean)
            similarity[offer.labels == label] = members @ mean / np.maximum(norms, 1e-30)
        return similarity


@writer("mof-reservoir")
class MeanOfFeaturesHybrid(MeanOfFeatures):
    """`mof-ring`, with its unclaimed slots holding a uniform sample of the latest task."""

    fills_spare_slots = True


@writer("unforgettable-ring")
class Unforgettable(Ring):
    """For each class, the n largest margins: the true class's probability minus the largest other one."""

    def priority(self, offer: Offer) -> np.ndarray:
        logits = offer.logits().astype(np.float64)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        probability = odds / odds.sum(1, keepdims=True)
        true = np.arange(logits.shape[1]) == offer.labels[:, None]
        return probability[true] - np.where(true, 0, probability).max(1)


@writer("unforgettable-reservoir")
class UnforgettableHybrid(Unforgettable):
    """`unforgettable-ring`, with its unclaimed slots holding a uniform sample of the latest task."""

    fills_spare_slots = True
