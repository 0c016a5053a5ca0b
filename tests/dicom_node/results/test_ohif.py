"""Orthanc sends a study to the node, gets the results, and OHIF draws them.

The screenshots are left in pytest's temporary folder.
"""

import io
import time
from dataclasses import dataclass

import cv2
import numpy as np
import pydicom
import pytest

from engine.simulator import simulate_run
from harness.node import running_node, settled
from harness.ohif import ohif, screenshot
from harness.orthanc import running_orthanc
from harness.pacs import HOST
from harness.programs import free_port
from harness.xa import as_bytes, measurement_groups, region_of, xa_file

STUDY, SERIES = "2.25.1", "2.25.2"
# The second is not calibrated, and its size needs a SEG of whole bytes.
RUNS = {1: (1, 512, (0.25, 0.25)), 2: (7, 750, None)}
SHOWN = "window.cornerstone?.getEnabledElements()[0]?.viewport"
CORNERS = f"""(side) => {{
    const viewport = {SHOWN}, {{x, y}} = viewport.element.getBoundingClientRect();
    return [[0, 0], [side, side]].map(corner => {{
        const image = viewport.getCurrentImageId();
        const world = cornerstone.utilities.imageToWorldCoords(image, corner);
        const [dx, dy] = viewport.worldToCanvas(world);
        return [x + dx, y + dy];
    }});
}}"""


@dataclass(frozen=True)
class Study:
    orthanc: object
    frames: dict
    results: dict
    """By series description."""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, port, frames = tmp_path_factory.mktemp("study"), free_port(), {}
    with running_orthanc(folder / "orthanc", {"ANGIONODE": port}) as orthanc:
        for number, (seed, size, spacing_mm) in RUNS.items():
            frames[number] = as_bytes(simulate_run(seed, frames=10, size=size).run.frames)
            identity = {"StudyInstanceUID": STUDY, "SeriesInstanceUID": SERIES}
            path = xa_file(
                folder / "run",
                frames[number],
                spacing_mm=spacing_mm,
                InstanceNumber=number,
                **identity,
            )
            parent = orthanc.upload(path)["ParentStudy"]
        peer = {
            "ae_title": "ORTHANC",
            "host": HOST,
            "port": orthanc.dicom_port,
            "send_results": True,
        }
        with running_node(folder, real_engine=True, listen={"port": port}, peers=[peer]) as node:
            orthanc.post("/modalities/ANGIONODE/store", [parent])
            settled(node.store)
        files = [orthanc.fetch(f"/instances/{name}/file") for name in orthanc.get("/instances")]
        stored = [pydicom.dcmread(io.BytesIO(file)) for file in files]
        results = {d.SeriesDescription: d for d in stored if d.SeriesInstanceUID != SERIES}
        assert len(results) == 5 * len(RUNS)
        yield Study(orthanc, frames, results)


def eventually(page, check):
    deadline = time.monotonic() + 60
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            page.wait_for_timeout(300)


def open_series(page, description):
    page.wait_for_function(f"() => {SHOWN}?.getCurrentImageId()")
    page.get_by_text(description, exact=True).first.dblclick()


def on_screen(page, side, path):
    """The screen's pixels where the image is, brought to the image's size."""
    assert page.evaluate(f"() => {SHOWN}?.getCurrentImageId()")
    (x0, y0), (x1, y1) = np.rint(page.evaluate(CORNERS, side)).astype(int)
    part = screenshot(page, path)[y0:y1, x0:x1]
    assert part.size
    return cv2.resize(part.astype(np.uint8), (side, side), interpolation=cv2.INTER_AREA).astype(int)


def assert_shows_key_frame(study, number, seen):
    def small(image):
        return cv2.resize(image.astype(np.float32), (256, 256), interpolation=cv2.INTER_AREA)

    unmarked = small(np.ptp(seen, axis=-1)) == 0
    shown = small(seen[..., 0])[unmarked]
    assert shown.size > 1000 and shown.std() > 5

    def likeness(frame):
        return np.corrcoef(small(frame)[unmarked], shown)[0, 1]

    scores = {(n, i + 1): likeness(f) for n in RUNS for i, f in enumerate(study.frames[n])}
    group = measurement_groups(study.results[f"QCA report S1 I{number}"])["Lesion 1"]
    assert max(scores, key=scores.get) == (number, region_of(group)[2])


def check_mask(page, study, number, path):
    name = f"QCA mask S1 I{number}"
    mask = study.results[name].pixel_array.any(axis=0)
    open_series(page, name)
    page.get_by_role("button", name="Yes").click()

    def drawn():
        seen = on_screen(page, len(mask), path)
        assert_shows_key_frame(study, number, seen)
        coloured = np.ptp(seen, axis=-1) > 25
        coloured[: len(mask) // 16] = coloured[-len(mask) // 10 :] = False
        assert (coloured & mask).sum() > 0.6 * (coloured | mask).sum()

    eventually(page, drawn)


def check_box(page, study, number, path):
    name, side = f"QCA report S1 I{number}", RUNS[number][1]
    corners = region_of(measurement_groups(study.results[name])["Lesion 1"])[0]
    open_series(page, name)
    page.get_by_role("button", name="No").click()

    def drawn():
        seen = on_screen(page, side, path)
        assert_shows_key_frame(study, number, seen)
        ink = cv2.dilate((seen[..., 1] - seen[..., 2] > 60).astype(np.uint8), np.ones((7, 7)))
        edges = np.linspace(corners[:-1], corners[1:], 20).reshape(-1, 2).astype(int)
        assert ink[edges[:, 1], edges[:, 0]].mean() > 0.95
        assert ink.mean() < 0.2
        assert "Minimum lumen diameter" in page.locator(".svg-layer").first.text_content()

    eventually(page, drawn)


def test_mask_and_box_show_on_the_key_frame_of_each_run_in_a_shared_series(study, tmp_path):
    with ohif(study.orthanc, STUDY) as page:
        check_box(page, study, 2, tmp_path / "box.png")
        for number in RUNS:
            check_mask(page, study, number, tmp_path / f"mask-{number}.png")


def test_the_mask_shows_when_the_images_load_after_it(study, tmp_path):
    key_series = study.results["QCA key frame S1 I2"].SeriesInstanceUID

    def hold_back_images(path):
        if path.endswith((f"/{SERIES}/metadata", f"/{key_series}/metadata")):
            time.sleep(3)

    with ohif(study.orthanc, STUDY, hold_back_images) as page:
        check_mask(page, study, 2, tmp_path / "mask.png")
        assert key_series in page.evaluate(f"() => {SHOWN}.getCurrentImageId()")
