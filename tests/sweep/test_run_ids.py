"""A run's id is a function of what can change its result, and of nothing else."""

import dataclasses
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from helpers import specs
from hypothesis import given, settings
from hypothesis import strategies as st

import raycl
from raycl.spec import RunSpec
from raycl.sweep import Plan, Selection, load
from raycl.sweep.document import Value
from raycl.sweep.resolve import Resolver
from raycl.sweep.settings import REGISTRIES

BUILT_IN = {kind: [n for n, cls in names.items() if cls.is_built_in()] for kind, names in REGISTRIES.items()}
# Settings that go with any method, on streams that need no data to plan.
blocks = st.fixed_dictionaries(
    {
        "stream": st.sampled_from(["split", "permuted", "permuted-mnist", "split-mnist", "cifar10-features"]),
        "method": st.sampled_from(
            [name for name in BUILT_IN["method"] if name not in ("icarl", "scr", "fecam")]
        ),
    },
    optional={
        "writer": st.sampled_from(BUILT_IN["writer"]),
        "optimizer": st.sampled_from(BUILT_IN["optimizer"]),
        "per_class": st.integers(1, 50),
        "tasks": st.integers(1, 5),
        "lr": st.floats(1e-6, 10),
        "noise": st.floats(0, 1),
        "strength": st.floats(0, 1e5),
        "beta1": st.floats(0, 0.99),
        "epochs": st.integers(1, 9),
        "hidden": st.sampled_from(["8", "8x8", "256x256"]),
    },
)


def cell(block):
    """Unlike a sweep, the resolver lets a setting go unused."""
    return Resolver().cell({key: Value(raw) for key, raw in block.items()}, "test")


def used(block):
    return {key: value for key, value in block.items() if key in cell(block).settings}


@given(blocks)
def test_ignored_settings_stay_out(block):
    assert cell(block).id == cell(used(block)).id
    method = cell(block).method
    assert ("lr" in cell(block).settings, "writer" in cell(block).settings) == (method.trains, method.replays)


@given(blocks, st.data())
def test_one_cell_through_two_sweeps_is_one_run(block, data):
    block = used(block)
    keys = data.draw(st.permutations(list(block)))
    cut = data.draw(st.integers(0, len(keys)))
    first, rest = ({key: str(block[key]) for key in part} for part in (keys[:cut], keys[cut:]))
    (spec,) = specs(seeds=[3], **block)
    layered = load({"name": "other", "seeds": 5, "base": first, "runs": [rest, rest]})
    overridden = load({"base": {"stream": "split", "method": "er"}}, Selection(seeds=[3], set=block))
    ids = [other.id for other in Plan.of(layered, {}).specs]
    assert len(set(ids)) == len(ids) == 5 and ids[3] == spec.id
    assert [other.id for other in Plan.of(overridden, {}).specs] == [spec.id]


@given(blocks)
def test_writing_out_every_setting_and_either_size_gives_the_same_cell(block):
    first = cell(block)
    for dropped in ("per_class", "buffer_size") if first.settings.get("per_class") else ("per_class",):
        (again,) = specs(**{key: value for key, value in first.settings.items() if key != dropped})
        assert (again.cell.id, again.cell.settings) == (first.id, first.settings)


def another(cell, part, key):
    """A valid value that the setting does not have."""
    value, kind = getattr(part, key), get_type_hints(type(part))[key]
    special = {"dataset": "cifar100", "hidden": "7", "features": None, "tasks": (value == 1 and 2) or 1}
    special |= {"classes_per_task": 1, "normalize": True, "schedule": "cosine", "unit_inputs": True}
    if key in special:
        return special[key]
    if get_origin(kind) is Literal:
        return next(choice for choice in get_args(kind) if choice != value)
    return value / 2 + 0.003 if isinstance(value, float) else 2 * (value or 1)


@settings(max_examples=40)
@given(blocks)
def test_every_setting_in_use_changes_the_id(block):
    first = cell(block)
    ids, fixed = {first.id}, {"weights", "per_class", *first.method.ignores}
    fixed |= {"normalize"} if first.method.reconstructs else set()
    for part in first.parts.values():
        for key in part.settings().keys() - fixed:
            changed = {k: v for k, v in block.items() if (k, key) != ("per_class", "buffer_size")}
            if key == "phase":
                changed.pop("tasks", None)
            other = cell(changed | {key: another(first, part, key)})
            assert other.id not in ids, key
            ids.add(other.id)


def test_every_part_seed_and_revision_changes_the_id(monkeypatch):
    block = {"stream": "split", "dataset": "cifar100+cifar100", "method": "er", "per_class": 1}
    for kind, names in BUILT_IN.items():
        assert len({cell(block | {kind: name}).id for name in names}) == len(names)
    first = cell(block)
    ids = {first.id, *(RunSpec(first, seed).id for seed in range(3))}
    for part in first.parts.values():
        monkeypatch.setattr(type(part), "revision", 99)
        ids.add(cell(block).id)
    assert len(ids) == 4 + len(first.revisions)


def test_equal_numbers_are_one_setting():
    block = {"stream": "split", "method": "ewc"}
    assert len({spec.id for spec in specs(**block, strength=["0", "-0.0", 0.0], lr=[1, "1.0", "10e-1"])}) == 1


def test_a_spec_is_frozen():
    (spec,) = specs(stream="split", method="er")
    for owner, key in [(spec, "seed"), (spec.cell, "method"), (spec.cell.training, "lr")]:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(owner, key, 1)


def test_a_setting_added_later_changes_no_id_at_its_neutral_value():
    before = cell({"stream": "split", "method": "er"})

    class Grown(type(before.optimizer)):
        friction: float = raycl.setting(default=0.0, neutral=0.0, help="new")

    neutral, other = (dataclasses.replace(before, optimizer=Grown(friction=value)) for value in (0.0, 0.9))
    assert neutral.settings["friction"] == 0
    assert neutral.id == before.id != other.id
