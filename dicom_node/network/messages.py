"""Hands on the data set of a C-STORE request as it arrives, and bounds every other message.

pynetdicom's own receiving to file uses the system's temporary folder, has no size limit, and
drops the association when a write fails.
"""

import io
from collections.abc import Callable
from typing import Any

from pynetdicom import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.pdu_primitives import P_DATA

from dicom_node.network.adapter import accepted_syntax
from dicom_node.network.transport import INVALID_PDU

MAX_IN_MEMORY_BYTES = 8 << 20
MAX_UNANSWERED = 16


class Sink(io.BytesIO):
    """Stands in for a message's buffer, so its `write` is given each piece of the data set."""

    def start(self, sop_class: Any, sop_instance: Any, transfer_syntax: Any) -> None:
        raise NotImplementedError

    def discard(self) -> None:
        raise NotImplementedError


class Provider(DIMSEServiceProvider):
    """Gives each C-STORE request a `Sink`."""

    def __init__(self, association: Association, make_sink: Callable[[], Sink]) -> None:
        super().__init__(association)
        self._make_sink = make_sink
        self._in_memory_bytes = 0
        self.unanswered: list[Sink] = []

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
        elif not isinstance(message.data_set, Sink):
            if len(self.unanswered) >= MAX_UNANSWERED:
                raise ValueError("the sender does not wait for answers")
            command = message.command_set
            syntax = accepted_syntax(self.assoc, context_id)
            message.data_set = sink = self._make_sink()
            self.unanswered.append(sink)
            sink.start(command.AffectedSOPClassUID, command.AffectedSOPInstanceUID, syntax)
