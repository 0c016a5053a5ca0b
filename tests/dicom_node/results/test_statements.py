"""What an object states about the site, the scale and its source is true."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.sr.codedict import codes as standard

from dicom_node.process import process
from dicom_node.results import codes
from dicom_node.results.files import write_results
from dicom_node.results.instance import item
from engine.arteries import SEGMENTS
from harness.findings import FixedEngine, sited
from harness.programs import run
from harness.studies import by_kind
from harness.xa import ENHANCED_XA, groups, named, restated, textured, xa_file


def results(source, lesion=None):
    outcome = process(source, FixedEngine((lesion or sited("7"),)))
    made = by_kind(write_results(outcome, source.parent / "out").objects)
    return {kind: objects[0] for kind, objects in made.items()}


@pytest.mark.parametrize(
    ("lesion", "value", "meaning"),
    [
        (sited("6"), "68787002", "Proximal LAD"),
        (sited("9"), "91750005", "First diagonal"),
        (sited("12"), "244252004", "Ramus intermedius"),
        (sited("12a"), "91754001", "First marginal"),
        (sited("6", "7"), "59438005", "Left Anterior Descending Coronary Artery"),
        (sited("7", "9"), "41801008", "Coronary artery: mid LAD or first diagonal"),
        (sited("9a"), "41801008", "Coronary artery: additional first diagonal"),
        (sited(artery="LAD"), "41801008", "Coronary artery: LAD or one of its branches"),
    ],
)
def test_a_branch_is_never_coded_as_its_trunk(tmp_path, lesion, value, meaning):
    made = results(xa_file(tmp_path / "run"), lesion)
    in_report = named(made["sr"], "363698007")[0].ConceptCodeSequence[0]
    in_mask = made["seg"].SegmentSequence[0].AnatomicRegionSequence[0]
    assert {(x.CodeValue, x.CodeMeaning) for x in (in_report, in_mask)} == {(value, meaning)}


def test_each_segments_code_is_its_own_and_the_standard_agrees_on_its_place():
    meanings = {code.value: code.meaning.lower() for code in standard.cid3015.concepts.values()}
    coded = [codes.site(sited(x)) for x in SEGMENTS if x not in ("9a", "10a", "14")]
    assert len({code.value for code in coded}) == len(coded)
    ordinals = {"first": "1st", "second": "2nd", "third": "3rd"}
    for code in coded:
        place = code.meaning.split()[0].lower()
        assert ordinals.get(place, place) in meanings[code.value]


def test_the_report_has_the_interval_both_references_and_the_area_by_density(tmp_path):
    lesion = sited("7", ds_interval=(61.0, 69.0))
    further = {"proximal_reference_px": 13.0, "distal_reference_px": 11.0}
    measured = replace(lesion.measurement, densitometric_area_stenosis_percent=80.0, **further)
    source = xa_file(tmp_path / "run", spacing_mm=(0.2, 0.2))
    report = results(source, replace(lesion, measurement=measured))["sr"]
    figures = [
        line.MeasuredValueSequence[0].NumericValue
        for code in ("DS-LOW", "DS-HIGH", "REF-PROXIMAL", "REF-DISTAL", "408714007")
        for line in named(report, code)
    ]
    assert figures == [61, 69, 2.6, 2.2, 87.75, 80]


def test_the_isocentre_is_claimed_where_the_header_gives_its_distance(tmp_path):
    shared = groups(
        XRayGeometrySequence={"DistanceSourceToDetector": 1000, "DistanceSourceToIsocenter": 750},
        FramePixelDataPropertiesSequence={"ImagerPixelSpacing": [0.3, 0.3]},
    )
    path = xa_file(
        tmp_path / "run", SOPClassUID=ENHANCED_XA, SharedFunctionalGroupsSequence=[shared]
    )
    assert named(results(path)["sr"], "122422")[0].ConceptCodeSequence[0].CodeValue == "122486"


def test_a_lossy_transfer_syntax_is_a_lossy_past(data, tmp_path):
    source = pydicom.dcmread(data / "xa" / "rca_ecg.dcm")
    del source.LossyImageCompressionRetired
    source.save_as(tmp_path / "run")
    made = results(tmp_path / "run")
    assert {made[x].LossyImageCompression for x in ("seg", "key_image", "picture")} == {"01"}


def test_every_object_names_its_order_its_time_zone_and_the_algorithm(tmp_path):
    order = item(RequestedProcedureID="RP7", ScheduledProcedureStepID="SPS8")
    source = xa_file(
        tmp_path / "run", RequestAttributesSequence=[order], TimezoneOffsetFromUTC="+1345"
    )
    before = datetime.now(UTC).replace(microsecond=0)
    for kind, made in results(source).items():
        (request,) = made.ReferencedRequestSequence if kind == "sr" else made[0x00400275]
        assert request.RequestedProcedureID == "RP7"
        stated = made.InstanceCreationDate + made.InstanceCreationTime + made.TimezoneOffsetFromUTC
        assert before <= datetime.strptime(stated, "%Y%m%d%H%M%S%z") <= datetime.now(UTC)
        (algorithm,) = made.ContributingEquipmentSequence
        assert algorithm.DeviceUID and "fixed 1.0" in algorithm.SoftwareVersions


def with_table(path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new(
        "LUTData", "OW", (np.linspace(0, 1, 4096) ** 0.45 * 65535).astype("<u2").tobytes()
    )
    restated(path, textured().astype(np.uint16) * 16, bits=12, VOILUTSequence=[table])
    source = pydicom.dcmread(path)
    del source.WindowCenter, source.WindowWidth
    source.save_as(path)
    return path


SHUTTER = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [48, 60]}
LOOKS = {
    "plain": xa_file,
    "inverse": lambda path: xa_file(path, PresentationLUTShape="INVERSE"),
    "table": with_table,
}


@pytest.mark.parametrize("name", LOOKS)
def test_with_the_presentation_state_the_run_looks_as_it_does_without(tmp_path, name):
    source = LOOKS[name](tmp_path / "run")
    results(source)
    state = tmp_path / "out" / "presentation.dcm"
    run("dcmp2pgm", "-p", state, source, tmp_path / "with.pgm")
    run("dcm2pnm", *(("+Wl", 1) if name == "table" else ("+Wi", 1)), source, tmp_path / "plain.pgm")
    shown, plain = (np.asarray(Image.open(tmp_path / x), int) for x in ("with.pgm", "plain.pgm"))
    assert np.abs(shown - plain).max() <= 2 < plain.std()


@pytest.mark.parametrize(("radius", "kept"), [(45, 45), (0, None)])
def test_the_presentation_state_keeps_a_shutter_that_is_no_placeholder(tmp_path, radius, kept):
    source = xa_file(tmp_path / "run", RadiusOfCircularShutter=radius, **SHUTTER)
    assert results(source)["presentation"].get("RadiusOfCircularShutter") == kept
