import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import distributed
import pytest


class Cluster:
    """A scheduler on loopback. Each worker is a process with a folder of its own."""

    def __init__(self, folders):
        self._folders = folders
        self.local = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
        self.address = self.local.scheduler_address
        self.workers = {}

    def scale(self, count):
        while len(self.workers) < count:
            self._add_worker()
        while len(self.workers) > count:
            self._kill(next(iter(self.workers)))

    def _add_worker(self):
        folder = self._folders.mktemp("worker")
        options = "--no-nanny --no-dashboard --nthreads 1 --host 127.0.0.1 --name"
        line = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        line += [*options.split(), folder, "--dashboard-address", "127.0.0.1:0"]
        frugal = os.environ | {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}
        self.workers[folder] = subprocess.Popen(
            line, cwd=folder, env=frugal, stderr=subprocess.DEVNULL
        )
        self.local.wait_for_workers(len(self.workers), timeout=60)

    def kill_a_busy_worker(self):
        busy = next(state for state in self.local.scheduler.workers.values() if state.processing)
        self._kill(Path(busy.name))

    def _kill(self, folder):
        process = self.workers.pop(folder)
        process.kill()
        process.wait()

    def close(self):
        self.scale(0)
        self.local.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory)
    try:
        cluster.scale(1)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def worker_folder(cluster):
    cluster.scale(1)
    [folder] = cluster.workers
    yield folder
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Writes shop.py beside the store, and returns its app."""

    def install(source):
        Path("shop.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("shop").answer

    return install
