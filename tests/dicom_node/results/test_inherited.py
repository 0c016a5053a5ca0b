"""Nothing invalid in a source reaches a result object, except the identifiers."""

import pydicom
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydicom.datadict import dictionary_VR

from dicom_node.process import process
from dicom_node.reading.header import read_header
from dicom_node.results.files import write_objects
from dicom_node.results.inherited import ALWAYS_COPIED, COPIED_IF_PRESENT, IDENTIFIERS, inherited
from dicom_node.results.instance import code_item, item
from dicom_node.results.kinds import KINDS
from harness.findings import FixedEngine, lesion_at
from harness.programs import run
from harness.xa import with_raw, xa_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OTHERS = sorted({*ALWAYS_COPIED, *COPIED_IF_PRESENT} - set(IDENTIFIERS))
ITEM = b"\xfe\xff\x00\xe0"
VALUES = [
    *(b"Header cleaner", b"anonymous", b"YES", b"U", b"45", b"45Y", b"80,5", b"a\\b", b"x" * 70),
    *(b"20230230", b"00000000", b"1.23456789012345678", b"\x09\x00", b"a\nb", b"\xfc", b"\0\0\0a"),
    *(b"a^b^c^d^e^f", ITEM + bytes(4), ITEM + b"\x0a\0\0\0\x08\0\0\x01\x02\0\0\0ab"),
]


def errors_in(path):
    run("dcmconv", "+ti", path, implicit := path.with_suffix(".implicit"))
    said = run("dcmdump", implicit) + run("dciodvfy", implicit, check=False)
    return [line for line in said.splitlines() if line.startswith(("E:", "Error", "Abort"))]


def objects_of(source, kinds):
    outcome = process(source, FixedEngine((lesion_at(50, 40),)))
    return [made.path for made in write_objects(outcome, source.parent, kinds)]


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    st.dictionaries(
        st.sampled_from(OTHERS),
        st.tuples(st.sampled_from([None, None, "LO", "UN", "OB"]), st.sampled_from(VALUES)),
        min_size=12,
    ),
    st.booleans(),
)
@example(
    {
        "PatientIdentityRemoved": (None, b"YES"),
        "DeidentificationMethodCodeSequence": ("LO", b"Header cleaner"),
    },
    False,
)
def test_any_malformed_attributes_give_a_valid_report(tmp_path_factory, faults, implicit):
    source = xa_file(tmp_path_factory.mktemp("faults") / "run")
    stated = {k: (vr or dictionary_VR(k), value) for k, (vr, value) in faults.items()}
    (report,) = objects_of(with_raw(source, implicit=implicit, **stated), {"sr"})
    assert errors_in(report) == []


def test_every_kind_of_object_is_valid(tmp_path):
    source = with_raw(
        xa_file(tmp_path / "run"),
        SpecificCharacterSet=("CS", b"ISO IR 100"),
        PatientSex=("CS", b"male"),
        ProcedureCodeSequence=("LO", b"removed"),
        BurnedInAnnotation=("LO", b"NO"),
        RescaleSlope=("DS", b"1.00000000000000000000"),
        RescaleIntercept=("DS", b"0"),
    )
    paths = objects_of(source, KINDS)
    assert len(paths) == len(KINDS)
    assert [error for path in paths for error in errors_in(path)] == []
    assert pydicom.dcmread(paths[0]).SpecificCharacterSet == "ISO_IR 100"


def test_identifiers_match_the_source_even_when_invalid(tmp_path):
    stated = {
        "PatientID": ("LO", b"7" * 70),
        "AccessionNumber": ("LO", b"ACC-2024-000000000123"),
        "StudyInstanceUID": ("UI", b"1.02.anon"),
        "SeriesInstanceUID": ("UI", b"1.02.3"),
        "SOPInstanceUID": ("UI", b"1." + b"2" * 70),
    }
    for path in objects_of(with_raw(xa_file(tmp_path / "run"), **stated), KINDS):
        made = pydicom.dcmread(path)
        for keyword in ("PatientID", "AccessionNumber", "StudyInstanceUID"):
            assert made[keyword].value == stated[keyword][1].decode()
            assert dictionary_VR(keyword) == made[keyword].VR


def test_valid_attributes_and_whole_items_are_kept(tmp_path):
    code = code_item("33367005", "SCT", "Koronarangiographie, Übersicht")
    valid = {
        **{"PatientSex": "F", "PatientAge": "064Y", "PatientWeight": "80.5"},
        **{"Allergies": ["Jod", "Nüsse"], "PatientComments": "one\r\ntwo \\ three"},
        "IssuerOfAccessionNumberSequence": [item(LocalNamespaceEntityID="RIS")],
    }
    source = xa_file(tmp_path / "run", ProcedureCodeSequence=[item(CodeValue="1"), code], **valid)
    made = pydicom.dcmread(*objects_of(source, {"sr"}))
    assert {keyword: made.get(keyword) for keyword in valid} == valid
    assert list(made.ProcedureCodeSequence) == [code]


@pytest.mark.parametrize(("stated", "meant"), [(b"UTF-8", "ISO_IR 192"), (b"anonymous", None)])
def test_a_character_set_is_given_its_defined_term(tmp_path, stated, meant):
    source = xa_file(tmp_path / "run")
    source.write_bytes(source.read_bytes().replace(b"ISO_IR 192", stated.ljust(10)))
    assert inherited(read_header(source)).get("SpecificCharacterSet") == meant
