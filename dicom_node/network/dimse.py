"""Calls a DICOM peer: C-ECHO, C-STORE and requests for storage commitment."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import Association, build_context, evt
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StorageCommitmentPushModel,
    StorageCommitmentPushModelInstance,
    Verification,
)

from dicom_node.config import Config, ConfigError, Peer
from dicom_node.network import tls, transport
from dicom_node.network.adapter import Caller
from dicom_node.network.outgoing import Answer, BrokenOffError, Parcel, PeerError, answer_to

SYNTAXES = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
SILENCE = "it broke off, or did not answer in time"


@contextmanager
def associate(
    config: Config, peer: Peer, contexts: list[PresentationContext], **options: Any
) -> Iterator[Association]:
    """Not established if the peer took the call but none of the contexts. Raises PeerError."""
    assert peer.ae_title and peer.host and peer.port
    timeout_s = config.delivery.timeout_s
    try:
        context = tls.client_context(config) if peer.tls else None
        connection = transport.connect(peer.host, peer.port, context, timeout_s)
    except (OSError, ConfigError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PeerError(f"cannot connect to {peer.host}:{peer.port}: {cause}") from error
    with connection:
        caller = Caller(config.listen.ae_title, connection, timeout_s)
        try:
            association = caller.call(peer.ae_title, contexts, **options)
        except OSError as error:
            raise PeerError(SILENCE) from error
        try:
            if association.is_rejected:
                reason = getattr(association.acceptor.primitive, "reason_str", "")
                raise PeerError(f"it rejected the association: {reason}")
            if not association.is_established and not association.rejected_contexts:
                raise PeerError(f"{SILENCE}; do both sides agree on TLS?")
            yield association
        finally:
            association.release()


class DimseDestination:
    def __init__(self, config: Config, peer: Peer) -> None:
        self._config, self._peer = config, peer

    def echo(self) -> None:
        with associate(self._config, self._peer, [build_context(Verification)]) as association:
            # A peer that takes the call but offers no C-ECHO has shown that it is there.
            if association.accepted_contexts:
                with _while_connected():
                    status = _status(association.send_c_echo())
                if status:
                    raise PeerError(f"it answered C-ECHO with {status:04X}")

    def send(self, parcels: Sequence[Parcel]) -> Generator[Answer, None, None]:
        classes = dict.fromkeys(parcel.sop_class_uid for parcel in parcels)
        # Given the choice, many a peer takes Implicit VR, and every object must be encoded again.
        contexts = [
            build_context(sop_class, syntax) for sop_class in classes for syntax in SYNTAXES
        ]
        with associate(self._config, self._peer, contexts) as association:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            for parcel in takewhile(lambda parcel: parcel.is_still_due(), parcels):
                if parcel.sop_class_uid not in accepted:
                    name = UID(parcel.sop_class_uid).name
                    yield Answer("refused", f"The peer does not accept {name}")
                    continue
                with _while_connected():
                    reply = association.send_c_store(dcmread(parcel.path))
                yield answer_to(_status(reply), str(reply.get("ErrorComment") or ""))

    @contextmanager
    def ask_to_commit(
        self, parcels: Sequence[Parcel], transaction_uid: str, on_report: Any
    ) -> Iterator[Answer]:
        """Keeps the association open within the block, as the report may come on it."""
        request = Dataset()
        request.TransactionUID = transaction_uid
        request.ReferencedSOPSequence = [Dataset() for _ in parcels]
        for item, parcel in zip(request.ReferencedSOPSequence, parcels, strict=True):
            item.ReferencedSOPClassUID = parcel.sop_class_uid
            item.ReferencedSOPInstanceUID = parcel.sop_instance_uid
        contexts = [build_context(StorageCommitmentPushModel, list(SYNTAXES))]
        handlers = [(evt.EVT_N_EVENT_REPORT, on_report)]
        with associate(self._config, self._peer, contexts, evt_handlers=handlers) as association:
            if not association.accepted_contexts:
                yield Answer("refused", "The peer does not offer storage commitment")
                return
            with _while_connected():
                reply, _ = association.send_n_action(
                    request, 1, StorageCommitmentPushModel, StorageCommitmentPushModelInstance
                )
            yield answer_to(_status(reply), "to the request for commitment")


@contextmanager
def _while_connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # pynetdicom's word for an association that has ended
        raise BrokenOffError(SILENCE) from error


def _status(reply: Dataset) -> int:
    if "Status" not in reply:
        raise BrokenOffError(SILENCE)
    return int(reply.Status)
