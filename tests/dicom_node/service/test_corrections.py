"""A PACS sends a run again, with the real readers, codecs and renderers."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from harness.node import files_in, running_node, settled, write_config
from harness.pacs import Pacs, send, tiny_run, wait_until
from harness.programs import run
from harness.xa import edited
from storage import retention, schema
from storage.errors import StorageError
from storage.records import history
from storage.spool import remove

ENCODERS = [("dcmcjpeg", "+e1"), ("dcmcjpls", "+el"), ("dcmcrle",), ("dcmconv", "+tb")]


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node")) as running:
        yield running


@pytest.fixture
def pacs():
    with Pacs() as running:
        yield running


@pytest.fixture
def node(shared_node, pacs):
    write_config(shared_node.config_path.parent, peers=[pacs.peer()])
    shared_node.reload("test")
    yield shared_node
    for job in settled(shared_node.store):
        shared_node.operations("test").erase_patient(job.patient_id)


@pytest.fixture
def path(tmp_path):
    tiny_run(tmp_path / "run.dcm", PatientID="WRONG-ID", PatientName="Wrong^Name")
    return tmp_path / "run.dcm"


def receive(node, path):
    assert send(node.receiver.port, path) == 0


def encoded(path, command):
    run(*command, path, path.with_name("encoded.dcm"))
    return path.with_name("encoded.dcm")


def wait_for_analysis(node):
    wait_until(lambda: history.search_jobs(node.store, state="analysed").rows)


@pytest.mark.parametrize("encoder", [None, ENCODERS[0]])
def test_results_follow_a_corrected_patient_id_and_erasing_it_leaves_nothing(
    node, pacs, path, encoder
):
    pacs.stop()
    receive(node, path)
    wait_for_analysis(node)
    edited(path, PatientID="RIGHT-ID")
    receive(node, encoded(path, encoder) if encoder else path)
    pacs.start()
    (job,) = settled(node.store)
    node.operations("test").resend(job.id)
    settled(node.store)
    assert [stored.PatientID for stored in pacs.stored.values()] == ["RIGHT-ID"] * 5
    assert node.operations("test").erase_patient("RIGHT-ID").objects == 1
    for file in filter(lambda x: x.is_file(), node.store.spool.root.rglob("*")):
        assert not any(text in file.read_bytes() for text in (b"WRONG-ID", b"RIGHT-ID", b"Wrong^"))


@pytest.mark.parametrize("patient_id", ["RIGHT-ID", "OPTED-OUT"])
def test_a_correction_that_is_lossy_or_skipped_withdraws_what_waits(node, pacs, path, patient_id):
    rule = {"name": "opted out", "match": {"PatientID": "OPTED-OUT"}, "action": "skip"}
    write_config(node.config_path.parent, peers=[pacs.peer()], rules=[rule])
    node.reload("test")
    pacs.stop()
    receive(node, path)
    wait_for_analysis(node)
    edited(path, PatientID=patient_id, StudyInstanceUID="2.25.7")
    receive(node, encoded(path, ("dcmcjpeg", "+eb", "+un")))
    pacs.start()
    old, _ = settled(node.store)
    assert [x.PatientID for x in pacs.stored.values()] == ["RIGHT-ID"] * 5 * (
        patient_id == "RIGHT-ID"
    )
    assert old.delivery == "not sent" and "another identity" in old.delivery_note
    assert node.operations("test").erase_patient(patient_id).objects == 2


@pytest.mark.parametrize(
    ("change", "sent"),
    [
        ({"PatientBirthDate": "19510203"}, 0),
        ({"PatientSex": "M", "StationName": "SKIPPED"}, 0),
        ({"PatientBirthDate": "", "StationName": "SKIPPED"}, 5),
    ],
)
def test_so_does_one_of_the_birth_date_or_the_sex_alone(node, pacs, path, change, sent):
    rule = {"name": "skipped", "match": {"StationName": "SKIPPED"}, "action": "skip"}
    write_config(node.config_path.parent, peers=[pacs.peer()], rules=[rule])
    node.reload("test")
    pacs.stop()
    receive(node, edited(path, PatientBirthDate="19500203", PatientSex="F"))
    wait_for_analysis(node)
    receive(node, encoded(edited(path, **change), ("dcmcjpeg", "+eb", "+un")))
    pacs.start()
    _, copy = settled(node.store)
    assert copy.state == ("skipped" if "StationName" in change else "held")
    assert len(pacs.stored) == sent


def test_a_correction_stops_an_object_while_its_peer_is_slow_to_take_the_call(node, pacs, path):
    class Calls(list):
        def append(self, contexts):
            if not self:
                receive(node, lossy)
            super().append(contexts)

    corrected = edited(Path(shutil.copy(path, path.with_name("copy.dcm"))), PatientID="RIGHT-ID")
    lossy, pacs.proposed = encoded(corrected, ("dcmcjpeg", "+eb", "+un")), Calls()
    receive(node, path)
    wait_until(lambda: pacs.proposed)
    settled(node.store)
    assert [stored.PatientID for stored in pacs.stored.values()] == ["RIGHT-ID"] * 5


def test_a_corrected_name_doubles_nothing_and_a_late_mask_names_the_old_key_image(node, pacs, path):
    pacs.answer = lambda dataset: 0xC000 if dataset.Modality == "SEG" else 0
    receive(node, path)
    settled(node.store)
    pacs.answer = lambda dataset: 0
    receive(node, edited(path, PatientName="Right^Name"))
    assert [job.patient_name for job in settled(node.store)] == ["Right^Name"]
    assert len(pacs.stored) == 5
    (mask,) = pacs.of_modality("SEG")
    assert mask.PatientName == "Right^Name"
    (image,) = mask.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert image.ReferencedSOPInstanceUID in pacs.stored


def test_a_corrected_scale_gets_a_report_that_names_its_predecessor(node, pacs, path):
    receive(node, path)
    settled(node.store)
    receive(node, edited(path, ImagerPixelSpacing=[0.2, 0.2]))
    settled(node.store)
    assert ["PredecessorDocumentsSequence" in x for x in pacs.of_modality("SR")] == [False, True]


def test_every_lossless_encoding_is_the_same_run_and_other_pixels_are_not(node, pacs, path):
    receive(node, path)
    (job,) = settled(node.store)
    wait_until(lambda: node.store.row(schema.instances.select()).pixel_digest)
    assert retention.apply_retention(node.store, timedelta(0)) == 1
    for encoder in ENCODERS:
        receive(node, encoded(path, encoder))
        assert [(x.id, bool(x.file)) for x in settled(node.store)] == [(job.id, True)], encoder
    wait_until(lambda: len(files_in(node.store, "runs")) == 1)
    receive(node, encoded(path, ("dcmcjpeg", "+eb", "+un")))
    assert [x.state for x in settled(node.store)] == ["analysed", "held"]
    assert sum(map(len, pacs.offers.values())) == 5


@pytest.mark.parametrize("is_recorded", [True, False])
def test_sending_a_run_again_brings_it_back(node, pacs, path, is_recorded):
    receive(node, path)
    (job,) = settled(node.store)
    if is_recorded:
        retention.apply_retention(node.store, timedelta(0))
        with pytest.raises(StorageError, match="Send it again"):
            node.operations("test").reanalyse(job.id)
    else:
        remove(node.store.spool.path(job.file))
    receive(node, path)
    node.operations("test").reanalyse(job.id)
    assert [x.state for x in settled(node.store)] == ["analysed"] * 2


def test_erasing_finds_what_a_crash_left_of_that_patient_alone(node, path):
    def leave(**attributes):
        left = node.store.spool.partial("killed", ".dcm")
        left.write_bytes(edited(path, **attributes).read_bytes()[:-5000])
        return left

    theirs, namesake = leave(IssuerOfPatientID="A"), leave(IssuerOfPatientID="B")
    other = leave(PatientID="WRONG-ID-2", IssuerOfPatientID="A")
    node.operations("test").erase_patient("WRONG-ID", "A")
    assert [left.exists() for left in (theirs, namesake, other)] == [False, True, True]
    remove(namesake), remove(other)
