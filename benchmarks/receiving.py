"""What the node's own socket code gains over pynetdicom's, when DCMTK sends one large run.

    python -m benchmarks.receiving

Each receiver is a fresh process that writes the run to a file and does nothing else with it.
"""

import statistics
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
from pynetdicom import AE, _config, build_context, evt

from dicom_node.network import adapter
from dicom_node.network.messages import Provider, Sink
from dicom_node.network.server import Server
from dicom_node.network.transport import PDU_BYTES
from dicom_node.reading.support import XA
from dicom_node.supervised import Child, serve
from harness.faults.large import write_large_run
from harness.node import memory_bytes
from harness.pacs import HOST, storescu, tiny_run

FRAMES = 100
SMALL_OBJECTS = 20
REPEATS = 7
RECEIVERS = ("pynetdicom", "pynetdicom, receiving to a file", "ours")


class FileSink(Sink):
    def start(self, *_) -> None:
        self.write = tempfile.TemporaryFile().write  # noqa: SIM115

    def discard(self) -> None:
        pass


def _on_store(event: evt.Event) -> int:
    if isinstance(event.assoc.dimse, Provider):
        event.assoc.dimse.unanswered.clear()
    elif not _config.STORE_RECV_CHUNKED_DATASET:
        with tempfile.TemporaryFile() as file:
            file.write(event.request.DataSet.getbuffer())
    return 0


def _converse(association) -> None:
    adapter.adopt(association, 60)
    association.acceptor.supported_contexts = [build_context(XA)]
    association.dimse = Provider(association, FileSink)
    association.bind(evt.EVT_C_STORE, _on_store)
    adapter.run_to_end(association)


def _listen(receiver: str) -> tuple[int, int]:
    """Gives the port and the process id."""
    if receiver.startswith("pynetdicom"):
        _config.STORE_RECV_CHUNKED_DATASET = "file" in receiver
        ae = AE()
        ae.maximum_pdu_size = PDU_BYTES
        ae.add_supported_context(XA)
        server = ae.start_server((HOST, 0), False, evt_handlers=[(evt.EVT_C_STORE, _on_store)])
    else:
        server = Server(HOST, 0, _converse)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1], psutil.Process().pid


def _measure(receiver: str, large: Path, small: Path) -> list[float]:
    with closing(Child((sys.executable, "-m", "benchmarks.receiving"))) as child:
        port, pid = child.ask(receiver)
        process = psutil.Process(pid)
        before = memory_bytes(process, "VmRSS")

        def cpu_ms(*options: str) -> float:
            started = sum(process.cpu_times()[:2])
            storescu(port, "-R", *options, large)
            return 1000 * (sum(process.cpu_times()[:2]) - started)

        def ms_for_a_small_object() -> float:
            started = time.perf_counter()
            storescu(port, "-R", *[small] * SMALL_OBJECTS)
            return 1000 * (time.perf_counter() - started) / SMALL_OBJECTS

        trials = [
            (cpu_ms(), cpu_ms("--max-send-pdu", "16384"), ms_for_a_small_object())
            for _ in range(REPEATS)
        ]
        growth_mb = (memory_bytes(process, "VmHWM") - before) / 1e6
    return [*map(statistics.median, zip(*trials, strict=True)), growth_mb]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.dcm"), Path(folder, "small.dcm")
        write_large_run(large, FRAMES)
        tiny_run(small)
        print("| receiver | CPU ms, 128 kB PDUs | 16 kB PDUs | ms a small object | MB more |")
        for receiver in RECEIVERS:
            figures = " | ".join(f"{figure:.0f}" for figure in _measure(receiver, large, small))
            print(f"| {receiver} | {figures} |", flush=True)


if __name__ == "__main__":
    serve(_listen, niceness=0) if sys.argv[1:] else main()
