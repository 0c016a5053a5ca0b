"""Seeded mutations of valid objects: each must end in a recorded outcome, with the node alive."""

import copy
import random
import struct
from collections import Counter
from pathlib import Path

import imagecodecs
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pynetdicom import build_context
from pynetdicom.dsutils import encode

from harness.faults import Report
from harness.node import ANGIONODE, SCRIPTED, NodeProcess, files_in, settled
from harness.pacs import Pacs, calling, send, store_bytes, tiny_run
from storage.status import status

ENCODERS = {
    uid.JPEGBaseline8Bit: imagecodecs.jpeg8_encode,
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k"),
}
ODD_VALUES = (
    *(b"", b"0 ", b"-1", b"1e999 ", b"nan ", b"99999999999 ", b"\\\\", b"1\\2\\3 ", b"\0\0"),
    *(b"\xff\xff", b"\x1b$B\xff", b"../../x ", b"<b>'\"=", b"A" * 3000, b"ISO 2022 IR 87"),
)
ODD_LENGTHS = (0, 1, 0x7FFF, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFE, 0xFFFFFFFF)


def originals(folder: Path) -> list[tuple[Dataset, uid.UID]]:
    def new(**attributes: object) -> Dataset:
        return tiny_run(folder / "run.dcm", **attributes)

    nested = Dataset()
    nested.CodeValue, nested.CodingSchemeDesignator, nested.CodeMeaning = "1", "99X", "nested"
    shutter = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [32, 32]}
    found = [
        (new(ProcedureCodeSequence=[nested], RWavePointer=2), uid.ExplicitVRLittleEndian),
        (new(RadiusOfCircularShutter=30, **shutter), uid.ExplicitVRLittleEndian),
        (new(ProcedureCodeSequence=[nested]), uid.ImplicitVRLittleEndian),
        (new(), uid.DeflatedExplicitVRLittleEndian),
        (new(SOPClassUID=uid.XRayRadiationDoseSRStorage), uid.ExplicitVRLittleEndian),
        (rle := new(), uid.RLELossless),
    ]
    rle.compress(uid.RLELossless)
    for syntax, compress in ENCODERS.items():
        run = new()
        run.PixelData = encapsulate([bytes(compress(frame)) for frame in run.pixel_array])
        run["PixelData"].is_undefined_length = True
        found.append((run, syntax))
    return found


def mutate(rng: random.Random, run: Dataset, syntax: uid.UID) -> bytes:
    kind = rng.choice(["value", "value", "absent", "header", "anywhere", "length", "cut", "splice"])
    is_implicit = syntax.is_implicit_VR
    for tag in rng.sample(sorted(run.keys() - {0x7FE00010}), rng.randint(1, 3)):
        if kind == "absent":
            del run[tag]
        elif kind == "value" and run[tag].VR != "SQ":
            value = rng.choice(ODD_VALUES)
            run[tag] = RawDataElement(tag, run[tag].VR, len(value), value, 0, is_implicit, True)
    # As if read from a file, so that raw values are written as they are.
    run.set_original_encoding(is_implicit, True, run._character_set)
    body = bytearray(encode(run, is_implicit, True, syntax.is_deflated) or b"\0\0")
    header_end = min(len(body), 1200)
    at = rng.randrange(len(body))
    if kind in ("header", "anywhere"):
        for _ in range(rng.choice([1, 2, 8, 64])):
            body[rng.randrange(header_end if kind == "header" else len(body))] = rng.randrange(256)
    elif kind == "length":
        at = rng.randrange(0, header_end, 2)
        body[at : at + 4] = struct.pack("<I", rng.choice(ODD_LENGTHS))
    elif kind == "cut":
        del body[at + 1 :]
    elif kind == "splice":
        body[at : at + rng.randrange(64)] = body[rng.randrange(header_end) :][: rng.randrange(64)]
    return bytes(body)


def run(folder: Path, seed: int, count: int, real_engine: bool = False) -> Report:
    rng, sound = random.Random(seed), originals(folder)
    answers: Counter[int | None] = Counter()
    command = ANGIONODE if real_engine else SCRIPTED
    with (
        Pacs(keeps_pixels=False) as pacs,
        NodeProcess.configured(
            folder, command, peers=[pacs.peer()], workers={"max_attempts": 1}
        ) as node,
        node.store() as store,
    ):
        for number in range(count):
            original, syntax = rng.choice(sound)
            mutant = copy.deepcopy(original)
            for level, keyword in enumerate(
                ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
            ):
                setattr(mutant, keyword, f"2.25.{10**6 + number}.{level}")
            names = mutant.SOPClassUID, mutant.SOPInstanceUID
            with calling(node.port, [build_context(names[0], syntax)]) as association:
                answers[store_bytes(association, *names, mutate(rng, mutant, syntax))] += 1
        jobs, totals = settled(store, 60 + count), status(store).totals
        report = Report({"mutations": count, "refused with a status": totals["refused"]})
        report.figures |= Counter(job.state for job in jobs)
        report.figures["repeats"] = totals["repeat"]
        report.figures |= Counter(f"held: {job.reason}" for job in jobs if job.state == "held")
        report.require_none("without an answer", answers[None])
        recorded = totals["refused"] + totals["repeat"] + len(jobs)
        report.require_none("without a recorded outcome", count - recorded)
        unexplained = [job for job in jobs if job.state != "analysed" and not job.reason]
        report.require_none("not analysed, without a reason", len(unexplained))
        report.require_none("partial files left", len(files_in(store, "partial")))
        last = send(node.port, tiny_run(folder / "run.dcm"))
        flows = last == 0 and settled(store)[-1].state in ("analysed", "skipped")
        report.require("the same process still takes a sound run", flows, flows)
    return report
