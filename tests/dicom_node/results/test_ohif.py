"""OHIF, in front of Orthanc, draws each mask and box on the right frame of the right run.

The screenshots are left in pytest's temporary folder.
"""

import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from dicom_node.process import process
from dicom_node.results.files import write_results
from engine.findings.shapes import box_outline, closed, fill
from harness.findings import FixedEngine, lesion_at, sited, unmeasured_at
from harness.ohif import eventually, ohif, on_screen, open_series, show_image
from harness.orthanc import running_orthanc
from harness.studies import study_files
from harness.xa import xa_file

SERIES = "2.25.2"
"""Of every run, as GE's systems have it."""
LESIONS = {
    1: (sited("6", x=60, y=60), replace(unmeasured_at(100, 100), frame_index=2)),
    2: (sited("6", x=90, y=50, ds_percent=80), replace(lesion_at(60, 100), frame_index=1)),
}
SIDES = {1: 160, 2: 150}
"""The second needs a SEG of whole bytes."""


def blotches(number):
    """Frames of which no two look alike."""
    seeds = np.random.default_rng(number).uniform(60, 200, (5, 12, 12)).astype(np.uint8)
    return np.stack([cv2.resize(seed, (SIDES[number],) * 2) for seed in seeds])


def analysed(orthanc, folder, study, spacings):
    outcomes = {}
    for number, spacing_mm in enumerate(spacings, 1):
        names = {"StudyInstanceUID": study, "SeriesInstanceUID": SERIES, "InstanceNumber": number}
        path = xa_file(folder / "run", blotches(number), spacing_mm=spacing_mm, **names)
        orthanc.upload(path)
        outcomes[number] = process(path, FixedEngine(LESIONS[number]))
    return outcomes


@pytest.fixture
def orthanc(tmp_path):
    with running_orthanc(tmp_path / "orthanc") as running:
        yield running


def frame_on_screen(page, number, zoom, path):
    """What is shown, in the pixels of this run, and which frame of which run it is most like."""
    seen = on_screen(page, SIDES[number] * zoom, SIDES[number], path)
    plain = np.ptp(seen, axis=-1) == 0
    assert plain.sum() > 1000 and seen[plain].std() > 5
    likeness = {
        (n, index): np.corrcoef(cv2.resize(frame, plain.shape)[plain], seen[..., 0][plain])[0, 1]
        for n in SIDES
        for index, frame in enumerate(blotches(n))
    }
    return seen, max(likeness, key=likeness.get)


def check_mask(page, number, lesion, path, zoom=1):
    side = SIDES[number]
    mask = fill(lesion.region, side, side)
    if lesion.measurement:
        mask |= fill(lesion.measurement.lumen, side, side)

    def drawn():
        seen, frame = frame_on_screen(page, number, zoom, path)
        assert frame == (number, lesion.frame_index)
        coloured = np.ptp(seen, axis=-1) > 25
        coloured[: side // 8] = coloured[-side // 8 :] = False
        assert (coloured & mask).sum() > 0.6 * (coloured | mask).sum()

    eventually(page, drawn)


def check_box(page, number, lesion, path):
    corners = np.array(closed(box_outline(lesion.box)))

    def drawn():
        seen, frame = frame_on_screen(page, number, 1, path)
        assert frame == (number, lesion.frame_index)
        ink = cv2.dilate((seen[..., 1] - seen[..., 2] > 15).astype(np.uint8), np.ones((3, 3)))
        edges = np.linspace(corners[:-1], corners[1:], 20).reshape(-1, 2).astype(int)
        assert ink[edges[:, 1], edges[:, 0]].mean() > 0.95
        assert ink.mean() < 0.4
        return page.locator(".svg-layer").first.text_content()

    return eventually(page, drawn)


def test_an_updated_study_shows_every_mask_and_box(orthanc, tmp_path):
    outcomes = analysed(orthanc, tmp_path, "2.25.1", [(0.25, 0.25), (0.2, 0.2)])
    for version, runs in enumerate(([outcomes[1]], list(outcomes.values())), 1):
        made = study_files(runs, tmp_path / str(version), version=version)
        for result in made:
            orthanc.upload(result.path)
    key_images = [x.sop_instance_uid for x in made if x.kind == "key_image"]
    lesions = [(n, lesion) for n, x in outcomes.items() for lesion in x.analysis.lesions]
    with ohif(orthanc, "2.25.1") as page:
        open_series(page, "QCA report, 2 runs", "No")
        assert "Minimum lumen diameter" in check_box(page, *lesions[2], tmp_path / "figures.png")
        open_series(page, "QCA mask, 2 runs", "Yes")
        for image, (number, lesion) in zip(key_images, lesions, strict=True):
            show_image(page, image)
            check_mask(page, number, lesion, tmp_path / f"{image}.png", 1.25 if number == 1 else 1)
    with ohif(orthanc, "2.25.1") as page:
        open_series(page, "QCA report, 2 runs", "Yes")
        for number, lesion in lesions:
            page.locator("[data-cy=study-browser-thumbnail]").nth(number - 1).dblclick()
            show_image(page, f"{outcomes[number].header.SOPInstanceUID}/frames/{lesion.frame}")
            check_box(page, number, lesion, tmp_path / f"box-{number}-{lesion.frame}.png")


@pytest.mark.parametrize("late", [False, True], ids=["images first", "mask first"])
def test_an_uncalibrated_runs_masks_show_and_give_no_scale(orthanc, tmp_path, late):
    outcome = analysed(orthanc, tmp_path, "2.25.3", [None, None])[2]
    made = write_results(outcome, tmp_path / "results", kinds={"seg"}).objects
    for result in made:
        orthanc.upload(result.path)
    *key_images, seg = made
    images = SERIES, key_images[0].series_instance_uid
    held, released = images if late else (seg.series_instance_uid, images[1]), threading.Event()

    def hold_back(path):
        if path.endswith(tuple(f"/{series}/metadata" for series in held)):
            released.wait(300)

    with ohif(orthanc, "2.25.3", hold_back) as page:
        first = seg.series_instance_uid if late else SERIES
        page.wait_for_function(
            f"window.services?.displaySetService.getDisplaySetsForSeries('{first}').length"
        )
        released.set()
        open_series(page, "QCA mask S1 I2, no scale", "Yes")
        for image, lesion in zip(key_images, outcome.analysis.lesions, strict=True):
            on_run = f"{outcome.header.SOPInstanceUID}/frames/{lesion.frame}"
            show_image(page, image.sop_instance_uid if late else on_run)
            check_mask(page, 2, lesion, tmp_path / f"{lesion.frame}.png")
        assert not page.evaluate(
            "cornerstone.getEnabledElements()[0].viewport.getImageData().hasPixelSpacing"
        )
