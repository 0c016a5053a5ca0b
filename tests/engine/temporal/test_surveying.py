from types import SimpleNamespace

import numpy as np
import pytest

from engine.temporal.beat import Beat
from engine.temporal.surveying import survey_beat

READ = tuple(range(0, 18, 2))


def surveyed(key, peak=lambda index: 0.9, area=lambda index: 1):
    asked = []

    def survey(indices):
        asked.extend(indices)
        return [
            SimpleNamespace(lesion=np.array(peak(n)), vessel=np.array(area(n))) for n in indices
        ]

    beat, surveys = survey_beat(Beat(key, READ, tuple(range(17))), survey, 0.4)
    assert len(asked) == len(set(asked))
    assert beat.key in surveys and set(surveys) <= set(beat.read)
    return beat, surveys, asked


@pytest.mark.parametrize("key", READ)
def test_every_frame_that_is_read_lies_next_to_a_surveyed_one(key):
    beat, surveys, asked = surveyed(key)
    assert (beat.key, beat.read, len(asked)) == (key, READ, 5)
    assert all(min(abs(index - n) for n in surveys) <= 2 for index in READ)


@pytest.mark.parametrize(("suspect_in", "count"), [(None, 3), (0, 5), (8, 5), (16, 5)])
def test_only_a_run_without_any_suspect_place_is_surveyed_less(suspect_in, count):
    assert len(surveyed(8, peak=lambda index: 0.5 if index == suspect_in else 0.1)[2]) == count


def test_frames_that_are_still_filling_give_way_to_filled_ones():
    beat, surveys, _ = surveyed(2, area=lambda index: 1 if index >= 6 else 0.2)
    assert beat.read[0] >= 6 and beat.read[-1] == 16
    assert len(surveys) == 5
