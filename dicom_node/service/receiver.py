"""The Storage and Verification SCP. Success is answered only once file and job are on disk."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog
from pydicom import Dataset
from pynetdicom import Association, evt
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import StorageServiceClass
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.config import Config, ConfigError
from dicom_node.network import access, adapter, tls
from dicom_node.network.messages import Provider
from dicom_node.network.server import Server
from dicom_node.network.transport import CONNECTION_CLOSED
from dicom_node.service import commitment
from dicom_node.service.arrivals import backfill_order
from dicom_node.service.incoming import SUCCESS, Incoming, RefusedError, arrived
from storage import audit
from storage.store import Store

log = structlog.get_logger()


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
        adapter.adopt(association, timeout_s)
        association.network_timeout = timeout_s
        association.dimse = provider = Provider(
            association, lambda: Incoming(self._store, self._config(), self._owner)
        )
        association.bind(evt.EVT_REQUESTED, self._on_request)
        association.bind(evt.EVT_SOP_COMMON, _as_storage)
        association.bind(evt.EVT_C_STORE, self._on_store)
        association.bind(evt.EVT_N_EVENT_REPORT, self._on_commitment)
        try:
            adapter.run_to_end(association)
        finally:
            provider.discard_unanswered()
            with self._lock:
                self._admitted.discard(association)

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
        config = self._config()
        mover = getattr(event.request, "MoveOriginatorApplicationEntityTitle", None)
        names_us = (mover or "").strip() == config.listen.ae_title
        try:
            with (
                arrived(event) as incoming,
                backfill_order(self._store, incoming.path, names_us) as order,
            ):
                admission = incoming.take(config, calling_ae, called_ae, order)
        except RefusedError as error:
            return self._refuse(calling_ae, error.status, str(error))
        log.info(admission.outcome, job=admission.job_id, calling_ae=calling_ae)
        return SUCCESS

    def _on_commitment(self, event: Event) -> tuple[int, None]:
        calling_ae, _ = _titles(event.assoc)
        names = [peer.name for peer in self._config().peers if peer.ae_title == calling_ae]
        return commitment.take_report(self._store, self._config(), names, event)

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
    provider = association.dimse
    is_receiving = isinstance(provider, Provider) and provider.unanswered
    return adapter.quiet_s(association) > 1 and not is_receiving


def _as_storage(event: Event) -> dict[str, SOPClassCommonExtendedNegotiation]:
    """Tells pynetdicom which service handles the storage classes that it does not know."""
    items = {}
    for context in event.assoc.acceptor.supported_contexts:
        if context.abstract_syntax and access.is_storage(context.abstract_syntax):
            item = items[str(context.abstract_syntax)] = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid = context.abstract_syntax
            item.service_class_uid = StorageServiceClass.uid
    return items
