"""Setting torch up for a pack, and asking about the machine that it runs on."""

import ctypes
import platform
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

THREADS = 1  # a sweep scales by its runs, and more threads would round differently


@contextmanager
def configured() -> Iterator[None]:
    """True float32, repeatable kernels, no denormals and no autograd. The caller's own state comes back."""
    with ExitStack() as restore:
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        restore.callback(torch.set_flush_denormal, False)
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        torch.set_num_threads(THREADS)
        torch.set_default_dtype(torch.float32)
        torch.set_flush_denormal(True)  # Adam's moments decay into denormals, which are many times slower
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            restore.enter_context(torch.autocast(kind, enabled=False))
        with _true_float32(), torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield


@contextmanager
def _true_float32() -> Iterator[None]:
    """torch has older switches for TF32 and newer ones. It refuses to read the older if the two disagree."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    newer = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    wanted: list[tuple[Any, str, object]] = [(operator, "fp32_precision", "ieee") for operator in newer]
    wanted += [(cudnn, "enabled", True), (cudnn, "benchmark", False), (cudnn, "deterministic", True)]
    with ExitStack() as restore:
        for owner, name, _ in wanted:
            restore.callback(setattr, owner, name, getattr(owner, name))
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with suppress(RuntimeError):
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        cudnn.allow_tf32 = False
        for owner, name, value in wanted:
            setattr(owner, name, value)
        yield


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's megabytes back to the system, and faulting them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 * 2**20)
        libc.mallopt(mmap_threshold, 32 * 2**20)


def placement(device: str) -> torch.device:
    """Where the tensors of a `--device` live."""
    return torch.device(device)


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), None)
    return f"{name or platform.processor() or platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def free_gpu_bytes() -> int:
    """What this process may still take: of the card's free memory, and of its own share of the card."""
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    share = int(total * torch.cuda.get_per_process_memory_fraction())
    return min(free, share - torch.cuda.memory_reserved())


def gpu_works() -> bool:
    """After an illegal address or a failed assertion on the card, every call in this process fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True
