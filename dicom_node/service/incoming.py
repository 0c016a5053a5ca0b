"""An object on its way in, by the receiver or by a backfill's C-GET: spooled, then taken in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import structlog
from pydicom import Dataset
from pydicom.filewriter import write_file_meta_info
from pynetdicom.dsutils import create_file_meta
from pynetdicom.events import Event
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.config import Config
from dicom_node.network.messages import Provider, Sink
from dicom_node.reading.header import read_header
from dicom_node.reading.support import SOP_CLASSES
from dicom_node.service import intake
from dicom_node.service.operations import is_disk_full
from dicom_node.service.routing import route
from engine.errors import UnreadableError
from storage.queue.intake import Admission, Instance, skip
from storage.queue.jobs import Order
from storage.spool import create_private, remove
from storage.store import Store

SUCCESS, OUT_OF_RESOURCES, TOO_LARGE, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xA701, 0xC000
HEADER_BYTES = 1 << 18
"""How much is written of an object that cannot be an angiogram: enough to record whose it is."""
DISK_CHECK_BYTES = 16 << 20

log = structlog.get_logger()


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Incoming(Sink):
    """Writes a data set into the spool as it arrives. After a problem it drops the rest."""

    def __init__(self, store: Store, config: Config, owner: str) -> None:
        self._store, self._config = store, config
        self.path = store.spool.partial(owner, ".dcm")
        self._size_bytes = self._next_disk_check = 0
        self._max_bytes = int(config.listen.max_object_mb * 1e6)
        self._write_error: OSError | None = None
        self._file: BinaryIO | None = None

    def start(self, sop_class: Any, sop_instance: Any, transfer_syntax: Any) -> None:
        self.sop_class, self._sop_instance = sop_class, sop_instance
        if sop_class not in SOP_CLASSES:
            self._max_bytes = HEADER_BYTES
        meta = create_file_meta(
            sop_class_uid=sop_class, sop_instance_uid=sop_instance, transfer_syntax=transfer_syntax
        )
        try:
            self._file = create_private(self.path).open("wb")
            self._file.write(b"\0" * 128 + b"DICM")
            write_file_meta_info(self._file, meta)  # type: ignore[arg-type]
        except OSError as error:
            self._write_error = error

    def write(self, data: Any) -> int:
        room = self._max_bytes - self._size_bytes
        self._size_bytes += len(data)
        if self._file and not self._write_error and room > 0:
            try:
                self._check_disk()
                self._file.write(memoryview(data)[:room])
            except OSError as error:
                # Its traceback would keep the PDU's buffers until a full garbage collection.
                self._write_error = error.with_traceback(None)
        return len(data)

    def end(self) -> None:
        """Raises the OSError of any write that failed."""
        if self._file:
            self._file.close()
        if self._write_error:
            raise self._write_error

    def discard(self) -> None:
        with suppress(OSError):
            self.end()
        with suppress(OSError):
            remove(self.path)

    def take(
        self, config: Config, calling_ae: str, called_ae: str, order: Order | None
    ) -> Admission:
        is_other = self.sop_class not in SOP_CLASSES
        if not is_other and self._size_bytes <= self._max_bytes:
            return intake.take(self._store, config, self.path, calling_ae, called_ae, order)
        # Only its start was written, which is enough for an object that is skipped.
        header = Dataset()
        with suppress(UnreadableError):
            header = read_header(self.path)
        header.SOPClassUID = self.sop_class
        reason = route(config, header, calling_ae, called_ae).skip_reason
        if reason is None or not (is_other or "Rows" in header):
            limit = f"{self._max_bytes / 1e6:g} MB"
            raise RefusedError(TOO_LARGE, f"the object is over the limit of {limit}")
        named = Instance(intake.storable(self._sop_instance))
        instance = intake.describe(header) if header.get("SOPInstanceUID") else named
        return skip(self._store, instance, calling_ae, reason)

    def _check_disk(self) -> None:
        if self._size_bytes > self._next_disk_check:
            self._next_disk_check = self._size_bytes + DISK_CHECK_BYTES
            if is_disk_full(self._store, self._config):
                raise OSError("less is free than housekeeping.min_free_gb")


@contextmanager
def arrived(event: Event) -> Iterator[Incoming]:
    """The object of a C-STORE request, which is discarded unless the block takes it.

    Whatever fails, in the transfer or in the block, is raised as a `RefusedError`.
    """
    incoming, provider = getattr(event.request, "DataSet", None), event.assoc.dimse
    assert isinstance(provider, Provider)
    if not isinstance(incoming, Incoming):
        raise RefusedError(CANNOT_UNDERSTAND, "the request has no data set")
    try:
        incoming.end()
        yield incoming
    except RefusedError:
        raise
    except UnreadableError as error:
        raise RefusedError(CANNOT_UNDERSTAND, str(error)) from error
    except (OSError, SQLAlchemyError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "orig", error)
        raise RefusedError(OUT_OF_RESOURCES, f"cannot store it: {cause}") from error
    except Exception as error:
        log.exception("intake failed")
        raise RefusedError(CANNOT_UNDERSTAND, "the header cannot be understood") from error
    finally:
        incoming.discard()
        provider.unanswered.remove(incoming)
