"""A PACS on loopback that misbehaves on cue, tiny runs, and ways to send them."""

import os
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from io import BytesIO

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode, split_dataset
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.sop_class import StorageCommitmentPushModel, Verification

from dicom_node.network.adapter import Caller, adopt
from dicom_node.reading.support import XA
from dicom_node.results.xa import write_xa
from harness.programs import free_port, program, run
from harness.scripted import CUES

HOST = "127.0.0.1"


def tiny_run(path, cue=None, seed=0, **attributes):
    """Three frames of 64 x 64. Returns the data set, which is also saved at `path`."""
    frames = np.random.default_rng(seed).integers(0, 256, (3, 64, 64), np.uint8)
    return write_xa(path, frames, frame_ms=CUES.get(cue, 66.7), spacing_mm=(0.3, 0.3), **attributes)


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


class Pacs:
    """`answer(dataset)` gives the status of each C-STORE, or None to break off."""

    def __init__(self, port=0, refuses=(), ae_title="PACS", keeps_pixels=True, syntaxes=None):
        self._syntaxes = syntaxes
        self._keeps_pixels = keeps_pixels
        self.port, self.ae_title = port, ae_title
        self.answer = lambda dataset: 0
        self.on_commitment = None
        self.stored = {}
        self.offers = defaultdict(list)
        """A hash of every transfer's bytes by SOP Instance UID, whatever the answer."""
        self.bodies = {}
        """The last data set under each SOP Instance UID, as it was encoded."""
        self.proposed = []
        self._refuses = refuses
        self._ae = None

    def start(self):
        self._ae = AE(self.ae_title)
        self._ae.maximum_associations = 100
        self._ae.supported_contexts = [
            build_context(context.abstract_syntax, self._syntaxes)
            for context in AllStoragePresentationContexts
            if context.abstract_syntax.startswith(_RESULT_CLASSES)
            and context.abstract_syntax not in self._refuses
        ]
        self._ae.add_supported_context(Verification)
        handlers = [
            (evt.EVT_CONN_OPEN, lambda event: adopt(event.assoc, 60)),
            (
                evt.EVT_REQUESTED,
                lambda e: self.proposed.append(e.assoc.requestor.requested_contexts),
            ),
            (evt.EVT_C_STORE, self._on_store),
        ]
        if self.on_commitment:
            self._ae.add_supported_context(StorageCommitmentPushModel)
            handlers.append((evt.EVT_N_ACTION, self.on_commitment))
        server = self._ae.start_server((HOST, self.port), block=False, evt_handlers=handlers)
        self.port = server.server_address[1]
        return self

    def stop(self):
        if self._ae:
            self._ae.shutdown()
        self._ae = None

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def peer(self, **settings):
        address = {"ae_title": self.ae_title, "host": HOST, "port": self.port}
        return address | {"send_results": True, "deliver": "run"} | settings

    def of_modality(self, modality):
        return [stored for stored in list(self.stored.values()) if stored.Modality == modality]

    def _on_store(self, event):
        encoded = event.encoded_dataset()
        dataset = dcmread(BytesIO(encoded), stop_before_pixels=not self._keeps_pixels)
        self.offers[dataset.SOPInstanceUID].append(hash(encoded))
        if self._keeps_pixels:
            self.bodies[dataset.SOPInstanceUID] = event.encoded_dataset(include_meta=False)
        status = self.answer(dataset)
        if status is None:
            event.assoc.abort()
            return 0xC000
        if status in (0, 0x0111) or status >> 12 == 0xB:
            self.stored[dataset.SOPInstanceUID] = dataset
        return status


_RESULT_CLASSES = tuple(
    f"1.2.840.10008.5.1.4.1.1.{end}" for end in ("7", "11.1", "66.4", "88.3", "104.1")
)


@contextmanager
def calling(port, contexts=None, calling_ae="PACS", called_ae="ANGIONODE", address=HOST):
    contexts = contexts or [build_context(XA, ExplicitVRLittleEndian)]
    with socket.create_connection((HOST, port), 60, (address, 0)) as connection:
        association = Caller(calling_ae, connection, 60).call(called_ae, contexts)
        try:
            yield association
        finally:
            association.release()


def body_of(source):
    """The SOP class, SOP instance, transfer syntax and encoded data set of a file or data set."""
    if isinstance(source, Dataset):
        uids = source.SOPClassUID, source.SOPInstanceUID, ExplicitVRLittleEndian
        return *uids, encode(source, False, True)
    meta, offset = split_dataset(source)
    uids = meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID, meta.TransferSyntaxUID
    return *uids, source.read_bytes()[offset:]


def send(port, source, **titles):
    """The C-STORE status, or None when there was no answer."""
    sop_class, sop_instance, syntax, body = body_of(source)
    with calling(port, [build_context(sop_class, syntax)], **titles) as association:
        return store_bytes(association, sop_class, sop_instance, body)


def store_bytes(association, sop_class, sop_instance, body):
    """Sends any bytes as the data set, which pynetdicom itself would refuse to do."""
    if not association.is_established:
        return None
    association._reactor_checkpoint.clear()
    while not association._is_paused:
        time.sleep(0.0005)
    context_id = association.accepted_contexts[0].context_id
    association.dimse.send_msg(_request(sop_class, sop_instance, body), context_id)
    _, reply = association.dimse.get_msg(block=True)
    association._reactor_checkpoint.set()
    if reply is None:
        association.abort()
    return reply and reply.Status


@contextmanager
def half_sent(port, source, all_but_the_end=False):
    """Sends the first half of an object, and yields a call that sends the rest.

    If that call is not made, the connection is cut at the end of the block.
    """
    sop_class, sop_instance, syntax, body = body_of(source)
    message = C_STORE_RQ()
    message.primitive_to_message(_request(sop_class, sop_instance, body))
    pdus = [P_DATA_TF(data).encode() for data in message.encode_msg(1, 2048)]
    cut = -1 if all_but_the_end else len(pdus) // 2
    with calling(port, [build_context(sop_class, syntax)]) as association:
        if not association.is_established:
            raise ConnectionError("no association")
        connection = association.dul.socket.socket
        connection.sendall(b"".join(pdus[:cut]))
        replies = []
        association.bind(evt.EVT_DIMSE_RECV, lambda e: replies.append(e.message.command_set.Status))

        def finish():
            connection.sendall(b"".join(pdus[cut:]))
            return wait_until(lambda: replies)[0]

        yield finish
        if not replies:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            wait_until(lambda: not association.is_established)


def _request(sop_class, sop_instance, body):
    request = C_STORE()
    request.MessageID, request.Priority = 1, 2
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = sop_class, sop_instance
    request.DataSet = BytesIO(body)
    return request


@contextmanager
def storescp(folder, *options):
    """DCMTK's receiver, storing into `folder`. Yields its port."""
    port = free_port()
    folder.mkdir(exist_ok=True)

    def is_listening():
        with suppress(OSError), socket.create_connection((HOST, port)):
            return True

    command = [program("storescp"), "-q", *options, "-od", folder, str(port)]
    with subprocess.Popen(command, env=os.environ | {"TCP_NODELAY": "1"}) as server:
        try:
            wait_until(is_listening)
            yield port
        finally:
            server.kill()


def storescu(port, *arguments, check=True):
    """DCMTK's sender, as the peer PACS. `arguments` are options and files."""
    titles = ("-aet", "PACS", "-aec", "ANGIONODE")
    return run("storescu", *titles, HOST, port, *arguments, check=check)
