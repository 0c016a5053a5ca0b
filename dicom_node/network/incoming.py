"""Streams the data set of a C-STORE request into the spool as it arrives.

pynetdicom's own receiving to file uses the system's temporary folder, has no size limit, and
drops the association when a write fails.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from pydicom.filewriter import write_file_meta_info
from pynetdicom import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta
from pynetdicom.pdu_primitives import P_DATA

from dicom_node.network.transport import CONNECTION_CLOSED, INVALID_PDU, Socket
from dicom_node.reading.support import SOP_CLASSES
from storage.spool import create_private, remove

MAX_IN_MEMORY_BYTES = 8 << 20
HEADER_BYTES = 1 << 18
"""How much is written of an object that cannot be an angiogram: enough to record whose it is."""
DISK_CHECK_BYTES = 16 << 20
MAX_UNANSWERED = 16


class Incoming(io.BytesIO):
    """Stands in for a message's buffer. After a problem it drops the rest."""

    def __init__(self, path: Path, max_bytes: int, is_disk_full: Callable[[], bool]) -> None:
        self.path = path
        self.size_bytes = 0
        self.write_error: OSError | None = None
        self.max_bytes = max_bytes
        self._is_disk_full = is_disk_full
        self._next_disk_check = 0
        self._file: BinaryIO | None = None

    @property
    def is_cut(self) -> bool:
        return self.size_bytes > self.max_bytes

    def start(self, sop_class: Any, sop_instance: Any, transfer_syntax: Any) -> None:
        if sop_class not in SOP_CLASSES:
            self.max_bytes = HEADER_BYTES
        meta = create_file_meta(
            sop_class_uid=sop_class, sop_instance_uid=sop_instance, transfer_syntax=transfer_syntax
        )
        try:
            self._file = create_private(self.path).open("wb")
            self._file.write(b"\0" * 128 + b"DICM")
            write_file_meta_info(self._file, meta)  # type: ignore[arg-type]
        except OSError as error:
            self.write_error = error

    def write(self, data: Any) -> int:
        room = self.max_bytes - self.size_bytes
        self.size_bytes += len(data)
        if self._file and not self.write_error and room > 0:
            try:
                self._check_disk()
                self._file.write(memoryview(data)[:room])
            except OSError as error:
                self.write_error = error
        return len(data)

    def end(self) -> None:
        try:
            if self._file:
                self._file.close()
        except OSError as error:
            self.write_error = error

    def discard(self) -> None:
        self.end()
        with suppress(OSError):
            remove(self.path)

    def _check_disk(self) -> None:
        if self.size_bytes > self._next_disk_check:
            self._next_disk_check = self.size_bytes + DISK_CHECK_BYTES
            if self._is_disk_full():
                raise OSError("less is free than housekeeping.min_free_gb")


class Provider(DIMSEServiceProvider):
    """Gives each C-STORE request an `Incoming`, and bounds every other message."""

    def __init__(self, association: Association, make_incoming: Callable[[], Incoming]) -> None:
        super().__init__(association)
        self._make_incoming = make_incoming
        self._in_memory_bytes = 0
        self.unanswered: list[Incoming] = []

    def receive_primitive(self, primitive: P_DATA) -> None:
        # A PDU may hold the end of a command and the start of its data set.
        for context_id, data in primitive.presentation_data_value_list:
            try:
                self._prepare(context_id, data)
                fragment = P_DATA()
                fragment.presentation_data_value_list.append((context_id, data))
                super().receive_primitive(fragment)
            except Exception:  # noqa: BLE001 (whatever is wrong, the message cannot be understood)
                self.message = None
                self.dul.event_queue.put(INVALID_PDU)
                return
        if self.message and isinstance(self.message.data_set, Incoming):
            assert isinstance(self.dul.socket, Socket)
            try:
                self.dul.socket.stream(self.message.data_set.write)
            except OSError:
                self.dul.event_queue.put(CONNECTION_CLOSED)

    def discard_unanswered(self) -> None:
        while self.unanswered:
            self.unanswered.pop().discard()

    def _prepare(self, context_id: int, data: bytes) -> None:
        if self.message is None:
            self.message, self._in_memory_bytes = DIMSEMessage(), 0
        message = self.message
        is_command = data[0] & 1
        if is_command or not isinstance(message, C_STORE_RQ):
            self._in_memory_bytes += len(data)
            if self._in_memory_bytes > MAX_IN_MEMORY_BYTES:
                raise ValueError("the message is too long")
        elif not isinstance(message.data_set, Incoming):
            if len(self.unanswered) >= MAX_UNANSWERED:
                raise ValueError("the sender does not wait for answers")
            command = message.command_set
            syntax = self.assoc._accepted_cx[context_id].transfer_syntax[0]
            message.data_set = incoming = self._make_incoming()
            self.unanswered.append(incoming)
            incoming.start(command.AffectedSOPClassUID, command.AffectedSOPInstanceUID, syntax)
