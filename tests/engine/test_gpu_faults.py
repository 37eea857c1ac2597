"""Whatever goes wrong on a GPU, runs end with the plain way's results. The GPU is emulated."""

import weakref

import pytest
import torch
from command import raycl
from graph_emulator import emulated
from helpers import specs
from runs import MLP, RESNET, finished, rows, started
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from raycl.engine import footprint, machine, run_pack
from raycl.notices import DeviceLostError

ER = MLP | {"method": "er", "writer": ["ring", "reservoir"], "precision": "float64"}


def matrices(found):
    return [row["accuracy_matrix"] for row in found]


def test_a_sound_card_batches_and_says_nothing():
    pack, notices = specs(2, **ER), []
    with emulated() as card:
        found = rows(pack, device="cuda", notify=notices.append)
    assert {(row["engine"], row["batch_runs"], row["device"]) for row in found} == {("batched", 4, "cuda")}
    assert card.counts["replays"] and not notices
    assert matrices(found) == matrices(rows(pack))


@pytest.mark.parametrize(("fault", "word"), [("wrong replay", "first replay"), ("no memory", "did not fit")])
def test_runs_go_on_the_plain_way_in_the_same_process(fault, word, caplog):
    pack = specs(2, **ER)
    with emulated(fault):
        found = rows(pack, device="cuda")
    assert {(row["status"], row["engine"]) for row in found} == {("done", "alone")}
    assert matrices(found) == matrices(rows(pack))
    [notice] = caplog.messages
    assert word in notice


@pytest.mark.parametrize("fault", ["failed capture", "dead context"])
def test_a_spoilt_process_stores_no_failure_and_asks_for_a_new_one(fault):
    pack = specs(2, **ER)
    with emulated(fault), pytest.raises(DeviceLostError):
        next(run_pack(pack, pack[0].cell.source.load(), device="cuda"))


def test_batches_are_sized_to_the_cards_free_memory():
    pack = specs(4, **ER)
    free = footprint.WORKSPACE + int(3.5 * footprint.bytes_a_run(pack[0].cell))
    with emulated(free_bytes=free):
        found = rows(pack, device="cuda")
    assert sorted(row["batch_runs"] for row in found) == [2, 2, 3, 3, 3, 3, 3, 3]
    assert matrices(found) == matrices(rows(pack))


class Peak(TorchDispatchMode):
    """The most bytes that the tensors made inside it held at once."""

    def __init__(self):
        super().__init__()
        self.live, self.now, self.most = set(), 0, 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        for storage in (t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)):
            if id(storage) not in self.live:
                self.live.add(id(storage))
                self.now += storage.nbytes()
                weakref.finalize(storage, self._freed, id(storage), storage.nbytes())
        self.most = max(self.most, self.now)
        return result

    def _freed(self, key, size):
        self.live.discard(key)
        self.now -= size


WIDE = MLP | {"hidden": "400x400", "tasks": 2}


@pytest.mark.parametrize(
    "settings",
    [
        WIDE | {"method": "rwalk"},
        WIDE | {"method": "combined-replay", "optimizer": "adam"},
        pytest.param(RESNET | {"method": "er"}, marks=pytest.mark.slow),
        pytest.param(RESNET | {"method": "agem"}, marks=pytest.mark.slow),
    ],
    ids=lambda settings: settings["method"],
)
def test_the_estimate_of_a_runs_memory_is_enough_and_not_wasteful(settings):
    def peak(seeds):
        with Peak() as counted:
            finished([started(spec) for spec in specs(seeds, **settings)], batched=True)
        return counted.most

    a_run = (peak(4) - peak(2)) / 2
    assert a_run <= footprint.bytes_a_run(specs(**settings)[0].cell) <= 4 * a_run


@pytest.mark.parametrize(
    "switch_on",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
    ],
    ids=["matmul precision", "cudnn.conv", "cuda.matmul", "mkldnn.matmul"],
)
def test_a_callers_tf32_is_off_in_a_run_and_back_after_it(switch_on):
    backends = torch.backends

    def precisions():
        return [
            each.fp32_precision
            for each in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)
        ]

    switch_on()
    callers = precisions()
    with machine.configured():
        assert precisions() == ["ieee"] * 3
        assert torch.get_float32_matmul_precision() == "highest" and not backends.cudnn.allow_tf32
    assert precisions() == callers != ["ieee"] * 3


def test_check_passes_on_a_sound_card_and_fails_on_a_faulty_one():
    with emulated() as card:
        sound = raycl("check agem --device cuda --set network=mlp")
    assert sound.status == 0 and card.counts["replays"], sound.out
    assert "ok      a batch of 1 in float32" in sound.out
    for fault, word in [("wrong replay", "first replay"), ("dead context", "nothing more can be checked")]:
        with emulated(fault):
            faulty = raycl("check agem --device cuda --set network=mlp")
        assert faulty.status == 1 and word in faulty.out


@pytest.mark.slow
def test_check_takes_every_built_in_to_the_card():
    with emulated() as card:
        done, on_resnet = raycl("check --device cuda --set network=mlp"), raycl("check scr --device cuda")
    assert done.status == on_resnet.status == 0, done.out + on_resnet.out
    assert done.out.count("ok      a batch of 1 in float32, on mlp") > 40
    assert "ok      a batch of 1 in float32, on resnet18" in on_resnet.out
    assert card.counts["replays on freed memory"] == 0
