"""A peer gets every kind of object that it takes, whatever the first peers wanted."""

import pytest

from harness.node import running_node, settled, write_config
from harness.pacs import Pacs, send, tiny_run
from harness.xa import named
from storage.records import history


@pytest.fixture(scope="module")
def first():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def node(tmp_path_factory, first):
    with running_node(tmp_path_factory.mktemp("node"), peers=[first.peer()]) as running:
        yield running


def configure(node, *peers):
    write_config(node.config_path.parent, peers=list(peers), workers={"max_attempts": 1})
    node.reload("test")


@pytest.mark.parametrize("how", ["repeat", "resend"])
def test_a_later_peer_gets_objects_that_fit_the_earlier_ones(node, first, tmp_path, how):
    first.stored.clear()
    configure(node, first.peer(objects=["sr", "key_image"]))
    run = tiny_run(tmp_path / "run.dcm", cue="two")
    send(node.receiver.port, run)
    job = settled(node.store)[-1]
    with Pacs(ae_title="LATER") as later:
        configure(node, first.peer(objects=["sr", "key_image"]), later.peer())
        if how == "repeat":
            send(node.receiver.port, run)
        else:
            node.operations("test").resend(job.id, ["LATER"])
        assert settled(node.store)[-1].id == job.id
        node.operations("test").resend(job.id, ["LATER"])
        settled(node.store)
    assert " ".join(sorted(x.Modality for x in later.stored.values())) == "OT PR SEG SR XA XA"
    assert all(one == other for one, other in later.offers.values())
    assert len(first.stored) == 3 and set(first.stored) < set(later.stored)
    (seg,), (report,) = later.of_modality("SEG"), first.of_modality("SR")
    assert {x.TrackingUID for x in seg.SegmentSequence} <= {x.UID for x in named(report, "112040")}
    sources = {x.value for x in seg.iterall() if x.keyword == "ReferencedSOPInstanceUID"}
    assert sources == {x.SOPInstanceUID for x in (run, *first.of_modality("XA"))}


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "no longer holds the run's pixels"), (b"damaged", "raised UnreadableError")],
)
def test_an_object_that_cannot_be_made_fails_in_plain_sight(node, first, tmp_path, content, reason):
    configure(node, first.peer(objects=["sr"]))
    send(node.receiver.port, tiny_run(tmp_path / "run.dcm"))
    job = settled(node.store)[-1]
    path = node.store.spool.path(job.file)
    path.write_bytes(content) if content else path.unlink()
    configure(node, first.peer(objects=["picture"]))
    node.operations("test").resend(job.id)
    assert settled(node.store)[-1].delivery_failed
    assert reason in history.job_detail(node.store, job.id).deliveries[-1].reason
