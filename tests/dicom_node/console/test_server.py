import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.config.settings import Console
from dicom_node.console import running_console
from harness.console import ANY_PORT, Client, running_site
from harness.node import running_node, write_config
from harness.pacs import HOST, send, tiny_run

IDLE = {"workers": {"count": 0}}


@pytest.fixture
def taken_port():
    with socket.create_server((HOST, 0)) as other:
        yield other.getsockname()[1]


@pytest.mark.parametrize("fault", ["busy port", "bad certificate"])
def test_a_console_that_cannot_start_leaves_dicom_working(tmp_path, taken_port, fault):
    wrong = {"port": taken_port} if fault == "busy port" else {"certificate": "no", "key": "no"}
    with (
        running_node(tmp_path, console=ANY_PORT | wrong, **IDLE) as node,
        running_console(node) as link,
    ):
        assert link is None
        assert send(node.receiver.port, tiny_run(tmp_path / "run.dcm")) == 0
        result = CliRunner().invoke(app, ["console", "--config", str(node.config_path)])
    assert result.exit_code == 1 and "No console is running" in result.output


def test_a_second_node_finds_another_port_where_none_is_configured(tmp_path, taken_port):
    with running_node(tmp_path, **IDLE) as node:
        by_default = Console.model_construct(_fields_set=set(), port=taken_port)
        node.config = node.config.model_copy(update={"console": by_default})
        with running_console(node) as link, Client(link.partition("/sign-in")[0]) as api:
            assert f":{taken_port}/" not in link and api.get("/healthz").ok


def test_the_command_prints_the_link_and_the_secret_outlasts_a_restart(tmp_path):
    def command(*options):
        arguments = ["console", "--config", str(tmp_path / "angionode.toml"), *options]
        return CliRunner().invoke(app, arguments).output.strip()

    with running_site(tmp_path, **IDLE) as first:
        assert command().startswith(f"{first.address}/sign-in#")
    with running_site(tmp_path, **IDLE) as second:
        assert command("--secret") == second.secret == first.secret
        assert first.secret not in command("--renew")
        assert second.api.get("/api/status").status_code == 401


def test_the_web_framework_is_loaded_only_for_a_visitor(tmp_path):
    script = """if True:
        import sys, pathlib
        from dicom_node.cli.serve import console_of
        from dicom_node.service.node import Node
        with Node(pathlib.Path(sys.argv[1])) as node, console_of(node) as link:
            assert link
        assert not {"fastapi", "uvicorn", "jinja2", "cv2"} & set(sys.modules)
    """
    path = write_config(tmp_path, console=ANY_PORT, **IDLE)
    subprocess.run([sys.executable, "-c", script, path], check=True, timeout=120)
