"""Outside programs that tests run."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest

# Below the ports that the system hands out, where an outgoing connection could take one before its
# server starts. Processes that run side by side draw from different thousands.
_PORTS = cycle(range(first := 10_000 + 1000 * (os.getpid() % 22), first + 1000))


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name):
    """Not the environment's own scripts: pynetdicom names some of them as DCMTK does."""
    own = Path(sys.executable).parent
    system = [folder for folder in os.get_exec_path() if Path(folder) != own]
    folders = ["/usr/bin", "/usr/sbin", *system]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(f"{name} is not installed")


def run(name, *arguments, check=True):
    """Gives all that the program printed."""
    done = subprocess.run(
        [program(name), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=300,
    )
    assert not check or done.returncode == 0, done.stdout
    return done.stdout


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port
