import socket
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest
from pydicom import Dataset, uid
from pynetdicom.sop_class import StorageCommitmentPushModel, StorageCommitmentPushModelInstance

from harness.node import all_jobs, running_node, settled, write_config
from harness.orthanc import running_orthanc
from harness.pacs import Pacs, send, tiny_run, wait_until
from storage import retention
from storage.queue import outbox, peers
from storage.records import history

KINDS = ["key_image", "seg", "sr", "picture", "presentation"]


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node")) as running:
        yield running


@pytest.fixture
def node(shared_node):
    yield shared_node
    shared_node.operations("test").erase_patient("SIMULATED")


@pytest.fixture
def pacs():
    with Pacs() as running:
        yield running


@pytest.fixture
def start(node, tmp_path):
    """Gives the node these peers, and sends it a run."""

    def send_run(*peers, **settings):
        write_config(node.config_path.parent, peers=list(peers), **settings)
        node.reload("test")
        assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
        return all_jobs(node.store)[-1].id

    return send_run


def deliveries(node, job_id):
    settled(node.store)
    return history.job_detail(node.store, job_id).deliveries


def answering(*statuses):
    remaining = list(statuses)
    return lambda dataset: remaining.pop(0) if remaining else 0


def test_warnings_and_already_stored_are_delivered(node, pacs, start):
    pacs.answer = answering(0xB000, 0xB006, 0xB007, 0x0111)
    sent = deliveries(node, start(pacs.peer()))
    assert [(each.kind, each.state) for each in sent] == [(kind, "delivered") for kind in KINDS]
    assert [len(offers) for offers in pacs.offers.values()] == [1] * 5


def test_no_room_and_silence_are_retried_with_the_same_bytes(node, pacs, start):
    pacs.answer = answering(0xA700, None, 0xA7FF)
    assert {each.state for each in deliveries(node, start(pacs.peer()))} == {"delivered"}
    assert sum(map(len, pacs.offers.values())) == 8
    assert [len(set(offers)) for offers in pacs.offers.values()] == [1] * 5


def test_a_refusal_is_shown_and_not_repeated_until_it_is_retried(node, pacs, start):
    pacs.answer = answering(0, 0xC123)
    job_id = start(pacs.peer())
    (failed,) = [each for each in deliveries(node, job_id) if each.state != "delivered"]
    assert (failed.kind, failed.state, failed.reason) == ("seg", "failed", "The peer answered C123")
    assert node.operations("test").status().peers["PACS"].failed == 1
    node.operations("test").retry(job_id)
    assert {each.state for each in deliveries(node, job_id)} == {"delivered"}
    assert sum(map(len, pacs.offers.values())) == 6


@pytest.mark.parametrize("status", [0xA700, None])
def test_one_kind_never_holds_up_another(node, pacs, start, tmp_path, status):
    """No wait ends in this test, so whatever had to wait would never arrive."""
    pacs.answer = lambda dataset: status if dataset.Modality == "SEG" else 0
    with (
        mock.patch.object(peers, "back_off_s", hour),
        mock.patch.object(outbox, "back_off_s", hour),
    ):
        start(pacs.peer(), delivery={"longest_wait_s": 3600})
        for _ in range(3):
            assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
        wait_until(lambda: len(pacs.stored) == 16)


def test_nor_does_a_kind_that_a_web_gateway_fails_on(node, pacs, start, tmp_path):
    stored = []

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            is_seg = uid.SegmentationStorage.encode() in body[:400]
            if not is_seg:
                stored.append(body)
            self.send_response(504 if is_seg else 200)
            self.end_headers()

    with (
        HTTPServer(("127.0.0.1", 0), Gateway) as server,
        mock.patch.object(peers, "back_off_s", hour),
        mock.patch.object(outbox, "back_off_s", hour),
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        web = {"name": "WEB", "url": f"http://127.0.0.1:{server.server_port}", "send_results": True}
        web["objects"] = ["seg", "sr"]
        try:
            start(pacs.peer(send_results=False), web, delivery={"longest_wait_s": 3600})
            assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
            # The key image and the SR of each run.
            wait_until(lambda: len(stored) == 4)
        finally:
            server.shutdown()


def hour(*_):
    return 3600


def test_a_peer_that_refuses_seg_gets_the_rest_and_only_what_is_sent_is_proposed(node, start):
    with Pacs(refuses=[uid.SegmentationStorage]) as pacs:
        sent = deliveries(node, start(pacs.peer(objects=["seg", "sr_3d"])))
    assert [(each.kind, each.state) for each in sent] == [
        ("key_image", "delivered"),
        ("seg", "failed"),
        ("sr_3d", "delivered"),
    ]
    assert [len({x.abstract_syntax for x in contexts}) for contexts in pacs.proposed] == [3]


def test_a_peer_that_prefers_implicit_vr_gets_each_object_as_it_was_made(node, pacs, start):
    sent = deliveries(node, start(pacs.peer()))
    assert {each.state for each in sent} == {"delivered"}
    for each in sent:
        made = node.store.spool.path(f"{each.folder}/{each.file_name}").read_bytes()
        assert made.endswith(pacs.bodies[each.sop_instance_uid])


def test_a_hung_peer_delays_no_other_and_gets_its_results_when_it_is_back(node, pacs, start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hung = Pacs(silent.getsockname()[1], ae_title="HUNG")
        start(hung.peer(), pacs.peer(), delivery={"timeout_s": 600})
        wait_until(lambda: len(pacs.stored) == 5)
    wait_until(lambda: node.operations("test").status().peers["HUNG"].problem)
    with hung:
        settled(node.store)
    assert hung.stored.keys() == pacs.stored.keys()
    wait_until(lambda: not node.operations("test").status().peers["HUNG"].problem)


def test_a_lost_result_file_fails_alone(node, pacs, start):
    job_id = start(pacs.peer())
    folder = node.store.spool.path(deliveries(node, job_id)[0].folder)
    (folder / "seg.dcm").unlink()
    (folder / "sr.dcm").write_text("damaged")
    node.operations("test").resend(job_id)
    assert [each.kind for each in deliveries(node, job_id) if each.state == "failed"] == KINDS[1:3]


def test_results_routed_back_and_repeats_start_no_work(node, pacs, start, tmp_path):
    start(pacs.peer())
    settled(node.store)
    assert retention.apply_retention(node.store, timedelta(0)) == 1
    for returned in [*pacs.stored.values(), tmp_path / "run.dcm"]:
        assert send(node.receiver.port, returned) == 0
    assert len(settled(node.store)) == 1
    node.operations("test").erase_patient("SIMULATED")
    for returned in pacs.stored.values():
        assert send(node.receiver.port, returned) == 0
    assert {job.state for job in settled(node.store)} == {"skipped"}
    assert sum(map(len, pacs.offers.values())) == 5


def test_a_reanalysis_makes_new_objects_that_name_their_predecessors(node, pacs, start):
    job_id = start(pacs.peer())
    settled(node.store)
    node.operations("test").reanalyse(job_id)
    settled(node.store)
    assert len(pacs.stored) == 10
    first, second = pacs.of_modality("SR")
    named = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert named.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_commitment_may_be_reported_on_the_same_association(node, start):
    def on_commitment(event):
        report = Dataset(event.action_information)
        arguments = (report, 1, StorageCommitmentPushModel, StorageCommitmentPushModelInstance)
        threading.Timer(0.1, event.assoc.send_n_event_report, arguments).start()
        return 0, None

    pacs = Pacs()
    pacs.on_commitment = on_commitment
    with pacs:
        assert all(
            each.committed_at for each in deliveries(node, start(pacs.peer(commitment=True)))
        )


@pytest.mark.parametrize("where", ["answer", "report"])
def test_commitment_that_lacks_resources_for_a_while_is_asked_for_again(node, start, where):
    requests = []

    def on_commitment(event):
        report, kind = Dataset(event.action_information), 1
        requests.append(report.TransactionUID)
        if len(requests) <= 4:
            if where == "answer":
                return 0x0213, None
            report.FailedSOPSequence, kind = report.ReferencedSOPSequence, 2
            del report.ReferencedSOPSequence
            for item in report.FailedSOPSequence:
                item.FailureReason = 0x0213
        arguments = (report, kind, StorageCommitmentPushModel, StorageCommitmentPushModelInstance)
        threading.Timer(0.1, event.assoc.send_n_event_report, arguments).start()
        return 0, None

    pacs = Pacs()
    pacs.on_commitment = on_commitment
    with pacs:
        sent = deliveries(node, start(pacs.peer(commitment=True, objects=["sr"])))
    assert [bool(each.committed_at) for each in sent] == [True]
    assert [len(offers) for offers in pacs.offers.values()] == [1]


def test_a_peer_without_commitment_is_shown(node, pacs, start):
    sent = deliveries(node, start(pacs.peer(commitment=True)))
    assert {each.reason for each in sent} == {"The peer does not offer storage commitment"}


def test_commitment_and_stow_rs_work_against_orthanc(node, pacs, start, tmp_path):
    caller = pacs.peer(send_results=False)
    with running_orthanc(tmp_path / "orthanc", {"ANGIONODE": node.receiver.port}) as at:
        dimse = {"ae_title": "ORTHANC", "host": "127.0.0.1", "port": at.dicom_port}
        committed = deliveries(
            node, start(caller, dimse | {"send_results": True, "commitment": True})
        )
        assert [bool(each.committed_at) for each in committed] == [True] * 7
        assert len(at.get("/instances")) == 7

        web = {"name": "WEB", "url": f"{at.url}/dicom-web", "send_results": True}
        wrong = {"name": "WRONG", "url": f"{at.url}/nowhere"}
        posted = deliveries(node, start(caller, web, wrong))
        assert [each.state for each in posted] == ["delivered"] * 7
        assert all(at.post("/tools/lookup", each.sop_instance_uid.encode()) for each in posted)
        assert node.operations("test").echo("WEB").problem is None
        assert "HTTP 404" in node.operations("test").echo("WRONG").problem
