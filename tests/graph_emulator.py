"""A GPU, emulated on a CPU. Inside `emulated()`, `--device cuda` takes the engine's own GPU branches.

A capture records aten operators with the addresses that they use, and undoes what they did. A replay runs
them again on those addresses, with none of the step's Python. What would spoil a real capture raises. It
cannot see races between streams, cuDNN's kernels or real memory use.
"""

import weakref
from collections import Counter, namedtuple
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
import torch.nn.functional as F
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from raycl.engine import graphs, machine

aten = torch.ops.aten
WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
DEAD = "CUDA error: an illegal memory access was encountered"
Address = namedtuple("Address", "storage dtype offset shape strides")


class Card:
    """What has happened on the card, and a fault to inject.

    The faults are "wrong replay", "failed capture", "dead context" and "no memory".
    """

    def __init__(self, fault=None, free_bytes=2**35):
        self.fault, self.free_bytes = fault, free_bytes
        self.counts = Counter()
        self.dead = False
        self.stuck_capturing = False  # torch 2.11's allocator, after a failed capture (pull request 180395)
        # Graphs captured on one stream share a cuBLAS workspace. Destroying any of them drops it, and the
        # next capture frees it (issue 193402).
        self.workspaces, self.dropped = {}, []
        self.watching_waits = None

    def synchronize(self):
        if self.dead:
            raise torch.AcceleratorError(DEAD)

    def empty_cache(self):
        if self.stuck_capturing:
            raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")

    def placement(self, device):
        if device == "cuda":
            self.synchronize()
            self.empty_cache()
        return torch.device("cpu")

    def set_sync_debug_mode(self, mode):
        if self.watching_waits:
            self.watching_waits.close()
        self.watching_waits = ExitStack() if mode == "error" else None
        if self.watching_waits:
            self.watching_waits.enter_context(NoWaits())
            self.watching_waits.enter_context(_no_copies_to_the_host())

    @contextmanager
    def capture(self, graph, pool=None, stream=None, capture_error_mode="global"):
        self.synchronize()
        self.empty_cache()
        for workspace in self.dropped:
            workspace["freed"] = True
        graph.stream, graph.workspace = stream, self.workspaces.setdefault(stream, {"freed": False})
        mode = Capture(graph)
        try:
            with mode, _no_copies_to_the_host():
                yield
            if self.fault == "failed capture":
                raise torch.AcceleratorError(
                    "CUDA error: operation failed due to a previous error during capture"
                )
        except RuntimeError:
            self.counts["failed captures"] += 1
            self.stuck_capturing = True
            raise
        finally:
            for storage, before in mode.before.values():  # a capture runs nothing
                storage.copy_(before)
            for storage in graph.pool.values():
                storage.fill_(255)  # NaN, so that nothing can rely on what the capture computed
        if self.fault == "no memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        self.counts["captures"] += 1


class Graph:
    def __init__(self, card):
        self.card, self.ops, self.pool, self.stream, self.workspace = card, [], {}, None, None

    def replay(self):
        card = self.card
        card.counts["replays"] += 1
        card.counts["replays on freed memory"] += self.workspace["freed"]
        card.dead |= card.fault == "dead context"
        card.synchronize()
        for op, inputs, outputs in self.ops:
            if card.fault == "wrong replay" and op.overloadpacket is aten.addcmul_:  # the optimizer's
                continue
            args, kwargs = tree_map_only(Address, self._at, inputs, is_leaf=lambda x: isinstance(x, Address))
            results = _tensors(op(*args, **kwargs))
            for number, address in outputs.items():
                self._at(address).copy_(results[number])

    def reset(self):
        if self.workspace and self.stream in self.card.workspaces:
            self.card.dropped.append(self.card.workspaces.pop(self.stream))
        self.ops, self.pool, self.workspace = None, None, None

    __del__ = reset

    def _at(self, address):
        if (storage := address.storage()) is None:
            self.card.counts["replays on freed memory"] += 1
            raise torch.AcceleratorError(DEAD)
        return torch.empty(0, dtype=address.dtype).set_(storage, *address[2:])


class NoWaits(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        _refuse_waits(op, args)
        return op(*args, **kwargs or {})


class Capture(TorchDispatchMode):
    def __init__(self, graph):
        super().__init__()
        self.graph, self.before = graph, {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, pool = kwargs or {}, self.graph.pool
        _refuse_waits(op, args)
        given = {id(s): s for s in (t.untyped_storage() for t in _tensors((args, kwargs)))}
        for key, storage in given.items():  # all of them: batch_norm does not declare what it writes
            if key not in pool and key not in self.before:
                self.before[key] = storage, storage.clone()
        inputs = tree_map_only(torch.Tensor, _address, (args, kwargs))
        result = op(*args, **kwargs)
        made = {n: t for n, t in enumerate(_tensors(result)) if id(t.untyped_storage()) not in given}
        pool |= {id(t.untyped_storage()): t.untyped_storage() for t in made.values()}
        if made or (op._schema.is_mutable and torch.Tag.inplace_view not in op.tags):
            self.graph.ops.append((op, inputs, {n: _address(t) for n, t in made.items()}))
        return result


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _address(t):
    return Address(weakref.ref(t.untyped_storage()), t.dtype, t.storage_offset(), t.shape, t.stride())


def _refuse_waits(op, args):
    if op.overloadpacket in INDEXING:
        waits = any(index.dtype == torch.bool for index in _tensors(args[1]))
    else:
        waits = bool(WAITS & {*op.tags}) or op is aten._linalg_check_errors.default
    if waits or op is aten.lift_fresh.default:
        raise RuntimeError(f"called a synchronizing CUDA operation: {op}")


def _no_copies_to_the_host():
    refuse = Mock(side_effect=RuntimeError("called a synchronizing CUDA operation: a copy to the host"))
    return patch.multiple(torch.Tensor, tolist=refuse, numpy=refuse, cpu=refuse)


def _as_cudnn_would(batch_norm):
    """On its way to cuDNN, torch lays the input out by its strides. vmap cannot, for channels last."""
    return lambda x, *rest, **named: batch_norm(
        x.contiguous(memory_format=suggest_memory_format(x)), *rest, **named
    )


@contextmanager
def emulated(fault=None, **options):
    card = Card(fault, **options)
    cuda = {
        "CUDAGraph": lambda: Graph(card),
        "graph": card.capture,
        "Stream": Mock,
        "current_stream": Mock,
        "stream": nullcontext,
        "synchronize": card.synchronize,
        "empty_cache": card.empty_cache,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": card.set_sync_debug_mode,
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "get_device_name": lambda: "an emulated GPU",
        "mem_get_info": lambda: (card.free_bytes, card.free_bytes),
        "memory_reserved": lambda: 0,
        "get_per_process_memory_fraction": lambda: 1.0,
        "set_per_process_memory_fraction": lambda share: None,
    }
    with (
        patch.multiple(torch.cuda, **cuda),
        patch.object(machine, "placement", card.placement),
        patch.object(F, "batch_norm", _as_cudnn_would(F.batch_norm)),
    ):
        try:
            yield card
        finally:
            graphs._stream.cache_clear()
