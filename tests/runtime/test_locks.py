import errno
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from closures.runtime.cache import ensure_cached
from closures.runtime.files import write_text
from closures.runtime.locks import LockedError, lock_output

LEASE_SECONDS = 0.6
HOLDER = """
import fcntl, pathlib, sys
from closures.runtime import locks

def fail(*_):
    raise OSError(int(sys.argv[2]), "no flock")

if int(sys.argv[2]):
    fcntl.flock = fail
locks.LEASE_SECONDS = float(sys.argv[3])
with locks.lock_output(pathlib.Path(sys.argv[1])):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=[0, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, 524])
def flock_errno(request, monkeypatch):
    """Imitate a file system whose flock fails with this errno. With 0, flock works."""

    def fail(*_):
        raise OSError(request.param, "no flock")

    if request.param:
        monkeypatch.setattr("fcntl.flock", fail)
    monkeypatch.setattr("closures.runtime.locks.LEASE_SECONDS", LEASE_SECONDS)
    return request.param


def test_a_lock_excludes_other_processes_until_its_holder_is_killed(tmp_path, flock_errno):
    command = [sys.executable, "-c", HOLDER, tmp_path, str(flock_errno), str(LEASE_SECONDS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"locked\n"
        with pytest.raises(LockedError, match="Another process"), lock_output(tmp_path):
            pass
        holder.kill()
    with lock_output(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == []


def test_concurrent_requests_create_a_cache_entry_once(tmp_path, flock_errno):
    calls = []

    def create(path):
        calls.append(path)
        with lock_output(path):
            time.sleep(0.1)
            write_text(path, "entry")

    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(ensure_cached, [tmp_path / "cache/entry.json"] * 4, [create] * 4))
    assert (len(calls), {path.read_text() for path in paths}) == (1, {"entry"})
