"""A stand-in PACS on loopback, for the demo: it sends files to a node and keeps what comes back."""

from pathlib import Path
from typing import Self

from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt
from pynetdicom.events import Event

from dicom_node.network.adapter import Caller
from dicom_node.network.transport import connect
from dicom_node.reading.header import read_header
from engine.errors import UnreadableError

AE_TITLE = "DEMO_PACS"
HOST = "127.0.0.1"
TIMEOUT_S = 60


class StandInPacs:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700)
        self._folder = folder
        self.stored: dict[str, Path] = {}
        """By SOP Instance UID."""
        self._ae = AE(AE_TITLE)
        self._ae.supported_contexts = AllStoragePresentationContexts
        handlers = [(evt.EVT_C_STORE, self._on_store)]
        server = self._ae.start_server((HOST, 0), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
        assert server
        self.port: int = server.server_address[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ae.shutdown()

    def send(self, path: Path, ae_title: str, port: int) -> str | None:
        """Returns why the file did not arrive, or None."""
        try:
            header = read_header(path)
            dataset = dcmread(path, force=True)
            dataset.file_meta = header.file_meta
            context = build_context(header.SOPClassUID, header.file_meta.TransferSyntaxUID)
            with connect(HOST, port, None, TIMEOUT_S) as connection:
                caller = Caller(AE_TITLE, connection, TIMEOUT_S)
                association = caller.call(ae_title, [context])
                if not association.is_established:
                    return "the node does not take its SOP class in its transfer syntax"
                try:
                    reply: Dataset = association.send_c_store(dataset)
                finally:
                    association.release()
        except (UnreadableError, InvalidDicomError, AttributeError, ValueError, EOFError) as error:
            return str(error)
        return None if reply.get("Status") == 0 else f"refused: {reply.get('ErrorComment')}"

    def _on_store(self, event: Event) -> int:
        path = self._folder / f"{len(self.stored) + 1}.dcm"
        path.write_bytes(event.encoded_dataset())
        self.stored[event.file_meta.MediaStorageSOPInstanceUID] = path
        return 0
