"""Each writer against a slow, obvious version."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from raycl.engine.schedule import draw
from raycl.memory import Memory, Offer, writer
from raycl.memory.base import put

RINGS = ["ring", "mof-ring", "unforgettable-ring"]
HYBRIDS = ["mof-reservoir", "unforgettable-reservoir"]

# For each task, the number of samples of each of its classes.
streams = st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=4)
seeds = st.integers(0, 1000)


def offers(sizes, per_class, seed, shared_classes=False):
    rng, start, first = np.random.default_rng(seed), 0, 0
    for counts in sizes:
        classes = tuple(range(first, first + len(counts)))
        labels = rng.permutation(np.repeat(classes, counts))
        features, logits = (
            rng.random((len(labels), 4), np.float32),
            4 * rng.standard_normal((len(labels), 12), np.float32),
        )
        yield Offer(
            start + rng.permutation(len(labels)),
            labels,
            classes,
            per_class,
            lambda f=features: f,
            lambda z=logits: z,
        )
        start, first = start + len(labels), 0 if shared_classes else first + len(counts)


def slow_score(name, offer, row):
    label = offer.labels[row]
    if name == "ring":
        return row
    if name.startswith("mof"):
        own = offer.features()[row].astype(float)
        mean = np.mean(
            [f.astype(float) for f, y in zip(offer.features(), offer.labels, strict=True) if y == label], 0
        )
        return own @ mean / math.hypot(*own) / math.hypot(*mean)
    odds = [math.exp(z) for z in offer.logits()[row].tolist()]
    return (odds[label] - max(o for c, o in enumerate(odds) if c != label)) / sum(odds)


@pytest.mark.parametrize("name", RINGS + HYBRIDS)
@given(sizes=streams, per_class=st.integers(1, 4), seed=seeds)
def test_per_class_writers(name, sizes, per_class, seed):
    memory, best = Memory(per_class * sum(map(len, sizes))), []
    unclaimed = memory.capacity
    for offer in offers(sizes, per_class, seed):
        memory = writer[name]().write(memory, offer, np.random.default_rng(seed))
        for label in offer.classes:
            rows = sorted(
                np.flatnonzero(offer.labels == label), key=lambda row: -slow_score(name, offer, row)
            )
            best += offer.samples[rows[:per_class]].tolist()
            unclaimed -= per_class
        kept = memory.samples.tolist()
        spare, others = set(kept) - set(best), set(offer.samples) - set(best)
        assert len(set(kept)) == len(kept) <= memory.capacity
        assert set(best) <= set(kept)
        assert spare <= others
        assert len(spare) == (min(unclaimed, len(others)) if name in HYBRIDS else 0)


def test_margins_are_ranked_where_float32_saturates():
    logits = np.float32([[20, 0], [30, 0], [25, 0]])
    offer = Offer(np.arange(3), np.zeros(3, int), (0,), 1, None, lambda: logits)
    assert writer["unforgettable-ring"]().write(
        Memory(1), offer, np.random.default_rng(0)
    ).samples.tolist() == [1]


@given(sizes=streams, capacity=st.integers(1, 40), seed=seeds)
def test_reservoir_is_algorithm_r(sizes, capacity, seed):
    memory, slow, seen = Memory(capacity), [], 0
    for offer in offers(sizes, None, seed):
        memory = writer["reservoir"]().write(memory, offer, np.random.default_rng(seed))
        rng = np.random.default_rng(seed)
        for sample in offer.samples:
            seen += 1
            slot = rng.integers(seen)
            if len(slow) < capacity:
                slow.append(sample)
            elif slot < capacity:
                slow[slot] = sample
        assert memory.samples.tolist() == slow


@given(sizes=streams, capacity=st.integers(1, 30), seed=seeds, shared_classes=st.booleans())
def test_class_balanced_shares(sizes, capacity, seed, shared_classes):
    memory, label_of = Memory(capacity), {}
    for offer in offers(sizes, None, seed, shared_classes):
        memory = writer["class-balanced"]().write(memory, offer, np.random.default_rng([seed, len(label_of)]))
        label_of |= dict(zip(offer.samples, offer.labels, strict=True))
        seen, kept = Counter(label_of.values()), Counter(label_of[sample] for sample in memory.samples)
        assert len(set(memory.samples)) == min(capacity, len(label_of))
        assert all(kept[label] >= min(count, max(kept.values()) - 1) for label, count in seen.items())


@pytest.mark.parametrize(
    ("name", "shared_classes"), [("reservoir", False), ("class-balanced", False), ("class-balanced", True)]
)
def test_every_sample_is_as_likely_to_be_kept(name, shared_classes):
    counts, stream = np.zeros(30), list(offers([[5, 5]] * 3, None, 0, shared_classes))
    for seed in range(2000):
        memory, rng = Memory(7), np.random.default_rng(seed)
        for offer in stream:
            memory = writer[name]().write(memory, offer, rng)
        counts[memory.samples] += 1
    assert chisquare(counts).pvalue > 0.01


def test_spare_slots_are_a_uniform_sample():
    [offer], counts = offers([[10, 10]], 1, 0), np.zeros(20)
    for seed in range(2000):
        counts[writer["mof-reservoir"]().write(Memory(8), offer, np.random.default_rng(seed)).samples] += 1
    assert (counts == 2000).sum() == 2
    assert chisquare(counts[counts < 2000]).pvalue > 0.01


def test_replay_draws_are_uniform_and_without_replacement():
    slots = draw(6, 3, 12_000, np.random.default_rng(0))
    orders = Counter(map(tuple, slots.tolist()))
    assert all(len(set(order)) == 3 for order in orders)
    assert len(orders) == 6 * 5 * 4
    assert chisquare(list(orders.values())).pvalue > 0.01


@pytest.mark.parametrize("capacity", [1, 7, 30, 500])
def test_class_balanced_keeps_the_same_rows_step_by_step_as_task_by_task(capacity):
    balanced, by_task, by_step = writer["class-balanced"](), Memory(capacity), Memory(capacity)
    for task in range(4):
        samples, labels = 50 * task + np.arange(50), task + np.random.default_rng(task).integers(3, size=50)
        offer = Offer(samples, labels, (), None, None, None)
        by_task = balanced.write(by_task, offer, np.random.default_rng(9 + task))
        slots, after = balanced.place(by_step, labels, np.random.default_rng(9 + task))
        by_step = after.replace(samples=put(by_step.samples, samples, slots))
        assert sorted(by_step.samples) == sorted(by_task.samples)
