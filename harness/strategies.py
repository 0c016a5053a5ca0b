"""Any analysis that the engine could give, for property tests."""

from dataclasses import replace
from typing import get_args

from hypothesis import strategies as st

from engine.arteries import SEGMENTS, artery_of
from engine.findings import Analysis, Extent, Method, Observation, Settings
from engine.findings.reasons import CAUSES, REFUSALS
from engine.findings.run import Calibration, CalibrationMethod
from harness.findings import lesion_at, unmeasured_at

EXTENT = Extent(96, 120, 5)
"""That of `harness.xa.textured`."""

frames = st.integers(0, EXTENT.frame_count - 1)
points = st.tuples(st.floats(31, 89), st.floats(15, 81))
refusals = st.sampled_from(sorted(REFUSALS))
observations = st.builds(Observation, frames, points, st.floats(0, 99)) | st.builds(
    Observation, frames, points, st.none(), refusals
)
calibrations = st.builds(
    Calibration,
    st.floats(0.1, 0.4),
    st.floats(0.1, 0.4),
    st.sampled_from(get_args(CalibrationMethod)),
)


@st.composite
def lesions(draw, ds_percent=(30, 92), measured=None):
    x, y = draw(points)
    if measured or draw(st.booleans()):
        lesion = lesion_at(x, y, draw(st.floats(*ds_percent)), draw(st.floats(5, 20)))
    else:
        lesion = unmeasured_at(x, y, draw(st.just("gap") | refusals))
    segments = tuple(draw(st.lists(st.sampled_from(SEGMENTS), max_size=2, unique=True)))
    return replace(
        lesion,
        score=draw(st.integers(0, 1000)) / 1000,
        frame_index=draw(frames),
        artery=artery_of(segments[0]) if segments else draw(st.sampled_from([None, "RCA"])),
        segments=segments,
        ds_interval=lesion.measurement
        and draw(st.sampled_from([None, (lesion.ds_percent - 4, lesion.ds_percent + 4)])),
        observations=tuple(draw(st.lists(observations, max_size=3))),
    )


@st.composite
def analyses(draw, statuses=("analysed", "analysed", "skipped", "failed")):
    status = draw(st.sampled_from(statuses))
    if status != "analysed":
        cause = draw(st.sampled_from(sorted(CAUSES)))
        return Analysis(status, cause, detail=draw(st.none() | st.text(min_size=1, max_size=9)))
    least = draw(st.sampled_from([30.0, 70.0]))
    method = draw(st.sampled_from(get_args(Method)))
    analysis = Analysis(
        "analysed",
        key_index=draw(frames),
        lesions=tuple(draw(st.lists(lesions((least, 92)), max_size=4))),
        left_out=tuple(draw(st.lists(lesions((0, least - 1), measured=True), max_size=1))),
        calibration=draw(st.none() | calibrations),
        model="fixed 1.0",
        settings=Settings(method, least, 0.4, 0.4, 80.0, draw(st.none() | frames)),
        extent=EXTENT,
    )
    return replace(analysis, key_index=(*analysis.frame_indices, analysis.key_index)[0])
