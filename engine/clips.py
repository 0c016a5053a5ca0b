"""AVI and MP4 clips, as runs."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from engine.arrays import to_grey
from engine.errors import UnreadableError, check_size
from engine.findings.run import LazyFrames, Run

MAX_CLIP_PIXELS = 1 << 30
"""A clip can be decoded only from its start, so all of it is held in memory, at a byte a pixel."""
NOT_CLIPS = (b"heic", b"heix", b"mif1", b"avif", b"M4A ")
"""Photographs and sound in MP4's container."""
DAMAGED = "the clip is damaged, or its codec is not supported"


def is_clip(opening: bytes) -> bool:
    is_avi = opening.startswith(b"RIFF") and opening[8:12] == b"AVI "
    return is_avi or (opening[4:8] == b"ftyp" and opening[8:12] not in NOT_CLIPS)


def read_clip(path: Path) -> Run:
    with path.open("rb") as file:
        if not _is_whole(file):
            raise UnreadableError("the clip is cut short")
        file.seek(0)
        # Given a name, FFmpeg would take it for an address if it looked like one.
        clip = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        try:
            rate = clip.get(cv2.CAP_PROP_FPS)
            width, height = clip.get(cv2.CAP_PROP_SAR_NUM), clip.get(cv2.CAP_PROP_SAR_DEN)
            frames = list(_frames(clip))
        finally:
            clip.release()
    if not frames:
        raise UnreadableError(DAMAGED)
    return Run(
        LazyFrames(len(frames), lambda index: to_grey(frames[index], 0, 255)),
        frame_ms=1000 / rate if 1 <= rate <= 240 else None,
        pixel_aspect=height / width if width > 0 and height > 0 else 1.0,
    )


def _frames(clip: cv2.VideoCapture) -> Iterator[np.ndarray]:
    if not clip.isOpened():
        return
    rows, columns, stated = (
        int(clip.get(fact))
        for fact in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_COUNT)
    )
    _check(rows, columns, max(stated, 1))
    count = 0
    while (frame := clip.read()[1]) is not None:
        count += 1
        _check(rows, columns, count)
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    # OpenCV answers for a frame that it cannot decode as it does for the end of the clip.
    if any(clip.grab() for _ in range(stated - count)):
        raise UnreadableError(DAMAGED)


def _check(rows: int, columns: int, count: int) -> None:
    check_size(rows, columns, count)
    if rows * columns * count > MAX_CLIP_PIXELS:
        most = MAX_CLIP_PIXELS // (rows * columns)
        raise UnreadableError(f"the clip is too long: the limit at its size is {most} frames")


def _is_whole(file: BinaryIO) -> bool:
    """FFmpeg plays what is left of a clip, so the container's own lengths are checked."""
    size, at = file.seek(0, io.SEEK_END), 0
    while at + 16 <= size:
        file.seek(at)
        head = file.read(16)
        length, name, long_length = struct.unpack(">I4sQ", head)
        if head.startswith(b"RIFF"):
            length = 8 + struct.unpack_from("<I", head, 4)[0]
        elif not name.isalpha() or not length:
            break
        at += max(long_length if length == 1 else length, 8)
    return at <= size
