"""A real study, from the worklist to its verified report in Orthanc and OHIF."""

import io
import re

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect

from dicom_node import records
from harness.console import chromium, on_picture, running_site, sign_in_as
from harness.node import settled
from harness.ohif import eventually, ohif, open_series
from harness.orthanc import running_orthanc
from harness.pacs import HOST, send
from harness.xa import content_items

FRAME = 33
ALONG_THE_MID_LAD = (262, 190), (305, 290)
POINT_OF = "handle => JSON.parse(handle.dataset.point)"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def signed_in(browser, site):
    page = browser.new_page(base_url=site.address, viewport={"width": 1440, "height": 900})
    page.set_default_timeout(120_000)
    sign_in_as(site, page=page).close()
    return page


def review(page):
    edits, chosen = page.locator("#edits"), page.locator(".lesion.chosen")
    page.goto("/reviews")
    page.locator("tr", has_text="not reviewed").click()
    expect(page.locator("#shown")).not_to_be_empty()
    button(chosen, "Reject").click()
    expect(edits).to_contain_text("Rejected")

    page.get_by_label("Frame", exact=True).fill(str(FRAME))
    expect(page.locator("#shown")).to_have_text(str(FRAME))
    button(page, "Two clicks").click()
    for point in ALONG_THE_MID_LAD:
        page.mouse.click(*on_picture(page, point))
    expect(chosen).to_contain_text("added")
    chosen.get_by_label("Site").select_option(label="Mid LAD")
    expect(page.locator("body.working")).to_have_count(0)

    button(chosen, "Adjust").click()
    walls = page.locator(".chosen .contour[data-point]")
    one, other = (np.array(on_picture(page, x.evaluate(POINT_OF))) for x in walls.all())
    page.mouse.move(*one)
    page.mouse.down()
    page.mouse.move(*(one + 0.7 * (other - one)))
    expect(chosen.locator(".ds.severe")).to_be_visible()
    page.mouse.up()
    expect(edits).to_contain_text("Pulled the wall")

    button(page, "Catheter").click()
    button(page, "5 F").click()
    expect(page.locator("#verdict")).to_contain_text("from a 5 French catheter")


def reports_in(orthanc):
    files = (orthanc.fetch(f"/instances/{x}/file") for x in orthanc.get("/instances"))
    found = [pydicom.dcmread(io.BytesIO(file)) for file in files]
    return sorted((x for x in found if x.Modality == "SR"), key=lambda x: x.InstanceNumber)


def test_a_corrected_and_signed_study_reaches_the_viewer_and_outlives_a_restart(data, tmp_path):
    expect.set_options(timeout=120_000)
    run = data / "cine" / "p2_run2.dcm"
    with running_orthanc(tmp_path / "orthanc", DicomAlwaysAllowStore=True) as orthanc:
        orthanc.upload(run)
        peer = {"ae_title": "ORTHANC", "host": HOST, "port": orthanc.dicom_port}
        peers = [peer | {"send_results": True}, {"ae_title": "PACS", "host": HOST}]
        with chromium() as browser:
            with running_site(tmp_path, real_engine=True, peers=peers) as site:
                assert send(site.node.receiver.port, run) == 0
                (job,) = settled(site.node.store, 600)
                page = signed_in(browser, site)
                review(page)
                page.get_by_role("link", name="Summary and signing").click()
                page.once("dialog", lambda dialog: dialog.accept())
                button(page, "Sign and send").click()
                expect(page.locator("#signing")).to_contain_text("signed by Jane Doe")
                shown = page.locator("#lesions").inner_text()
                settled(site.node.store, 600)
                result = records.reviewed(site.node.store, job.id)
            with running_site(tmp_path, peers=peers, workers={"count": 0}) as site:
                page = signed_in(browser, site)
                page.goto("/reviews")
                page.locator("tr", has_text="Jane Doe").click()
                expect(page.locator("#lesions")).to_have_text(shown, use_inner_text=True)
                assert records.reviewed(site.node.store, job.id) == result

        added, (rejected,) = result.lesions[0], result.rejected
        assert (added.verdict, added.site, added.frame) == ("added", "mid LAD", FRAME)
        first, signed = reports_in(orthanc)
        assert (first.VerificationFlag, signed.VerificationFlag) == ("UNVERIFIED", "VERIFIED")
        assert signed.VerifyingObserverSequence[0].VerifyingObserverName == "Jane Doe^"
        (replaced,) = signed.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        assert replaced.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
        was, now = ({x.get("UID") for x in content_items(report)} for report in (first, signed))
        assert rejected.id in was - now and added.id in now - was
        said = " ".join(x.TextValue for x in content_items(signed) if x.ValueType == "TEXT")
        for words in ("Added by a person", "from a 5 French catheter", "research software"):
            assert words in said
        assert signed.ContentQualification == "RESEARCH"

        with ohif(orthanc, signed.StudyInstanceUID) as page:
            open_series(page, "QCA report, signed", "No")

            def drawn_mld_mm():
                label = page.locator(".svg-layer").first.text_content()
                found = re.findall(r"Minimum lumen diameter\D*([\d.]+)", label)
                assert found
                return min(map(float, found))

            mld_mm = result.to_mm(added.measurement.mld_px)
            assert eventually(page, drawn_mld_mm) == pytest.approx(mld_mm, abs=0.01)
            page.screenshot(path=tmp_path / "ohif.png")
