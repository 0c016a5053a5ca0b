"""The Storage and Verification SCP. Success is answered only once file and job are on disk."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog
from pydicom import Dataset
from pynetdicom import Association, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import StorageServiceClass
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.config import Config, ConfigError
from dicom_node.network import access, tls
from dicom_node.network.incoming import Incoming, Provider
from dicom_node.network.server import Server
from dicom_node.network.transport import CONNECTION_CLOSED, Socket
from dicom_node.reading.header import read_header
from dicom_node.reading.support import SOP_CLASSES
from dicom_node.service import commitment, intake
from dicom_node.service.arrivals import backfill_order
from dicom_node.service.operations import is_disk_full
from dicom_node.service.routing import route
from engine.errors import UnreadableError
from storage.queue.intake import Admission, Instance, skip
from storage.queue.jobs import Order
from storage.records import audit
from storage.store import Store

SUCCESS, OUT_OF_RESOURCES, TOO_LARGE, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xA701, 0xC000

log = structlog.get_logger()


class TooLargeError(Exception):
    pass


class Receiver:
    def __init__(self, store: Store, current_config: Callable[[], Config], owner: str) -> None:
        self._store, self._config, self._owner = store, current_config, owner
        self._lock = threading.Lock()
        self._admitted: set[Association] = set()
        listen = current_config().listen
        context = tls.server_context(current_config())
        try:
            self.server = Server(listen.host, listen.port, self._converse)
        except OSError as error:
            raise ConfigError(
                f"listen: cannot listen on {listen.host}:{listen.port}: {error.strerror}. "
                "Stop what is using the port, or choose another host or port."
            ) from error
        self.server.tls = context
        self.port: int = self.server.server_address[1]

    def start(self) -> None:
        threading.Thread(target=self.server.serve_forever, args=(0.1,), daemon=True).start()

    def stop(self, deadline: float) -> None:
        """Takes no new calls, lets transfers end until the deadline, and closes idle callers."""
        self.server.shutdown()
        while associations := self.server.active_associations:
            for association in associations:
                if time.monotonic() > deadline or _is_idle(association):
                    association.dul.event_queue.put(CONNECTION_CLOSED)
            if time.monotonic() > deadline:
                return
            time.sleep(0.05)

    def _converse(self, association: Association) -> None:
        timeout_s = self._config().listen.idle_timeout_s
        Socket.adopt(association, timeout_s)
        association.network_timeout = timeout_s
        association.dimse = provider = Provider(association, self._make_incoming)
        association.bind(evt.EVT_REQUESTED, self._on_request)
        association.bind(evt.EVT_SOP_COMMON, _as_storage)
        association.bind(evt.EVT_C_STORE, self._on_store)
        association.bind(evt.EVT_N_EVENT_REPORT, self._on_commitment)
        association.dul.daemon = True
        try:
            association.start()
            # Waiting on the connection's own thread frees the place of a caller that hangs up
            # before it asks to associate, such as a port monitor.
            association._dul_ready.wait()
            association.dul.join()
            if association.requestor.primitive is None:
                association.dul.to_user_queue.put(None)  # type: ignore[arg-type]
            association.join()
        finally:
            provider.discard_unanswered()
            with self._lock:
                self._admitted.discard(association)

    def _make_incoming(self) -> Incoming:
        config = self._config()
        return Incoming(
            self._store.spool.partial(self._owner, ".dcm"),
            int(config.listen.max_object_mb * 1e6),
            lambda: is_disk_full(self._store, config),
        )

    def _on_request(self, event: Event) -> None:
        association, config = event.assoc, self._config()
        calling_ae, called_ae = _titles(association)
        address = association.requestor.address
        # pynetdicom carries on after an error here, and then finds nothing that it may accept.
        association.acceptor.supported_contexts = []
        rejection = access.check_caller(config, calling_ae, called_ae, address)
        if rejection is None:
            with self._lock:
                if sum(map(_is_open, self._admitted)) < config.listen.max_associations:
                    self._admitted.add(association)
                else:
                    rejection = access.BUSY
        if rejection:
            log.warning("rejected", calling_ae=calling_ae, address=address, reason=rejection.reason)
            self._note(calling_ae, "rejected", f"from {address}: {rejection.reason}")
            association.acse.send_reject(*rejection.codes)
            association.kill()
        else:
            proposed = association.requestor.requested_contexts
            commits = any(peer.commitment for peer in config.peers if peer.ae_title == calling_ae)
            association.acceptor.supported_contexts = access.offer(proposed, commits)

    def _on_store(self, event: Event) -> int | Dataset:
        calling_ae, called_ae = _titles(event.assoc)
        request, provider = event.request, event.assoc.dimse
        assert isinstance(request, C_STORE) and isinstance(provider, Provider)
        incoming = request.DataSet
        if not isinstance(incoming, Incoming):
            return self._refuse(calling_ae, CANNOT_UNDERSTAND, "the request has no data set")
        try:
            incoming.end()
            if incoming.write_error:
                raise incoming.write_error
            mover = request.MoveOriginatorApplicationEntityTitle
            names_us = (mover or "").strip() == self._config().listen.ae_title
            with backfill_order(self._store, incoming.path, names_us) as order:
                admission = self._take(incoming, request, calling_ae, called_ae, order)
        except TooLargeError:
            limit = f"{incoming.max_bytes / 1e6:g} MB"
            return self._refuse(calling_ae, TOO_LARGE, f"the object is over the limit of {limit}")
        except UnreadableError as error:
            return self._refuse(calling_ae, CANNOT_UNDERSTAND, str(error))
        except (OSError, SQLAlchemyError) as error:
            cause = getattr(error, "strerror", None) or getattr(error, "orig", error)
            return self._refuse(calling_ae, OUT_OF_RESOURCES, f"cannot store it: {cause}")
        except Exception:
            log.exception("intake failed", calling_ae=calling_ae)
            return self._refuse(calling_ae, CANNOT_UNDERSTAND, "the header cannot be understood")
        finally:
            incoming.discard()
            provider.unanswered.remove(incoming)
        log.info(admission.outcome, job=admission.job_id, calling_ae=calling_ae)
        return SUCCESS

    def _take(
        self,
        incoming: Incoming,
        request: C_STORE,
        calling_ae: str,
        called_ae: str,
        order: Order | None,
    ) -> Admission:
        config = self._config()
        is_other = request.AffectedSOPClassUID not in SOP_CLASSES
        if not is_other and not incoming.is_cut:
            return intake.take(self._store, config, incoming.path, calling_ae, called_ae, order)
        # Only its start was written, which is enough for an object that is skipped.
        header = Dataset()
        with suppress(UnreadableError):
            header = read_header(incoming.path)
        header.SOPClassUID = request.AffectedSOPClassUID
        reason = route(config, header, calling_ae, called_ae).skip_reason
        if reason is None or not (is_other or "Rows" in header):
            raise TooLargeError
        named = Instance(intake.storable(request.AffectedSOPInstanceUID))
        instance = intake.describe(header) if header.get("SOPInstanceUID") else named
        return skip(self._store, instance, calling_ae, reason)

    def _on_commitment(self, event: Event) -> tuple[int, None]:
        calling_ae, _ = _titles(event.assoc)
        names = [peer.name for peer in self._config().peers if peer.ae_title == calling_ae]
        return commitment.take_report(self._store, names, event)

    def _refuse(self, calling_ae: str, status: int, reason: str) -> Dataset:
        log.warning("refused", calling_ae=calling_ae, status=f"{status:04X}", reason=reason)
        self._note(calling_ae, "refused", f"{status:04X}: {reason}")
        reply = Dataset()
        reply.Status = status
        reply.ErrorComment = reason.encode("ascii", "replace").decode().replace("\\", "/")[:64]
        return reply

    def _note(self, calling_ae: str, action: str, detail: str) -> None:
        # On a full disk the log is the only record.
        with suppress(SQLAlchemyError):
            audit.note_refusal(self._store, calling_ae, action, detail)


def _titles(association: Association) -> tuple[str, str]:
    request = association.requestor.primitive
    assert request
    return request.calling_ae_title.strip(), request.called_ae_title.strip()


def _is_open(association: Association) -> bool:
    return not (association.is_released or association.is_aborted)


def _is_idle(association: Association) -> bool:
    timer, provider = association.dul._idle_timer, association.dimse
    quiet_s = (timer.timeout or 0) - timer.remaining
    return quiet_s > 1 and not (isinstance(provider, Provider) and provider.unanswered)


def _as_storage(event: Event) -> dict[str, SOPClassCommonExtendedNegotiation]:
    """Tells pynetdicom which service handles the storage classes that it does not know."""
    items = {}
    for context in event.assoc.acceptor.supported_contexts:
        if context.abstract_syntax and access.is_storage(context.abstract_syntax):
            item = items[str(context.abstract_syntax)] = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid = context.abstract_syntax
            item.service_class_uid = StorageServiceClass.uid
    return items
