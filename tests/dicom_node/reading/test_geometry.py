import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicom_node.reading import geometry
from dicom_node.reading.header import read_header
from dicom_node.reading.source import open_source
from dicom_node.reading.support import ENHANCED_XA, XA
from dicom_node.reading.views import run_label
from dicom_node.results.instance import item
from harness.xa import groups, xa_file

DETECTOR = {"ImagerPixelSpacing": [0.3, 0.45]}
DISTANCES = {"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 800}
FACTOR = "EstimatedRadiographicMagnificationFactor"
ENHANCED_GEOMETRY = {
    "FramePixelDataPropertiesSequence": DETECTOR,
    "XRayGeometrySequence": {"DistanceSourceToDetector": 1200, "DistanceSourceToIsocenter": 800},
}


def at_object(mm):
    return {"ProjectionPixelCalibrationSequence": {"ObjectPixelSpacingInCenterOfBeam": [mm, mm]}}


def enhanced(shared, *per_frame):
    return {
        "SOPClassUID": ENHANCED_XA,
        "SharedFunctionalGroupsSequence": [groups(**shared)],
        "PerFrameFunctionalGroupsSequence": [groups(**frame) for frame in per_frame],
    }


def stated(kind):
    return {"PixelSpacing": [0.3, 0.45], "PixelSpacingCalibrationType": kind}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (enhanced(ENHANCED_GEOMETRY | at_object(0.21), at_object(0.22)), (0.22, 0.22, "geometry")),
        (enhanced(ENHANCED_GEOMETRY | at_object(0.21), {}), (0.21, 0.21, "geometry")),
        (enhanced(ENHANCED_GEOMETRY), (0.2, 0.3, "isocentre")),
        (DETECTOR | DISTANCES | stated("FIDUCIAL"), (0.3, 0.45, "fiducial")),
        (DETECTOR | DISTANCES | stated("GEOMETRY"), (0.3, 0.45, "geometry")),
        (DETECTOR | DISTANCES | {"PixelSpacing": [0.24, 0.36]}, (0.24, 0.36, "header")),
        (DETECTOR | DISTANCES | {"PixelSpacing": [0.301, 0.45]}, (0.2, 0.3, "isocentre")),
        (DETECTOR | DISTANCES | {FACTOR: 1.25}, (0.24, 0.36, "isocentre")),
        (DETECTOR | DISTANCES | {FACTOR: 1}, (0.2, 0.3, "isocentre")),
        (DETECTOR | DISTANCES, (0.2, 0.3, "isocentre")),
    ],
)
def test_the_first_calibration_rule_that_applies_is_used(attributes, expected):
    found = geometry.calibration(item(**{"SOPClassUID": XA} | attributes))
    assert (found.row_mm, found.column_mm, found.method) == pytest.approx(expected)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        DETECTOR,
        DISTANCES,
        {"PixelSpacing": [0.3, 0.3]},
        DETECTOR | {"PixelSpacing": [0.3, 0.45]},
        DETECTOR | DISTANCES | {"DistanceSourceToPatient": 0},
        DETECTOR | DISTANCES | {"DistanceSourceToPatient": 1300},
        DETECTOR | DISTANCES | {"DistanceSourceToPatient": 80},
        DETECTOR | DISTANCES | {"DistanceSourceToDetector": None},
        DISTANCES | {"ImagerPixelSpacing": [0, 0]},
        DISTANCES | {"ImagerPixelSpacing": 0.3},
        DISTANCES | {"ImagerPixelSpacing": [0.05, 0.4]},
        enhanced({"FramePixelDataPropertiesSequence": DETECTOR}),
    ],
)
def test_millimetres_are_never_guessed(attributes):
    assert geometry.calibration(item(**{"SOPClassUID": XA} | attributes)) is None


def test_a_malformed_number_costs_only_what_depends_on_it(tmp_path):
    path = xa_file(tmp_path / "run", frame_ms=40.5, **DETECTOR, **DISTANCES)
    path.write_bytes(path.read_bytes().replace(b"0.3\\0.45", b"0,3\\0,45"))
    run = open_source(path).run
    assert (run.calibration, run.frame_ms) == (None, 40.5)


@pytest.mark.parametrize(
    "attributes", [DETECTOR, DETECTOR | DISTANCES, {"PixelAspectRatio": [2, 3]}]
)
def test_the_shape_of_a_pixel_is_known_without_its_size(attributes):
    assert geometry.pixel_aspect(item(SOPClassUID=XA, **attributes)) == pytest.approx(2 / 3)


def acquired(time):
    return {"FrameContentSequence": {"FrameAcquisitionDateTime": time}}


@pytest.mark.parametrize(
    "attributes",
    [
        {"FrameTime": 40, "CineRate": 10},
        {"FrameTimeVector": [0, 40, 40, 200]},
        {"FrameTime": 0, "CineRate": 25},
        {"FrameTime": 0.04, "CineRate": 25},
        enhanced({}, acquired("20200101115959.98"), acquired("20200101120000.02")),
    ],
)
def test_frame_time_from_whichever_attribute_has_it(attributes):
    assert geometry.frame_ms(item(**attributes)) == pytest.approx(40)


def test_a_written_run_reads_back(tmp_path):
    run = open_source(xa_file(tmp_path / "a", spacing_mm=(0.2, 0.25), r_waves=[0, 3, 9])).run
    assert (run.calibration.row_mm, run.calibration.column_mm) == pytest.approx((0.2, 0.25))
    assert run.r_waves == (0, 3)


def test_vendor_headers(data):
    philips, ge, old = (
        open_source(data / "xa" / f"{name}.dcm").run
        for name in ("head_j2k_10bit", "ge_phantom_calibrated", "rca_ecg")
    )
    assert philips.calibration.row_mm == pytest.approx(0.370908 * 810 / 1194, rel=1e-5)
    assert ge.calibration.row_mm == pytest.approx(0.390625 / 1.35556)
    assert (old.calibration, old.frame_ms, old.r_waves) == (None, 33, (19, 52, 76))
    labels = [run_label(read_header(data / "xa" / f"balloon_biplane_{p}.dcm")) for p in "ab"]
    assert labels == ["S1 LAO 30 CRA 28 plane A", "S1 RAO 81 CRA 0 plane B"]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    spacing=st.sampled_from([0, 0.001, 0.02, 0.5, 0.75, 1, 1.5, 2.79, 279]),
    kind=st.sampled_from([None, "GEOMETRY", "FIDUCIAL"]),
    detector=st.floats(0.15, 0.4),
    magnification=st.floats(1.15, 1.8),
    is_enhanced=st.booleans(),
)
def test_a_placeholder_spacing_gives_the_geometrys_scale_or_none(
    spacing, kind, detector, magnification, is_enhanced
):
    header = item(SOPClassUID=XA, Rows=512, Columns=512, ImagerPixelSpacing=[detector] * 2)
    header.EstimatedRadiographicMagnificationFactor = magnification
    header.PixelSpacing, header.PixelSpacingCalibrationType = [spacing] * 2, kind
    if is_enhanced:
        header.update(item(**enhanced(at_object(spacing))))
    found = geometry.calibration(header)
    if kind and spacing == 0.5:
        assert found is None
    else:
        assert found.column_mm == pytest.approx(detector / magnification, abs=1e-5)


@pytest.mark.parametrize(
    "attributes",
    [
        {"PixelSpacing": [1, 1], "PixelSpacingCalibrationType": "GEOMETRY", "Rows": 256},
        {"PixelSpacing": [0.4, 0.4], "PixelSpacingCalibrationType": "FIDUCIAL", "Rows": 1024},
        DISTANCES | {"ImagerPixelSpacing": [1, 1], "Rows": 512},
        DISTANCES | {"ImagerPixelSpacing": [0.6, 0.6], "Columns": 1024},
        DISTANCES | {"ImagerPixelSpacing": [0.05, 0.05]},
    ],
)
def test_a_field_that_no_heart_is_filmed_in_gives_no_scale(attributes):
    assert geometry.calibration(item(SOPClassUID=XA, **attributes)) is None
