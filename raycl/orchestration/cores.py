"""How many cores this process may use. Ray counts all of the machine's, unless it is in a container."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def allowed_cores(root: Path = Path("/")) -> int:
    """The least of the process's affinity, its cgroups' quotas and its Slurm allocation."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    # Slurm binds a job to its cores only where the site has set that up.
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if slurm.isdecimal():
        limits.append(int(slurm))
    return max(1, int(min([*limits, *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """In cores, of the process's cgroup and of each one above it. `root` is that of the file system."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for folder in (root / mount / level for level in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no limit is a missing file, "max" or -1
                quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
                if quota > 0:
                    yield quota / period
