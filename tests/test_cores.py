import os
import subprocess
import sys

import pytest

from forecasting import cores


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pods/one", {"pods/cpu.max": "250000 100000\n", "pods/one/cpu.max": "max 100000\n"}, 3),
        (
            "3:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400\n", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        (None, {}, 64),
    ],
)
def test_a_containers_cpu_limit_bounds_the_cores(membership, files, expected, tmp_path, monkeypatch):
    for name, text in (files | ({"membership": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_visible_cores", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert cores.usable_cores() == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert cores.usable_cores() == 7


LIMITED = """
import os, {before}
from forecasting import cores
assert os.environ["OMP_WAIT_POLICY"] == "PASSIVE"
os.environ.pop("OMP_NUM_THREADS", None)  # If this test itself runs under a limit.
cores._cpu_limits, cores._visible_cores = lambda: [0.5], lambda: 64
cores.share_the_machine()
import numpy, pyarrow, threadpoolctl, torch
print({{pyarrow.cpu_count(), torch.get_num_threads(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())}})
"""


@pytest.mark.parametrize("before", ["sys", "pyarrow, torch"])
def test_every_thread_pool_keeps_to_the_limit_whenever_it_was_loaded(before):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("OMP", "MKL", "OPENBLAS"))}
    result = subprocess.run([sys.executable, "-c", LIMITED.format(before=before)], env=clean, capture_output=True)
    assert result.stdout.strip() == b"{1}", result.stderr


@pytest.mark.parametrize(("policy", "spins"), [({}, "3000"), ({"OMP_WAIT_POLICY": "PASSIVE"}, "0")])
def test_threads_spin_briefly_before_they_sleep_unless_the_user_has_a_policy(policy, spins):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))}
    environment = inherited | policy | {"OMP_DISPLAY_ENV": "VERBOSE"}
    command = [sys.executable, "-c", "import forecasting, xgboost"]
    shown = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown
