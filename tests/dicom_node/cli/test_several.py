import pytest
from typer.testing import CliRunner

from dicom_node.cli import app
from harness.node import all_jobs, running_node, settled
from harness.pacs import Pacs, send, tiny_run


@pytest.fixture
def node(tmp_path):
    """With three jobs, whose results the PACS has refused."""
    with Pacs() as pacs, running_node(tmp_path, peers=[pacs.peer()]) as node:
        pacs.answer = lambda dataset: 0xC000
        for patient_id in ("ANNA", "ANNA", "BERT"):
            send(node.receiver.port, tiny_run(tmp_path / "run.dcm", PatientID=patient_id))
        settled(node.store)
        pacs.answer = lambda dataset: 0
        yield node


def invoke(node, *arguments, **options):
    return CliRunner().invoke(app, [*arguments, "--config", str(node.config_path)], **options)


def deliveries(node):
    return [job.delivery for job in settled(node.store)]


def test_one_job_that_cannot_be_acted_on_stops_no_other(node):
    result = invoke(node, "retry", "1", "99", "3", "1")
    assert result.exit_code == 1 and "no job 99" in result.output
    assert deliveries(node) == ["delivered", "not delivered", "delivered"]
    assert invoke(node, "dismiss", "1", "2").exit_code == 1
    assert deliveries(node) == ["delivered", "not sent", "delivered"]


def test_a_filter_is_confirmed_and_takes_each_run_once(node):
    for arguments in ((), ("--search", " ", "--yes"), ("1", "--state", "held")):
        assert invoke(node, "dismiss", *arguments).exit_code == 2
    assert "No job matches" in invoke(node, "retry", "--state", "held").output
    assert "Give up 3 jobs?" in invoke(node, "dismiss", "--state", "undelivered", input="n").output
    assert deliveries(node) == ["not delivered"] * 3
    assert invoke(node, "retry", "--search", "bert", input="y").exit_code == 0
    assert deliveries(node) == ["not delivered", "not delivered", "delivered"]
    assert invoke(node, "dismiss", "--state", "undelivered", "--yes").exit_code == 0
    for count in (5, 7):
        assert invoke(node, "reanalyse", "--search", "anna", "--yes").exit_code == 0
        assert len(settled(node.store)) == count
    assert [job.patient_id for job in all_jobs(node.store)[3:]] == ["ANNA"] * 4
