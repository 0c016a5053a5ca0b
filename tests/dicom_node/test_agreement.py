"""Every object, page and table of an analysis says the same."""

import csv
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from pydicom import dcmread
from typer.testing import CliRunner

from dicom_node import records
from dicom_node.cli import app
from dicom_node.process import reopen
from dicom_node.results import codes
from dicom_node.results.files import write_results
from engine.findings import Settings
from harness.console import running_site
from harness.findings import lesion_at, unmeasured_at
from harness.queue import FOUND
from harness.strategies import analyses
from harness.xa import measurement_groups, named, region_of, xa_file
from storage.queue import jobs

KINDS = {code.value: kind for kind, code in codes.FINDINGS.items()}
FIGURES = {
    "ds_percent": codes.DS,
    "mld": codes.MLD,
    "reference": codes.REFERENCE_DIAMETER,
    "length": codes.LESION_LENGTH,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("agreement"), workers={"count": 0}) as site:
        yield site


def stored(site, analysis, **attributes):
    """Uploads a new run, finishes its job with this analysis, and returns the job's number."""
    store, path = site.node.store, xa_file(site.node.config_path.with_name("run"), **attributes)
    site.api.post("/api/uploads", data=path.read_bytes())
    job, outcome = jobs.claim(store, "test"), reopen(path, analysis)
    folder = store.spool.partial("test")
    write_results(outcome, folder, kinds=("seg", "sr"))
    jobs.finish(store, job, jobs.Completion("analysed", records.entry(outcome.analysis)), folder)
    return job.id


def command(site, *arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "-c", str(site.node.config_path)])
    assert done.exit_code == 0, done.output
    return done.stdout


def table(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def from_report(group):
    lines = {x.ConceptNameCodeSequence[0].CodeMeaning: x for x in group.ContentSequence}
    values = [lines.get(code.meaning) for code in FIGURES.values()]
    return (
        named(group, "112040")[0].UID,
        region_of(group)[2],
        KINDS[named(group, "121071")[0].ConceptCodeSequence[0].CodeValue],
        *(float(x.MeasuredValueSequence[0].NumericValue) for x in values if x),
    )


def from_mask(seg, segment):
    # With one segment, its number is among the shared groups.
    shared = seg.SharedFunctionalGroupsSequence[0].get("SegmentIdentificationSequence")
    (frame,) = (
        source.ReferencedFrameNumber
        for groups in seg.PerFrameFunctionalGroupsSequence
        for which in shared or groups.SegmentIdentificationSequence
        for source in groups.DerivationImageSequence[0].SourceImageSequence
        if which.ReferencedSegmentNumber == segment.SegmentNumber
        and "ReferencedFrameNumber" in source
    )
    kind = KINDS[segment.SegmentedPropertyTypeCodeSequence[0].CodeValue]
    return segment.TrackingUID, frame, kind


def from_row(row, unit):
    values = [row[name if name == "ds_percent" else f"{name}_{unit}"] for name in FIGURES]
    figures = (float(value) for value in values if value not in ("", None))
    return row["id"], int(row["frame"]), row["kind"], *figures


def as_printed(lesion, unit):
    _, _, kind, *figures = lesion
    if not figures:
        return ["Possible occlusion" if kind == "possible occlusion" else "Not measured"]
    decimals = (2, 2, 1) if unit == "mm" else (1, 1, 1)
    lengths = (f"{x:.{n}f} {unit}" for x, n in zip(figures[1:], decimals, strict=True))
    return [f"{figures[0]:.0f}%", *lengths]


# Shrinking a failure would take minutes.
@settings(derandomize=True, deadline=None, max_examples=20, phases=[Phase.generate])
@given(analyses(statuses=("analysed",)))
def test_the_report_mask_json_csv_and_console_agree(site, analysis):
    job_id = stored(site, analysis)
    unit, api = "mm" if analysis.calibration else "px", f"/api/jobs/{job_id}"
    result = site.api.get(f"{api}/files/result.json").json()
    expected = [from_row(lesion, unit) for lesion in result["lesions"]]
    assert [x[:3] for x in expected] == [(x.id, x.frame, x.kind) for x in analysis.lesions]
    assert site.api.get(api).json()["result"] == result
    assert json.loads(command(site, "show", job_id, "--json"))["result"] == result

    study = site.api.get(f"/api/studies/{job_id}").json()
    rows = [row for row in table(site.api.get(f"{api}/lesions.csv").text) if row["lesion"]]
    for listed in (study["lesions"], rows):
        assert [from_row(row, unit) for row in listed] == expected
        assert [row["site"] or None for row in listed] == [x.site for x in analysis.lesions]

    names = [f"Lesion {number + 1}" for number in range(len(expected))]
    groups = measurement_groups(dcmread(io.BytesIO(site.api.get(f"{api}/files/sr.dcm").content)))
    assert [name for name in groups if re.fullmatch(r"Lesion \d+", name)] == names
    assert [from_report(groups[name]) for name in names] == expected
    if expected:
        seg = dcmread(io.BytesIO(site.api.get(f"{api}/files/seg.dcm").content))
        masks = {segment.SegmentLabel: segment for segment in seg.SegmentSequence}
        assert [from_mask(seg, masks[name]) for name in names] == [x[:3] for x in expected]

    run_page, study_page = (site.api.get(f"/{x}/{job_id}").text for x in ("jobs", "studies"))
    assert analysis.summary in run_page
    marks = re.findall(r'<g data-lesion="(.*?)">\s*<g data-frame="(\d+)"', run_page)
    assert dict(marks) == {x[0]: str(x[1]) for x in expected}
    for page, tag, place in ((run_page, "article", "/frames/"), (study_page, "tr", "#frame-")):
        parts = re.findall(rf'<{tag} [^>]*data-lesion="(.*?)"(.*?)</{tag}>', page, re.S)
        for (uid, html), lesion in zip(parts, expected, strict=True):
            assert uid == lesion[0] and f'{place}{lesion[1]}"' in html
            assert re.search(".*".join(map(re.escape, as_printed(lesion, unit))), words(html))


def test_a_possible_occlusion_leads_everywhere(site):
    patient = {"PatientID": "OCCLUDED", "StudyInstanceUID": "2.25.7"}
    tight = stored(site, replace(FOUND, lesions=(lesion_at(50, 40, 95),)), **patient)
    lesions = (lesion_at(50, 40, 35), unmeasured_at(80, 70, "gap"))
    occluded = stored(site, replace(FOUND, lesions=lesions), **patient)
    study = site.api.get(f"/api/studies/{tight}").json()
    assert [run["id"] for run in study["runs"]] == [occluded, tight]
    assert [x["ds_percent"] for x in study["lesions"]] == [None, 95, 35]
    for path in ("/jobs?q=OCCLUDED", "/studies?q=OCCLUDED", f"/studies/{tight}"):
        assert re.search(r"Possible occlusion|\d\d%", words(site.api.get(path).text))[0][0] == "P"
    for path in ("/api/jobs", "/api/studies"):
        assert site.api.get(path).json()["rows"][0]["occlusion_count"] == 1
    assert "Possible occlusion; 1 other lesion" in site.api.get(f"/jobs/{occluded}").text
    assert "Possible occlusion; 1 other lesion" in command(site, "show", occluded)
    assert "possible occlusion" in command(site, "jobs", "OCCLUDED")
    exported = table(command(site, "export", "--min-ds", 100))
    assert {row["kind"] for row in exported} == {"possible occlusion"}
    assert str(occluded) in [row["job"] for row in exported]


def test_a_stenosis_that_a_setting_left_out_never_reads_as_no_lesion(site):
    strict = Settings("profile", 90.0, 0.4, 0.4, 80.0)
    analysis = replace(FOUND, lesions=(), left_out=(lesion_at(50, 40, 63),), settings=strict)
    job_id = stored(site, analysis, PatientID="STRICT")
    paths = ("/jobs?q=STRICT", "/studies?q=STRICT", f"/jobs/{job_id}", f"/studies/{job_id}")
    texts = [site.api.get(path).text for path in paths]
    for text in (*texts, command(site, "jobs", "STRICT"), command(site, "show", job_id)):
        assert "left out" in text and "No lesion" not in text
    (row,) = table(site.api.get(f"/api/jobs/{job_id}/lesions.csv").text)
    assert (row["lesion_count"], row["left_out_count"]) == ("0", "1")
