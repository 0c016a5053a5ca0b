"""Delivery by study: one report when the study is quiet, and a new version when it changes."""

from collections import Counter
from itertools import pairwise

import pymupdf
import pytest

from harness.node import NodeProcess, all_jobs, files_in, running_node, settled, write_config
from harness.pacs import Pacs, send, tiny_run, wait_until
from harness.xa import edited, measurement_groups
from storage import backup
from storage.queue import reports

STUDY = "2.25.1"
FOREVER = {"quiet_s": 3600}


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node")) as running:
        yield running


@pytest.fixture
def pacs():
    with Pacs() as running:
        yield running


class Site:
    def __init__(self, node, pacs, folder):
        self.node, self.pacs, self.folder = node, pacs, folder
        self.store, self.operations = node.store, node.operations("test")
        self.configure(study=FOREVER)

    def configure(self, *others, **settings):
        peers = [self.pacs.peer(deliver="study"), *others]
        write_config(self.node.config_path.parent, peers=peers, **settings)
        self.node.reload("test")
        self.operations = self.node.operations("test")

    def receive(self, *numbers, **attributes):
        for number in numbers:
            path = self.folder / f"{number}.dcm"
            if not path.exists():
                tiny_run(path, seed=number, StudyInstanceUID=STUDY, SeriesNumber=number)
            assert send(self.node.receiver.port, edited(path, **attributes)) == 0
        wait_until(lambda: all(x.state not in ("queued", "running") for x in all_jobs(self.store)))

    def quiet(self, *others, **settings):
        self.configure(*others, **settings)
        jobs = settled(self.store)
        self.configure(*others, study=FOREVER, **settings)
        return jobs

    def render_while_the_pacs_is_down(self):
        self.pacs.stop()
        self.configure()
        wait_until(lambda: list(self.store.spool.root.glob("results/*/*/study-*-pdf.dcm")))
        wait_until(lambda: all(job.reported_with for job in all_jobs(self.store)))
        self.configure(study=FOREVER)


@pytest.fixture
def site(shared_node, pacs, tmp_path):
    yield Site(shared_node, pacs, tmp_path)
    for patient_id in {job.patient_id for job in all_jobs(shared_node.store)}:
        shared_node.operations("test").erase_patient(patient_id)
    assert files_in(shared_node.store, "results") == []


def boxes(report):
    return sorted(name for name in measurement_groups(report) if name.count(" ") == 2)


def series_of(pacs):
    return {stored.SeriesInstanceUID for stored in pacs.stored.values()}


def pdf_text(stored):
    return " ".join(pymupdf.open("pdf", stored.EncapsulatedDocument)[0].get_text().split())


def test_pictures_leave_at_once_and_the_rest_when_the_study_is_quiet(site, pacs):
    site.receive(2, 1)
    wait_until(lambda: len(pacs.stored) == 2)
    assert reports.claim(site.store, "test", 3600) is None
    assert [x.Modality for x in pacs.stored.values()] == ["OT", "OT"] and len(series_of(pacs)) == 1
    assert {job.delivery for job in all_jobs(site.store)} == {"waiting"}
    jobs = site.quiet()
    counts = Counter(stored.Modality for stored in pacs.stored.values())
    assert counts == {"OT": 3, "XA": 2, "SEG": 1, "SR": 1, "PR": 2, "DOC": 1}
    assert len(series_of(pacs)) == 6 and {job.delivery for job in jobs} == {"delivered"}
    assert boxes(pacs.of_modality("SR")[0]) == ["Lesion 1 (S1)", "Lesion 1 (S2)"]


def test_a_late_run_a_failed_one_and_a_reanalysis_each_make_a_version(site, pacs):
    site.receive(1)
    (job,) = site.quiet()
    site.receive(2)
    site.quiet()
    tiny_run(site.folder / "3.dcm", "raise", StudyInstanceUID=STUDY, SeriesNumber=3)
    site.configure(study=FOREVER, workers={"max_attempts": 1})
    site.receive(3)
    site.quiet()
    assert "1 of 3 runs failed" in pdf_text(pacs.of_modality("DOC")[-1])
    site.operations.reanalyse(job.id)
    site.quiet()
    versions = pacs.of_modality("SR")
    assert [x.InstanceNumber for x in versions] == [1, 2, 3, 4] and len(series_of(pacs)) == 6
    for earlier, later in pairwise(versions):
        (series,) = later.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        assert [x.ReferencedSOPInstanceUID for x in series[0x00081199]] == [earlier.SOPInstanceUID]
    assert {len(offers) for offers in pacs.offers.values()} == {1}


def test_resending_and_a_second_peer_get_the_same_bytes(site, pacs):
    site.receive(1, 2)
    jobs = site.quiet()
    first = dict(pacs.bodies)
    with Pacs(ae_title="OTHER") as other:
        peer = other.peer(deliver="study", send_results=False)
        site.configure(peer, study=FOREVER)
        for job in jobs:
            site.operations.resend(job.id, ["PACS", "OTHER"])
        site.quiet(peer)
        assert pacs.bodies == other.bodies == first
    assert {len(offers) for offers in pacs.offers.values()} == {2}


def test_a_peer_is_told_only_of_the_runs_that_were_routed_to_it(site, pacs):
    with Pacs(ae_title="LAB") as lab:
        peer = lab.peer(deliver="study", send_results=False, objects=["sr"])
        rules = [{"name": "second", "match": {"SeriesNumber": "2"}, "send_to": ["PACS", "LAB"]}]
        site.configure(peer, study=FOREVER, rules=rules)
        site.receive(1, 2)
        site.quiet(peer, rules=rules)
        assert [boxes(x) for x in lab.stored.values()] == [["Lesion 1 (S2)"]]
    assert [len(boxes(x)) for x in pacs.of_modality("SR")] == [2]


def test_a_hand_measurement_is_no_part_of_the_report(site, pacs):
    site.receive(1)
    measured = site.operations.measure(all_jobs(site.store)[0].id, 0, (10, 10, 50, 50))
    site.quiet()
    site.operations.resend(measured, ["PACS"])
    site.quiet()
    assert [x.SeriesDescription[:12] for x in pacs.of_modality("SR")] == [
        "QCA report, ",
        "QCA report S",
    ]


def test_a_run_that_moves_to_another_patient_leaves_in_no_report_of_the_first(site, pacs):
    site.receive(1, 2, PatientID="FIRST")
    site.render_while_the_pacs_is_down()
    site.receive(1, PatientID="SECOND")
    pacs.start()
    site.quiet()
    reported = {x.PatientID: boxes(x) for x in pacs.of_modality("SR")}
    assert reported == {"FIRST": ["Lesion 1 (S2)"], "SECOND": ["Lesion 1 (S1)"]}
    assert len(pacs.of_modality("SR")) == len(pacs.of_modality("DOC")) == 2
    assert len(series_of(pacs)) == 12


def test_a_report_that_waits_follows_a_corrected_name(site, pacs):
    site.receive(1, 2, PatientName="Wrong")
    site.render_while_the_pacs_is_down()
    site.receive(1, PatientName="Right")
    pacs.start()
    site.quiet()
    of_study = [x for x in pacs.stored.values() if x.Modality != "OT" or x.InstanceNumber > 1e5]
    assert len(of_study) == 8 and {str(x.PatientName) for x in of_study} == {"Right"}
    assert "Wrong" not in pdf_text(pacs.of_modality("DOC")[0])


def test_an_erased_run_is_in_no_report_that_is_kept_or_leaves(site, pacs, tmp_path):
    site.receive(1, 2)
    site.render_while_the_pacs_is_down()
    backup.back_up(site.store, tmp_path / "backups" / "angionode-2024-01-31")
    site.configure(study=FOREVER, housekeeping={"backup_dir": tmp_path / "backups"})
    erased = all_jobs(site.store)[0]
    site.operations.erase_run(erased.id)
    kept = [*site.store.spool.root.glob("results/*/*/*"), *tmp_path.glob("backups/*/results/*/*/*")]
    assert kept and not any(erased.sop_instance_uid.encode() in x.read_bytes() for x in kept)
    pacs.start()
    site.quiet()
    assert [boxes(x) for x in pacs.of_modality("SR")] == [["Lesion 1 (S2)"]]


def test_the_wait_survives_a_kill_and_retention(pacs, tmp_path):
    settings = {"peers": [pacs.peer(deliver="study")], "housekeeping": {"keep_days": 0}}
    with NodeProcess.configured(tmp_path, study=FOREVER, **settings) as node:
        assert send(node.port, tiny_run(tmp_path / "run.dcm")) == 0
        wait_until(lambda: pacs.stored)
    with NodeProcess.configured(tmp_path, **settings) as node, node.store() as store:
        settled(store)
    assert len(pacs.of_modality("SR")) == 1
    assert len(series_of(pacs)) == 6
