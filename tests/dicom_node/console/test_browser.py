import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import dcmread

from dicom_node import records
from dicom_node.results.xa import write_xa
from harness.console import chromium, on_picture, running_site, sign_in_as
from harness.node import all_jobs, settled
from harness.pacs import Pacs, send, tiny_run, wait_until
from storage.records import history

WAIT_MS = 30_000


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    expect.set_options(timeout=WAIT_MS)
    with Pacs() as pacs, running_site(folder, peers=[pacs.peer()]) as site, chromium() as browser:
        yield SimpleNamespace(pacs=pacs, site=site, browser=browser, store=site.node.store)


@pytest.fixture
def page(world):
    """Signed in. A script's error, or anything that the content policy blocks, fails the test."""
    problems = []
    with world.browser.new_context(base_url=world.site.address) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.goto(world.site.link)
        page.wait_for_url("/")
        yield page
    assert not problems


def arrive(world, dataset):
    assert send(world.site.node.receiver.port, dataset) == 0
    return settled(world.store)[-1]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_signing_in_needs_the_secret_and_returns_to_the_page_asked_for(world, page):
    button(page, "Sign out").click()
    page.wait_for_url("/sign-in")
    page.goto("/peers")
    page.get_by_label("Secret").fill("guess")
    button(page, "Sign in").click()
    expect(page.get_by_text("not this node's secret")).to_be_visible()
    page.get_by_label("Secret").fill(f" {world.site.secret} ")
    button(page, "Sign in").click()
    page.wait_for_url("/peers")


def test_a_peer_is_added_echoed_edited_and_removed(world, page):
    page.goto("/peers")
    form, row = page.locator("#peer"), page.locator("tr", has_text="VIEWER")
    with Pacs(ae_title="VIEWER") as viewer:
        form.get_by_label("AE title").fill("VIEWER")
        form.get_by_label("Port", exact=True).fill(str(viewer.port))
        form.get_by_label("Host").fill("127.0.0.1:104")
        button(page, "Add peer").click()
        expect(form.get_by_role("alert")).to_contain_text("without a port")
        form.get_by_label("Host").fill("127.0.0.1")
        button(page, "Add peer").click()
        button(row, "Echo").click()
        expect(page.locator("#toast")).to_contain_text("VIEWER answered in")
        expect(row).to_contain_text("reached")
    button(row, "Echo").click()
    expect(row).to_contain_text("unavailable")

    row.get_by_text("Edit").click()
    page.wait_for_url("/peers?edit=VIEWER")
    meanwhile = {"ae_title": "VIEWER", "host": "localhost"}
    assert world.site.api.put("/api/peers?name=VIEWER", json=meanwhile).ok
    form.get_by_label("Picture").uncheck()
    button(page, "Save").click()
    page.wait_for_url("/peers")
    assert world.site.node.config.peer("VIEWER").objects == {"seg", "sr", "presentation", "pdf"}
    assert world.site.node.config.peer("VIEWER").host == "localhost"
    page.once("dialog", lambda dialog: dialog.accept())
    button(row, "Remove").click()
    expect(row).to_have_count(0)


def test_a_sent_run_is_seen_to_finish_and_plays_from_its_key_frame(world, page, tmp_path):
    run = tiny_run(tmp_path / "run.dcm", cue="slow", PatientName="Watched^Wilma")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(send, world.site.node.receiver.port, run)
        row = page.locator("#latest tr", has_text="Watched, Wilma")
        expect(row).to_contain_text("65%")
    row.click()
    shown, lumen = page.locator("#shown"), page.locator(".stage .lumen")
    expect(shown).to_have_text("3")
    expect(page.get_by_label("Diameter curve")).to_be_visible()
    expect(lumen).to_be_visible()
    page.get_by_label("Lumen", exact=True).uncheck()
    expect(lumen).to_be_hidden()
    page.get_by_label("Lumen", exact=True).check()

    def pixels():
        return page.locator("canvas").evaluate("canvas => canvas.toDataURL()")

    key_frame = pixels()
    button(page, "Play").click()
    expect(shown).to_have_text("2")
    button(page, "Pause").click()
    page.get_by_label("Frame", exact=True).fill("1")
    expect(shown).to_have_text("1")
    assert pixels() != key_frame
    expect(lumen).to_be_hidden()
    button(page, "Key frame").click()
    expect(lumen).to_be_visible()
    assert pixels() == key_frame

    with page.expect_download() as download:
        page.get_by_role("link", name="SEG", exact=True).click()
    assert dcmread(download.value.path()).Modality == "SEG"


def test_each_lesion_is_drawn_on_its_own_frame(world, page, tmp_path):
    job = arrive(world, tiny_run(tmp_path / "run.dcm", cue="two"))
    page.goto(f"/studies/{job.id}")
    page.locator("#lesions tbody a").first.click()
    shown, labels = page.locator("#shown"), page.locator("#findings text:visible")
    expect(shown).to_have_text("1")
    expect(labels).to_have_text(["1 · occlusion?"])
    page.keyboard.press("ArrowRight")
    expect(labels).to_have_count(0)
    button(page, "Frame 3").click()
    expect(shown).to_have_text("3")
    expect(labels).to_have_text(["2 · 65%"])


@pytest.mark.parametrize("wheel", [0, -200])
def test_a_drawn_ruler_lies_in_source_pixels_and_is_not_sent(world, page, tmp_path, wheel):
    # 64 rows of tall pixels by 96 columns show as 128 by 96.
    frames = np.random.default_rng(0).integers(0, 256, (3, 64, 96), np.uint8)
    job = arrive(world, write_xa(tmp_path / "run.dcm", frames, spacing_mm=(0.6, 0.3)))
    sent = len(world.pacs.stored)
    page.goto(f"/jobs/{job.id}")
    expect(page.locator("#shown")).to_have_text("3")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#shown")).to_have_text("2")
    canvas = page.locator("canvas")
    button(page, "Ruler").click()
    page.locator(".stage").hover()
    unzoomed = canvas.bounding_box()
    page.mouse.wheel(0, wheel)
    wait_until(lambda: (canvas.bounding_box() != unzoomed) == bool(wheel))
    box = canvas.bounding_box()
    zoom = min(box["width"] / 96, box["height"] / 128)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x + 20 * zoom, y + 24 * zoom)
    page.mouse.down()
    page.mouse.move(x - 10 * zoom, y - 16 * zoom)
    page.mouse.up()
    expect(page.locator(".ruler text")).to_have_text("15.0 mm")
    (ruler,) = records.reviewed(world.store, job.id).rulers
    assert ruler.frame_index == 1
    assert np.ravel(ruler.line) == pytest.approx([68, 44, 38, 24], abs=0.5)
    assert settled(world.store) and len(world.pacs.stored) == sent


def test_looking_at_a_run_changes_nothing_and_needs_no_scrolling(world, page, tmp_path):
    job = arrive(world, tiny_run(tmp_path / "run.dcm"))
    page.set_viewport_size({"width": 960, "height": 700})
    page.goto(f"/jobs/{job.id}")
    expect(page.locator("#shown")).to_have_text("3")
    expect(button(page, "Play")).to_be_in_viewport(ratio=1)
    canvas = page.locator("canvas")
    whole = canvas.bounding_box()
    button(page, "Zoom in").click()
    page.keyboard.press("+")
    zoomed = canvas.bounding_box()
    assert zoomed["width"] == pytest.approx(2.25 * whole["width"], abs=1)
    x, y = on_picture(page, (32, 32))
    for held in ("left", "right"):
        page.mouse.move(x, y)
        page.mouse.down(button=held)
        page.mouse.move(x + 40, y + 30)
        page.mouse.up(button=held)
    page.mouse.dblclick(x, y)
    assert canvas.bounding_box()["x"] == pytest.approx(zoomed["x"] + 40, abs=1)
    expect(canvas).to_have_css("filter", re.compile(r"brightness\(0\.9"))
    for control in (button(page, "Reset"), page.get_by_label("MLD", exact=True)):
        control.click()
        for label in ("Pause", "Play"):
            page.keyboard.press(" ")
            expect(page.locator("#play")).to_have_text(label)
    assert canvas.bounding_box() == whole
    assert not records.edits_of(world.store, job.id) and all_jobs(world.store)[-1].id == job.id


def test_a_run_is_reviewed_by_keyboard_and_no_one_is_overwritten(world, page, tmp_path):
    job = arrive(world, tiny_run(tmp_path / "run.dcm", cue="two"))
    page.goto(f"/jobs/{job.id}")
    chosen, latest = page.locator(".lesion.chosen"), page.locator("#edits .entry").last

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    expect(page.locator("#shown")).to_have_text("3")
    press("ArrowUp")
    expect(chosen).to_contain_text("Possible occlusion")
    press("r")
    expect(latest).to_contain_text("Rejected")
    expect(page.locator("#shown")).to_have_text("3")
    press("e")
    expect(page.get_by_label("Wall 1 at the MLD")).to_be_focused()
    press("Shift+ArrowUp")
    expect(chosen.locator(".ds")).not_to_have_text("65%")
    assert len(records.edits_of(world.store, job.id)) == 1
    press("Enter")
    expect(page.locator("#edits")).to_contain_text("Pulled the wall")
    assert records.reviewed(world.store, job.id).lesions[0].ds_percent < 65
    press("Control+z")
    expect(chosen.locator(".ds")).to_have_text("65%")
    press("s", "ArrowDown", "Tab")
    expect(page.locator("#edits")).to_contain_text("Changed the site to distal LAD")

    # The page follows the node, unless a colleague is quicker than that.
    page.route(f"**/jobs/{job.id}", lambda route: route.abort())
    with sign_in_as(world.site) as colleague:
        review = colleague.get(f"/api/reviews/{job.id}").json()
        wish = {"action": "reject", "lesion": review["result"]["lesions"][0]["id"]}
        colleague.post(f"/api/reviews/{job.id}/edits", json=wish | {"seen": review["revision"]})
    press("a")
    expect(page.locator("#toast")).to_contain_text("someone has edited this run meanwhile")
    page.unroute_all()
    expect(page.locator("#toast")).to_have_text("Jane Doe has just edited this run.")
    expect(page.locator(".verdict")).to_contain_text("No lesion after review")


def test_an_upload_is_analysed_and_sent_only_when_asked(world, page, tmp_path):
    run = tiny_run(tmp_path / "run.dcm", cue="slow")

    def returned():
        return [s for s in world.pacs.of_modality("SR") if s.StudyID == "UPLOADED"]

    run.StudyID = "UPLOADED"
    run.save_as(tmp_path / "run.dcm")
    page.goto("/upload")
    page.locator("#files").set_input_files(tmp_path / "run.dcm")
    expect(page.locator(".verdict")).to_contain_text("1 lesion, DS 65%")
    assert settled(world.store) and not returned()
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    button(page, "Send").click()
    expect(page.locator("select:invalid")).to_have_value("")
    page.get_by_label("Peer", exact=True).select_option("PACS")
    button(page, "Send").click()
    expect(page.locator("#deliveries")).to_contain_text(
        re.compile("delivered.*Structured report", re.S)
    )
    assert wait_until(returned) and questions == ["Send this patient's results to PACS?"]


def test_a_failed_delivery_shows_its_reason_and_is_retried(world, page, tmp_path):
    world.pacs.answer = lambda dataset: 0xC000
    job = arrive(world, tiny_run(tmp_path / "run.dcm"))
    world.pacs.answer = lambda dataset: 0
    page.reload()
    row = page.locator("#troubles tr", has_text=f"Job {job.id}")
    expect(row).to_contain_text("C000")
    button(row, "Retry").click()
    expect(row).to_have_count(0)
    settled(world.store)
    results = history.job_detail(world.store, job.id).results
    assert results and all(result.sop_instance_uid in world.pacs.stored for result in results)


def test_markup_in_attributes_stays_text_on_every_page(world, page, tmp_path):
    name = '"><hr><script>f()</script>{{7*7}}'
    attributes = {"PatientName": name, "PatientID": "<b id=bold>", "AccessionNumber": "</td><hr>"}
    job = arrive(world, tiny_run(tmp_path / "run.dcm", **attributes))
    for path in ("/", "/reviews", "/studies", "/jobs", f"/studies/{job.id}", f"/jobs/{job.id}"):
        page.goto(path)
        expect(page.get_by_text(name)).to_be_visible()
        assert not page.locator("main script, #bold, hr").count()
    page.goto("/studies")
    page.get_by_label("Search").fill(name)
    button(page, "Search").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_label("Search")).to_have_value(name)


def test_a_page_on_another_port_cannot_act_with_the_visitors_cookie(world, page, tmp_path):
    job = arrive(world, tiny_run(tmp_path / "run.dcm"))
    action = f"{world.site.address}/api/jobs/{job.id}/reanalyse"
    with running_site(tmp_path, workers={"count": 0}) as other:
        form = f'<form method=post action="{action}"><button>Go</button></form>'
        page.route(
            f"{other.address}/form", lambda r: r.fulfill(content_type="text/html", body=form)
        )
        page.goto(other.link)
        page.wait_for_url(f"{other.address}/")
        page.goto(f"{other.address}/form")
        with page.expect_response(action) as response:
            button(page, "Go").click()
    assert response.value.status == 403
    assert all_jobs(world.store)[-1].id == job.id
    # Signing in to the second node has not signed us out of the first.
    assert page.goto("/jobs").url.endswith(f"{world.site.address}/jobs")


def test_an_open_study_names_its_corrected_patient_before_anyone_signs(world, page, tmp_path):
    run = tiny_run(tmp_path / "run.dcm", PatientName="Wrong^Will", PatientID="W1")
    sign_in_as(world.site, page=page).close()
    page.goto(f"/studies/{arrive(world, run).id}")
    run.PatientName, run.PatientID = "Right^Rita", "R1"
    arrive(world, run)
    expect(page.locator("h1")).to_have_text("Right, Rita")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    button(page, "Reject lesion 1").click()
    expect(page.locator("#lesions")).to_contain_text("No lesion after review")
    button(page, "Sign and send").click()
    expect(page.locator("#signing")).to_contain_text("signed by Jane Doe")
    assert "Right, Rita, ID R1" in asked[1]
