"""How many cores this process may keep busy, and the thread pools that must know. Imports no library."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_LIMIT_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
"""In version 2 and version 1 of control groups. Either gives microseconds of CPU, then the period they are for."""
_SPINS_BEFORE_SLEEP = "3000"
"""A network's operations are so small that waking a thread for each doubles their time. OpenMP's own is 300,000."""
_SHORTEST_SPIN = "4"
"""NumPy's OpenBLAS has threads of its own. They spin for 2 to this power of clock cycles, by default 28."""


def _control_groups() -> Iterator[Path]:
    """The folders of this process's groups and of those above them, since any of them may set a limit."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (_CGROUPS / controllers / folder for folder in (group, *group.parents))


def _cpu_limits() -> Iterator[float]:
    """In cores: what `docker run --cpus`, Kubernetes or systemd allows."""
    for folder in _control_groups():
        for names in _LIMIT_FILES:
            with suppress(OSError, ValueError):  # No limit is `max` in version 2, and -1 in version 1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield quota / period


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """What OMP_NUM_THREADS says, else the cores that this process can run on, within its container's CPU limit."""
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(chosen):
        return int(chosen)
    return min([_visible_cores(), *map(math.ceil, _cpu_limits())])


def share_the_machine() -> None:
    """Let idle threads sleep, and start no more of them than a CPU limit pays for. The user's own settings stay.

    Threads that spin while they wait take the cores from other processes. Libraries count the machine's cores, and so
    in a container of 2 on a machine of 64 they would start 64 threads each. Torch, XGBoost, Arrow and the BLAS
    libraries all read these variables as they load, and so do the processes that this one starts.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS_BEFORE_SLEEP)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _SHORTEST_SPIN)
    if "OMP_NUM_THREADS" in os.environ or (cores := usable_cores()) == _visible_cores():
        return
    os.environ["OMP_NUM_THREADS"] = str(cores)
    # A program may have loaded some of them before this package.
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(cores)
    for library, setter in (("pyarrow", "set_cpu_count"), ("torch", "set_num_threads")):
        if library in sys.modules:
            getattr(sys.modules[library], setter)(cores)
