"""A real `dask scheduler` and its `dask worker` processes, all on 127.0.0.1."""

import json
import subprocess
import sys
import time
from pathlib import Path

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Dask:
    def __init__(self, folder, workers=2):
        self.folder, self.workers = Path(folder), []
        details = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", details)
        while not (details.exists() and details.read_text().endswith("}")):
            assert self.scheduler.poll() is None, (self.folder / "dask.log").read_text()
            time.sleep(0.05)
        self.address = json.loads(details.read_text())["address"]
        self.fill(workers)

    def fill(self, count=2):
        """Start workers until so many have joined."""
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", self.folder)
        self.workers += [
            self._start("worker", self.address, *options) for _ in range(count - len(self.workers))
        ]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)

    def close(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, *arguments):
        with (self.folder / "dask.log").open("a") as log:
            command = [Path(sys.executable).with_name("dask"), *arguments, *LOCAL]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
