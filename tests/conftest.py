import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of real angiograms."""
    folder = Path(os.environ.get("ANGIONODE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent(f"no real angiograms in {folder}; set ANGIONODE_TEST_DATA")
    return folder
