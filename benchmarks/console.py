"""The console's pages over a history of 100,000 jobs, its cine, and its edits in a browser.

python -m benchmarks.console
"""

import statistics
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import sixty_frames, write_lossless
from dicom_node.results.xa import write_xa
from harness.console import Client, chromium, running_site, sign_in_as
from harness.faults.history import fill
from storage.store import Store

JOBS = 100_000
FRAMES = 1000
REPEATS = 9
PAGES = (
    *("/", "/studies", "/jobs", "/jobs?state=failed", "/jobs?page=2000", "/jobs/50000", "/audit"),
    *("/reviews", "/studies?q=nobody", "/jobs?q=nobody", "/audit?q=nobody", "/metrics"),
)
RATES = (15, 30)
"""Frames a second."""
TIMED_EDIT = """async ([how, wish]) => {
    const edits = await import("/static/edits.js");
    const shown = () => document.querySelector(".side").innerHTML;
    const before = shown(), started = performance.now();
    const done = await edits[how](wish);
    await new Promise(requestAnimationFrame);
    const ms = performance.now() - started;
    if (shown() === before) throw new Error(`Nothing changed: ${toast.textContent}`);
    if (how === "draft") await edits.draft();
    else await edits.edit({action: "undo", edit: done.revision});
    return ms;
}"""
TIMED_PLAY = """(count) => new Promise((done) => {
    const times = [];
    viewer.addEventListener("frame", () => {
        if (times.push(performance.now()) < count) return;
        done(1000 * (count - 1) / (times.at(-1) - times[0]));
    });
    play.click();
})"""


def report(name: str, api: Client, paths: Iterable[str]) -> None:
    """Medians. The CPU time is that of the node and the client together."""
    timings = []
    for path in paths:
        wall, cpu = time.perf_counter(), time.process_time()
        reply = api.get(path)
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
        reply.raise_for_status()
    wall_s, cpu_s = map(statistics.median, zip(*timings, strict=True))
    print(f"{name:32} {1000 * wall_s:6.0f} ms {1000 * cpu_s:6.0f} ms of CPU")


def history(folder: Path) -> None:
    with closing(Store(folder / "data")) as store:
        fill(store, JOBS)
    with running_site(folder, workers={"count": 0}) as site:
        report("first visit", site.api, ["/"])
        for path in PAGES:
            report(path, site.api, [path] * REPEATS)


def cine(folder: Path) -> None:
    with running_site(folder) as site:
        frames = sixty_frames(None)
        write_lossless(folder / "long.dcm", frames[np.arange(FRAMES) % len(frames)])
        job_id = site.api.upload(folder / "long.dcm")["job"]["id"]
        report("opening the run", site.api, [f"/jobs/{job_id}"])
        numbers = np.random.default_rng(0).permutation(FRAMES)[:200] + 1
        report("any frame of it", site.api, [f"/api/jobs/{job_id}/frames/{n}" for n in numbers])


def workstation(folder: Path) -> None:
    """From an edit to its new figures on the screen; and the first loop of a cine."""
    frames = sixty_frames(None)
    with running_site(folder, real_engine=True) as site, chromium() as browser:
        page = browser.new_page(base_url=site.address)
        sign_in_as(site, page=page).close()
        for rate in RATES:
            write_xa(folder / "run.dcm", frames, frame_ms=1000 / rate)
            detail = site.api.upload(folder / "run.dcm")
            page.goto(f"/jobs/{detail['job']['id']}")
            page.wait_for_selector("#findings .in-view")
            played = page.evaluate(TIMED_PLAY, len(frames))
            print(f"{f'a cine of {rate} frames a second':32} {played:6.1f} frames a second")
        page.reload()
        lesion = next(x for x in detail["result"]["lesions"] if x["kind"] == "stenosis")
        own, here = {"lesion": lesion["id"]}, {"frame": lesion["frame"]}
        pull = {"action": "contour", "line": [lesion["mld_line"][0], lesion["mld_point"]]} | own
        scale = {"action": "calibrate", "line": [[0, 0], [100, 0]], "length_mm": 25} | here
        site.api.get(f"/api/reviews/{detail['job']['id']}/frames/{lesion['frame']}/ready")
        for name, how, wish in (
            ("a rejection", "edit", {"action": "reject"} | own),
            ("a step of a drag", "draft", pull),
            ("a pulled wall", "edit", pull),
            ("a calibration", "edit", scale),
            ("an added lesion", "edit", {"action": "add", "box": lesion["box"]} | here),
        ):
            timings = [page.evaluate(TIMED_EDIT, [how, wish]) for _ in range(REPEATS)]
            print(f"{name:32} {statistics.median(timings):6.0f} ms")


if __name__ == "__main__":
    for part in (history, cine, workstation):
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))
