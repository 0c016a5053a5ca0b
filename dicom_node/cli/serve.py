"""`serve` and `worker`: a node in the foreground, until it is told to stop."""

import os
import signal
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from dicom_node.cli.common import ConfigOption, database_errors, plain_errors
from dicom_node.service import heap

if TYPE_CHECKING:
    from dicom_node.service.node import Node


def serve(config: ConfigOption = None) -> None:
    """Run the node: receive runs, analyse them and send the results."""
    _run(config, serves=True)


def worker(config: ConfigOption = None) -> None:
    """Analyse runs from the queue of a node that shares this database and data folder."""
    _run(config, serves=False)


def listen_for_signals() -> "SimpleQueue[int]":
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.put(received))
    return signals


def run_until_stopped(node: "Node", signals: "SimpleQueue[int]") -> None:
    """SIGHUP reloads. A model that cannot be loaded at the start is an error."""
    has_model = False
    while True:
        has_model = has_model or node.wait_for_workers(0)
        try:
            received = signals.get(timeout=None if has_model else 0.1)
        except Empty:
            continue
        if received != signal.SIGHUP:
            # A second request ends the process at once, which loses nothing.
            signal.signal(received, signal.SIG_DFL)
            return
        node.try_reload("SIGHUP")


def console_of(node: "Node") -> AbstractContextManager[str | None]:
    """Runs the node's console, if it has one, and gives the address to sign in at."""
    if not (node.receiver and node.config.console.enabled):
        return nullcontext()
    from dicom_node.console import running_console

    return running_console(node)


def _run(config_file: Path | None, serves: bool) -> None:
    signals = listen_for_signals()
    heap.share_between_threads()
    from dicom_node.config import config_path
    from dicom_node.logs import configure_logs
    from dicom_node.service.node import Node

    os.umask(0o077)
    with plain_errors(), database_errors():
        node = Node(config_path(config_file), serves=serves)
        configure_logs(node.config.log_format)
        with node, console_of(node):
            run_until_stopped(node, signals)
