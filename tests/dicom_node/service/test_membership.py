import pytest

from dicom_node.config import load_config
from dicom_node.service.operations import Operations
from harness.console import running_site
from harness.node import running_node, settled, write_config
from harness.pacs import Pacs, send, tiny_run, wait_until
from harness.postgres import running_postgres
from harness.programs import free_port
from storage.errors import StorageError
from storage.queue import nodes, roster

IDLE = {"workers": {"count": 0}}


def leave_results_waiting(node, pacs, tmp_path):
    pacs.stop()
    assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
    wait_until(lambda: node.operations("test").open_deliveries("PACS"))


def test_results_follow_a_renamed_peer_and_not_its_old_name(tmp_path):
    with Pacs() as pacs, Pacs() as other, running_node(tmp_path, peers=[pacs.peer()]) as node:
        leave_results_waiting(node, pacs, tmp_path)
        path = write_config(tmp_path, peers=[other.peer(), pacs.peer(name="MAIN")])
        with pytest.raises(StorageError, match="reload"):
            Operations(node.store, load_config(path), "command").resend(1, ["MAIN"])
        node.reload("test")
        pacs.start()
        settled(node.store)
        assert (len(pacs.stored), len(other.offers)) == (5, 0)


def test_the_console_asks_about_a_removed_peer_s_results_and_follows_an_edited_one(tmp_path):
    with Pacs() as pacs, running_site(tmp_path, peers=[pacs.peer()]) as site:
        operations = site.node.operations("test")
        leave_results_waiting(site.node, pacs, tmp_path)
        assert "Remove, keep results" in site.api.get("/peers").text
        assert "dismiss?peer=PACS" in site.api.get("/jobs/1").text
        assert site.api.delete("/api/peers?name=PACS").status_code == 409
        changed = pacs.peer(name="MAIN", ae_title="RETITLED", host="localhost")
        assert site.api.put("/api/peers?name=PACS", json=changed).status_code == 200
        assert site.api.delete("/api/peers?name=MAIN&waiting=keep").status_code == 200
        assert operations.open_deliveries("MAIN") == 5
        assert "no longer in the conf" in site.api.post("/api/jobs/1/retry").json()["detail"]
        assert site.api.post("/api/peers", json=changed).status_code == 201
        assert site.api.delete("/api/peers?name=MAIN&waiting=dismiss").status_code == 200
        assert operations.open_deliveries("MAIN") == 0


def test_a_second_node_on_one_sqlite_folder_is_refused(tmp_path):
    shared = {"data_dir": tmp_path / "data"} | IDLE
    with running_node(tmp_path / "a", **shared) as first:
        with pytest.raises(StorageError, match="Another node"), running_node(tmp_path, **shared):
            pass
        assert send(first.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
    with running_node(tmp_path, **shared):
        pass


def test_nodes_on_postgresql_must_have_the_same_peers(tmp_path):
    def problems():
        return ["peers differ" in node.details["problem"] for node in nodes.alive(a.store)]

    def settings(name, peer):
        listen = {"port": ports[name]}
        shared = {"data_dir": tmp_path / "data", "database_url": postgres.url}
        return write_config(tmp_path / name, peers=[peer.peer()], listen=listen, **shared, **IDLE)

    ports = {name: free_port() for name in "ab"}
    with (
        running_postgres() as postgres,
        Pacs() as pacs,
        Pacs() as other,
        running_node(path=settings("a", pacs)) as a,
    ):
        with pytest.raises(StorageError, match="differ"), running_node(path=settings("b", other)):
            pass
        with running_node(path=settings("b", pacs)) as b:
            for node, name, place in ((b, "b", pacs.port), (a, "a", other.port)):
                settings(name, other)
                node.reload("test")
                wait_until(lambda: roster.recorded(a.store)["PACS"].place.endswith(f":{place}"))  # noqa: B023
                wait_until(lambda: any(problems()) == (name == "b"))  # noqa: B023
