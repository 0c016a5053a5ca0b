from dicom_node.service import readiness
from harness.console import running_site
from harness.pacs import wait_until
from harness.postgres import running_postgres


def test_a_locked_postgresql_ends_readiness_and_the_metrics_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(readiness, "LOCK_WAIT_S", 0.2)
    with running_postgres() as postgres, running_site(tmp_path, database_url=postgres.url) as site:
        wait_until(lambda: site.api.get("/readyz").ok)
        assert site.api.get("/").ok
        with site.node.store.transaction() as db:
            db.exec_driver_sql("LOCK TABLE nodes IN EXCLUSIVE MODE")
            assert site.api.get("/readyz").text == "the database is locked\n"
            assert "angionode_ready 0.0" in site.api.get("/metrics").text
