"""A node in this process, or in one of its own, with the scripted engine unless told otherwise."""

import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from dicom_node.config import load_config
from dicom_node.logs import configure_logs
from dicom_node.service import supervisor
from dicom_node.service.node import Node
from dicom_node.service.operations import open_store
from harness import scripted
from harness.pacs import HOST, calling, wait_until
from harness.programs import free_port
from storage.queue import nodes
from storage.records import history
from storage.status import status

ANGIONODE = (str(Path(sys.executable).with_name("angionode")),)
SCRIPTED = (sys.executable, "-m", "harness.scripted")
REAL_WORKER = supervisor.COMMAND
CALLER = {"ae_title": "PACS", "host": HOST}
DEFAULTS = {
    "data_dir": "data",
    "listen": {"port": 0},
    "console": {"enabled": False},
    "delivery": {"longest_wait_s": 0.2},
    "study": {"quiet_s": 0},
    "housekeeping": {"echo_minutes": 0, "min_free_gb": 0},
}


def write_config(folder, **settings):
    """Tables are merged with `DEFAULTS`, key by key."""
    merged = DEFAULTS | {
        key: DEFAULTS.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in settings.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "angionode.toml"
    path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in merged.items()))
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, default=str)


@contextmanager
def running_node(folder=None, *, path=None, real_engine=False, **settings):
    """Give a folder and settings, or a configuration file's `path`."""
    configure_logs("json")
    command = REAL_WORKER if real_engine else scripted.WORKER
    with (
        mock.patch.object(supervisor, "COMMAND", command),
        Node(path or write_config(folder, **settings)) as node,
    ):
        yield node


def all_jobs(store):
    """Oldest first."""
    return history.search_jobs(store, size=1_000_000).rows[::-1]


def settled(store, timeout_s=60):
    """The jobs, once none is queued, running or waiting for a peer."""

    def is_settled():
        found = status(store)
        waiting = sum(peer.pending + peer.uncommitted for peer in found.peers.values())
        return not (found.jobs["queued"] or found.jobs["running"] or waiting)

    wait_until(is_settled, timeout_s)
    return all_jobs(store)


def files_in(store, area=""):
    return [name for name in store.spool.names() if name.startswith(area)]


def memory_bytes(process, key):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.findall(rf"{key}:\s+(\d+)", status)[0])


class NodeProcess:
    """`angionode serve` on a fixed port. Its log is appended to `log` beside the configuration."""

    def __init__(self, path, command=SCRIPTED):
        self.path, self.log, self._command = path, path.with_name("log"), command
        self.config = load_config(path)
        self.port = self.config.listen.port
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = psutil.Popen(
                [*self._command, "serve", "--config", str(self.path)],
                cwd=scripted.ROOT,
                stderr=log,
                stdout=subprocess.DEVNULL,
            )
        wait_until(self._answers, 120)
        return self

    def kill(self, workers_too=True):
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *(self.process.children() if workers_too else ())]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()

    @classmethod
    def configured(cls, folder, command=SCRIPTED, **settings):
        listen = settings.pop("listen", {}) | {"port": free_port()}
        return cls(write_config(folder, listen=listen, **settings), command)

    def wait_for_worker(self, store):
        wait_until(lambda: any(node.details["workers"] for node in nodes.alive(store)), 120)

    def store(self):
        return closing(open_store(self.config))

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError), calling(self.port):
            return True
        return False
