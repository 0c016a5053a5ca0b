import errno
import os
import socket
import stat
import tempfile
from contextlib import ExitStack

import pytest
from pydicom import Dataset, uid
from pynetdicom import build_context
from pynetdicom.sop_class import PatientRootQueryRetrieveInformationModelFind

from dicom_node.reading.support import TRANSFER_SYNTAXES, XA
from harness.node import CALLER, all_jobs, files_in, running_node, write_config
from harness.pacs import (
    body_of,
    calling,
    half_sent,
    send,
    store_bytes,
    storescu,
    tiny_run,
    wait_until,
)
from storage.queue import intake
from storage.records import history

IDLE = {"workers": {"count": 0}, "peers": [CALLER]}


@pytest.fixture
def node(tmp_path):
    with running_node(tmp_path, **IDLE) as running:
        yield running


@pytest.fixture
def xa(tmp_path):
    return tiny_run(tmp_path / "run.dcm")


def reconfigure(node, **settings):
    write_config(node.config_path.parent, **IDLE | settings)
    node.reload("test")


def test_stored_bytes_equal_sent_bytes_and_are_private(node, xa):
    assert send(node.receiver.port, xa) == 0
    (job,) = all_jobs(node.store)
    path = node.store.spool.path(job.file)
    assert body_of(path) == body_of(xa)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (job.state, job.source, job.frames) == ("queued", "PACS", 3)


def test_no_sender_s_text_forms_a_path(node, xa, tmp_path):
    xa.SOPInstanceUID = xa.StudyInstanceUID = xa.PatientID = "../../../escaped"
    assert send(node.receiver.port, xa) == 0
    assert not list(tmp_path.parent.rglob("*escaped*"))
    assert len(files_in(node.store, "runs/")) == 1


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        ("ISO_IR 144", "Люксембург^Роза"),
        ("ISO_IR 100", "Müller^Jérôme"),
    ],
)
def test_names_are_recorded_unchanged(node, tmp_path, character_set, name):
    tiny_run(tmp_path / "run.dcm", SpecificCharacterSet=character_set, PatientName=name)
    assert send(node.receiver.port, tmp_path / "run.dcm") == 0
    assert all_jobs(node.store)[0].patient_name == name


def test_bad_input_is_refused_with_a_reason_and_blocks_nothing(node, xa):
    sop_class, sop_instance, _, body = body_of(xa)
    no_pixels = body[: body.index(b"\xe0\x7f\x10\x00")]
    with calling(node.receiver.port) as association:
        for bad in (b"not DICOM at all", body[:300], body[:-1000], no_pixels):
            assert store_bytes(association, sop_class, sop_instance, bad) == 0xC000
        assert store_bytes(association, sop_class, sop_instance, body) == 0
    assert [job.state for job in all_jobs(node.store)] == ["queued"]
    assert len(files_in(node.store)) == 1
    assert history.search_audit(node.store, "cut short in its pixel data").rows


@pytest.mark.parametrize("failing", ["fsync", "database", "reserve"])
def test_success_is_never_answered_for_what_is_not_on_disk(node, xa, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if failing == "reserve":
        reconfigure(node, housekeeping={"min_free_gb": 100_000})
    else:
        monkeypatch.setattr(*((os, "fsync") if failing == "fsync" else (intake, "_add")), full)
    assert send(node.receiver.port, xa) == 0xA700
    assert all_jobs(node.store) == files_in(node.store, "partial") == []
    monkeypatch.undo()
    reconfigure(node)
    assert send(node.receiver.port, xa) == 0


def test_an_aborted_transfer_leaves_nothing_and_can_be_repeated(node, xa, tmp_path, monkeypatch):
    (tmp_path / "system").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "system"))
    with half_sent(node.receiver.port, xa):
        wait_until(lambda: files_in(node.store, "partial"))
    wait_until(lambda: not files_in(node.store))
    assert not list((tmp_path / "system").iterdir())
    assert send(node.receiver.port, xa) == 0


def test_a_reload_drops_no_transfer(node, xa):
    with half_sent(node.receiver.port, xa) as finish:
        reconfigure(node, peers=[CALLER | {"ae_title": "NEW"}])
        assert finish() == 0
    assert send(node.receiver.port, xa) is None
    assert send(node.receiver.port, xa, calling_ae="NEW") == 0


def test_the_rest_of_a_study_is_recorded_as_skipped_and_not_kept(node, tmp_path):
    reconfigure(node, listen={"max_object_mb": 0.1})
    classes = [uid.XRayRadiationDoseSRStorage, uid.CTImageStorage, "1.3.6.1.4.1.99999.1"]
    for sop_class in [*classes, uid.SecondaryCaptureImageStorage]:
        other = tiny_run(tmp_path / "other.dcm", SOPClassUID=sop_class, NumberOfFrames=1)
        other.PixelData = bytes(1 << 20)
        assert send(node.receiver.port, other) == 0
    assert send(node.receiver.port, tiny_run(tmp_path / "wide.dcm", Columns=4000)) == 0
    recording = {"SOPClassUID": uid.MultiFrameTrueColorSecondaryCaptureImageStorage, "Rows": 7}
    assert send(node.receiver.port, tiny_run(tmp_path / "recording.dcm", **recording)) == 0
    jobs = all_jobs(node.store)
    assert [(job.state, job.patient_id) for job in jobs] == [("skipped", "SIMULATED")] * 6
    assert "Radiation Dose" in jobs[0].reason
    assert "a still" in jobs[3].reason
    assert files_in(node.store) == []


def test_a_run_over_the_size_limit_is_refused(node, xa):
    reconfigure(node, listen={"max_object_mb": 0.01})
    assert send(node.receiver.port, xa) == 0xA701
    assert all_jobs(node.store) == files_in(node.store) == []


def test_a_repeat_is_known_through_an_archive_s_stamps_but_other_pixels_are_not(node, xa, tmp_path):
    assert send(node.receiver.port, xa) == 0
    xa.private_block(0x0011, "ARCHIVE", create=True).add_new(1, "LO", "stamp")
    xa.InstanceCoercionDateTime = "20260101"
    xa.save_as(tmp_path / "stamped.dcm")
    storescu(node.receiver.port, "--propose-implicit", tmp_path / "stamped.dcm")
    assert len(all_jobs(node.store)) == 1
    xa.DistanceSourceToPatient = 600
    assert send(node.receiver.port, xa) == 0
    xa.PixelData = xa.PixelData[:-1] + bytes([xa.PixelData[-1] ^ 1])
    assert send(node.receiver.port, xa) == 0
    assert [(job.state, job.is_in_doubt) for job in all_jobs(node.store)] == [
        ("queued", None),
        ("queued", True),
    ]


def test_only_syntaxes_that_decode_are_accepted_for_runs(node):
    contexts = [build_context(XA, syntax) for syntax in (*TRANSFER_SYNTAXES, uid.MPEG2MPML)]
    contexts.append(build_context(uid.VideoEndoscopicImageStorage, uid.MPEG2MPML))
    contexts.append(build_context(PatientRootQueryRetrieveInformationModelFind))
    with calling(node.receiver.port, contexts) as association:
        accepted = [context.transfer_syntax[0] for context in association.accepted_contexts]
        assert accepted == [*TRANSFER_SYNTAXES, uid.MPEG2MPML]
        assert association.accepted_contexts[-1].abstract_syntax != XA


@pytest.mark.parametrize(
    ("caller", "reason"),
    [
        ({"calling_ae": "STRANGER"}, "AE title is not among the peers"),
        ({"called_ae": "SOMEONE"}, "not this node's AE title"),
        ({"address": "127.0.0.2"}, "its address is neither"),
    ],
)
def test_only_listed_peers_may_call(node, caller, reason):
    for _ in range(2):
        with calling(node.receiver.port, **caller) as association:
            assert association.is_rejected
    (entry,) = history.search_audit(node.store, "rejected").rows
    assert reason in entry.detail
    assert node.operations("test").status().totals["rejected"] == 2


def test_aliases_and_further_addresses_are_honoured(node, xa):
    peer = CALLER | {"host": "localhost", "addresses": ["127.0.0.2/31"]}
    reconfigure(node, peers=[peer], listen={"aliases": ["RESEARCH"]})
    assert send(node.receiver.port, xa, address="127.0.0.3", called_ae="RESEARCH") == 0
    assert send(node.receiver.port, xa) == 0


def test_associations_are_limited_and_idle_ones_ended(node, xa):
    reconfigure(node, listen={"max_associations": 1, "idle_timeout_s": 2})
    with calling(node.receiver.port) as idle:
        with calling(node.receiver.port) as second:
            assert second.acceptor.primitive.result == 2
        wait_until(lambda: not idle.is_established)
    wait_until(lambda: send(node.receiver.port, xa) == 0)


def test_a_sender_that_stalls_in_an_object_is_cut_off(node, xa):
    reconfigure(node, listen={"idle_timeout_s": 1})
    with half_sent(node.receiver.port, xa):
        wait_until(lambda: files_in(node.store))
        wait_until(lambda: not files_in(node.store))


def test_callers_that_do_not_speak_dicom_take_no_place(node, xa):
    address = ("127.0.0.1", node.receiver.port)
    with ExitStack() as stack:
        for opening in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\x01\x00\xff\xff\xff\xff", b"\x04\x00"):
            stack.enter_context(socket.create_connection(address)).sendall(opening)
        assert send(node.receiver.port, xa) == 0
    wait_until(lambda: not node.receiver.server.active_associations, 8)


def test_an_object_with_nothing_but_its_uids_is_refused(node):
    with calling(node.receiver.port) as association:
        empty = Dataset()
        empty.SOPClassUID, empty.SOPInstanceUID = XA, "1.2"
        assert store_bytes(association, *body_of(empty)[:2], body_of(empty)[3]) == 0xC000
