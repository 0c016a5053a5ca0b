"""Keeping the frames that judge a model out of those that teach it.

A twin of a held-out frame is left out of training, and twins within training are used once, with
both kinds of label. A frame from the same run as a held-out one is left out in ARCADE, on which
that threshold was chosen, and only reported in other sets.
"""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from training.data.coco import ARCADE
from training.data.reading import Gathering
from training.data.sample import Dataset, Note, Sample, Split
from training.data.twins import TWIN, fingerprint, similar_pairs

_Pairs = dict[tuple[int, int], float]

_HELD_SHARE = 0.2
_LACKING = {"val": "No validation split", "test": "No test split"}


def separate(reading: Gathering) -> Dataset:
    def readable(frame: tuple[Split, Sample]) -> NDArray[np.float32] | None:
        with reading.frame(frame[1].path):
            return fingerprint(frame[1])
        return None

    with ThreadPoolExecutor() as pool:
        prints = list(pool.map(readable, reading.frames))
    frames = [f for f, found in zip(reading.frames, prints, strict=True) if found is not None]
    splits, samples = [split for split, _ in frames], [sample for _, sample in frames]
    if len(samples) > 1 and len({x.patient for x in samples}) == 1 and samples[0].patient:
        # An anonymiser has given everyone the same ID, or there is nobody else to hold out.
        reading.notes.append(Note("All frames name one patient", "split by their pixels instead"))
        samples = [replace(sample, patient=None) for sample in samples]
    pairs = similar_pairs([found for found in prints if found is not None])
    pairs |= _listed_twins(reading, samples)
    notes = reading.notes
    # A set that has splits of its own gets only the one that training cannot do without.
    lacking: list[Split] = ["val", "test"] if set(splits) == {"train"} else ["val"]
    wanted = max(1, round(_HELD_SHARE * splits.count("train")))
    for name in lacking:
        if "train" in splits and name not in splits:
            held = _hold_out(samples, splits, pairs, wanted)
            splits = [name if index in held else split for index, split in enumerate(splits)]
            notes.append(Note(_LACKING[name], f"frames set aside from training: {len(held)}"))

    train = {index: samples[index] for index, split in enumerate(splits) if split == "train"}
    judged_patients = {
        x.patient for x, split in zip(samples, splits, strict=True) if split != "train"
    }
    for index, sample in list(train.items()):
        if sample.patient and sample.patient in judged_patients:
            notes.append(Note("Patients shared between splits, left out of training", sample.name))
            del train[index]
    for pair, likeness in sorted(pairs.items(), key=lambda item: -item[1]):
        taught, judged = sorted(pair, key=lambda index: splits[index] != "train")
        if taught not in train or splits[judged] == "train":
            continue
        if likeness >= TWIN:
            topic, drop = "Frames shared between splits, left out of training", True
        elif reading.name == ARCADE:
            topic, drop = "Runs shared between splits, left out of training", True
        else:
            # The threshold is known only for ARCADE; burnt-in text can make strangers look alike.
            topic, drop = "Frames that seem to be of one run but lie in two splits, kept", False
        notes.append(Note(topic, f"{samples[taught].name} and {samples[judged].name}"))
        if drop:
            del train[taught]
    for (first, second), likeness in sorted(pairs.items()):
        if likeness >= TWIN and first in train and second in train:
            detail = f"{samples[first].name} and {samples[second].name}"
            notes.append(Note("Frames that occur twice in training, used once", detail))
            train[first] = _merge(train[first], train.pop(second))

    val, test = (
        tuple(sample for sample, split in zip(samples, splits, strict=True) if split == name)
        for name in ("val", "test")
    )
    return Dataset(reading.name, tuple(train.values()), val, test, tuple(dict.fromkeys(notes)))


def _listed_twins(reading: Gathering, samples: list[Sample]) -> _Pairs:
    file = reading.folder / "same_frame.tsv"
    if not file.is_file():
        return {}
    index = {reading.relative(sample.path).as_posix(): i for i, sample in enumerate(samples)}
    rows = (line.split("\t") for line in file.read_text("utf-8-sig", "replace").splitlines())
    known = ({index[name] for name in row if name in index} for row in rows)
    return {(min(pair), max(pair)): 1.0 for pair in known if len(pair) == 2}


def _hold_out(samples: list[Sample], splits: list[Split], pairs: _Pairs, wanted: int) -> set[int]:
    """About so many training frames: whole patients or runs if they can be told apart."""
    indices = [index for index, split in enumerate(splits) if split == "train"]
    held: set[int] = set()
    for least in (0, TWIN):
        runs = DisjointSet(indices)
        first_of: dict[str, int] = {}
        for index in indices:
            if patient := samples[index].patient:
                runs.merge(index, first_of.setdefault(patient, index))
        for (first, second), likeness in pairs.items():
            # Where the patient is known, only the same frame twice joins two of them.
            enough = TWIN if samples[first].patient else least
            if likeness >= enough and first in runs and second in runs:
                runs.merge(first, second)
        for run in sorted(
            runs.subsets(), key=lambda r: zlib.crc32(os.fsencode(samples[min(r)].name))
        ):
            if len(held) < wanted and len(held) + len(run) <= len(indices) / 2:
                held |= run
        if held:
            break
    return held


def _merge(sample: Sample, twin: Sample) -> Sample:
    """Keep the image that the lesions were drawn on, and take the vessels from either."""
    if twin.has_lesions and not sample.has_lesions:
        sample, twin = twin, sample
    if sample.has_vessels or sample.shape != twin.shape:
        return sample
    return replace(sample, vessels=twin.vessels, segments=twin.segments)
