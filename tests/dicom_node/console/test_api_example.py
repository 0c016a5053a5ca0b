"""The script in docs/console.md, as it stands there."""

import os
import re
import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread

from harness.console import running_site, sign_in_as
from harness.node import all_jobs
from harness.pacs import tiny_run
from harness.programs import program
from harness.scripted import ROOT

(SCRIPT,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/console.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("example"), workers={"max_attempts": 1}) as site:
        yield site


def example(site, folder, token=None):
    program("jq"), program("curl")
    return subprocess.run(
        [program("bash"), "-c", SCRIPT.replace("http://127.0.0.1:11180", site.address)],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "TOKEN": token or site.secret},
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_it_saves_the_report_of_the_run_that_it_uploaded(site, tmp_path):
    token = sign_in_as(site).post("/api/account/tokens", json={"label": "x"}).json()["token"]
    for credential in (token, site.secret):
        run = tiny_run(tmp_path / "run.dcm")
        assert example(site, tmp_path, credential).returncode == 0
        assert dcmread(tmp_path / "sr.dcm").StudyInstanceUID == run.StudyInstanceUID


@pytest.mark.parametrize(
    ("fault", "said"), [("token", "401"), ("picture", "404"), ("crash", "held")]
)
def test_it_ends_with_the_reason_and_saves_no_error_as_a_report(site, tmp_path, fault, said):
    tiny_run(tmp_path / "run.dcm", cue=fault)
    if fault == "picture":
        pixels = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "run.dcm", "PNG")
    result = example(site, tmp_path, "revoked" if fault == "token" else None)
    assert result.returncode and said in result.stderr and not (tmp_path / "sr.dcm").exists()
    if fault == "crash":
        assert all_jobs(site.node.store)[-1].reason in result.stderr
