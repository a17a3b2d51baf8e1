import resource
from types import SimpleNamespace

import psutil
import pytest

from closures import InputError
from closures.runtime.resources import require_disk, require_memory

MB = 1_000_000
V1 = {
    "proc/cgroup": "5:cpu:/other\n4:memory:/slurm/job_7/step_0\n",
    "proc/mountinfo": "31 24 0:27 / ROOT/memory rw shared:9 - cgroup cgroup rw,memory\n",
    "memory/slurm/job_7/step_0/memory.limit_in_bytes": 2**63 - 4096,
    "memory/slurm/job_7/memory.limit_in_bytes": 500 * MB,
    "memory/slurm/job_7/memory.usage_in_bytes": 450 * MB,
    "memory/slurm/job_7/memory.stat": f"total_active_file 0\ntotal_inactive_file {150 * MB}",
}
V2 = {
    "proc/cgroup": "0::/system.slice/job_7/step_0\n",
    "proc/mountinfo": "9 1 8:1 / / rw - ext4 sda rw\n30 24 0:26 / ROOT/fs rw - cgroup2 none rw\n",
    "fs/system.slice/job_7/step_0/memory.max": "max",
    "fs/system.slice/job_7/memory.max": 500 * MB,
    "fs/system.slice/job_7/memory.current": 450 * MB,
    "fs/system.slice/job_7/memory.stat": f"active_file {50 * MB}\ninactive_file {100 * MB}",
    "fs/system.slice/memory.max": 900 * MB,
}
CONTAINER = {
    "proc/cgroup": "4:memory:/docker/abc\n",
    "proc/mountinfo": "31 24 0:27 /docker/abc ROOT/memory ro - cgroup cgroup rw,memory\n",
    "memory/memory.limit_in_bytes": 200 * MB,
}


def test_resident_memory_counts_only_for_recurring_work(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=200 * MB))
    with pytest.raises(InputError, match=r"The run needs 201\.0 MB of memory and 200\.0 MB"):
        require_memory("The run", 201 * MB, "")
    require_memory("The next snapshot", 201 * MB, "", recurring=True)


@pytest.mark.parametrize("files", [V1, V2, CONTAINER])
def test_cgroup_limits_count(files, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content).replace("ROOT", str(tmp_path)))
    monkeypatch.setattr("closures.runtime.resources._PROC", tmp_path / "proc")
    require_memory("The run", 200 * MB, "")
    with pytest.raises(InputError, match=r"200\.0 MB is available under the cgroup limit"):
        require_memory("The run", 201 * MB, "")


@pytest.mark.parametrize(
    ("kind", "usage", "option"),
    [(resource.RLIMIT_AS, "vms", "-v"), (resource.RLIMIT_DATA, "data", "-d")],
)
def test_ulimits_count(kind, usage, option):
    previous = resource.getrlimit(kind)
    used = getattr(psutil.Process().memory_info(), usage)
    resource.setrlimit(kind, (used + 300 * MB, previous[1]))
    try:
        require_memory("The run", 200 * MB, "")
        with pytest.raises(InputError, match=f"under ulimit {option}"):
            require_memory("The run", 200 * MB, "", reserved=200 * MB)
    finally:
        resource.setrlimit(kind, previous)


def test_replaced_files_count_as_free_disk_space(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10 * MB))
    require_disk(15 * MB, tmp_path / "new/run.h5", "", reused=5 * MB)
    with pytest.raises(InputError, match=r"needs 15\.0 MB of disk .* 10\.0 MB free\. Crop it"):
        require_disk(15 * MB, tmp_path / "new/run.h5", "Crop it.")
