import socket
from contextlib import ExitStack

import pytest
from pynetdicom import build_context
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE, MaximumLengthNotification
from structlog.testing import capture_logs

from dicom_node.network import server
from dicom_node.reading.support import XA
from harness.node import CALLER, running_node
from harness.pacs import HOST, send, tiny_run, wait_until
from storage.records import history

ACCEPT, REJECT, ABORT = b"\2", b"\3", b"\7"


def request(called=b"ANGIONODE       ", calling=b"PACS            "):
    primitive, context = A_ASSOCIATE(), build_context(XA)
    context.context_id = 1
    primitive.application_context_name = "1.2.840.10008.3.1.1.1"
    primitive.called_ae_title = primitive.calling_ae_title = "X"
    primitive.presentation_context_definition_list = [context]
    primitive.user_information = [MaximumLengthNotification()]
    data = A_ASSOCIATE_RQ(primitive).encode()
    return data[:10] + called.ljust(16, b"\0") + calling.ljust(16, b"\0") + data[42:]


def answer(node, data):
    with socket.create_connection((HOST, node.receiver.port), 60) as connection:
        connection.sendall(data)
        return connection.recv(1)


def reasons(logs):
    return " ".join(entry["reason"] for entry in logs if entry["event"] == "connection failed")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running_node(
        tmp_path_factory.mktemp("node"), workers={"count": 0}, peers=[CALLER]
    ) as node:
        yield node


@pytest.mark.parametrize("calling", [b"PACS", b"PACS \0left\xffover"])
def test_titles_padded_with_nul_are_accepted(node, calling):
    assert answer(node, request(b"ANGIONODE", calling)) == ACCEPT


@pytest.mark.parametrize(
    ("titles", "entry"),
    [
        ({"calling": b" " * 16}, "(blank) from 127.0.0.1: it gave no valid AE title"),
        ({"calling": b"P\xc4CS\n"}, "(unreadable) from 127.0.0.1: it gave no valid AE title"),
        ({"called": b""}, "PACS from 127.0.0.1: it called '(blank)'"),
    ],
)
def test_a_blank_or_unreadable_title_is_rejected_and_recorded(node, titles, entry):
    assert answer(node, request(**titles)) == REJECT
    latest = history.search_audit(node.store, "rejected").rows[0]
    assert f"{latest.actor} {latest.detail}".startswith(entry)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x16\3\1\2\0\1", "agree on TLS"),
        (b"\1\0\xff\xff\xff\xff", "did not ask to associate"),
        (request()[:74] + b"\xee" * (len(request()) - 74), "not valid"),
    ],
    ids=["TLS", "endless", "damaged"],
)
def test_what_is_no_request_is_aborted_and_logged(node, data, reason):
    with capture_logs() as logs:
        assert answer(node, data) == ABORT
        wait_until(lambda: reason in reasons(logs))


def test_stalled_callers_give_way_to_a_peer_and_are_logged(node, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "HANDSHAKE_TIMEOUT_S", 3600)
    with capture_logs() as logs, ExitStack() as stack:
        for number in range(server.MAX_CONNECTIONS + 20):
            address = (HOST, node.receiver.port)
            stack.enter_context(socket.create_connection(address)).sendall(request()[: number % 40])
        assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
        assert reasons(logs).count("longest silent") >= 21


def test_a_silent_caller_is_cut_off_and_logged(node, monkeypatch):
    monkeypatch.setattr(server, "HANDSHAKE_TIMEOUT_S", 0.05)
    with capture_logs() as logs:
        assert answer(node, b"") == b""
    assert "silent for" in reasons(logs)
