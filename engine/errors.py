"""What the engine refuses, and its limits. Importing this loads only the standard library."""

MAX_SIDE_PX = 2048
MAX_FRAMES = 1000


class UnreadableError(ValueError):
    """A file cannot be analysed. The message says why and holds no patient data."""


class RequestError(ValueError):
    """The frame or box that was asked for is not in the run."""


def check_size(rows: int, columns: int, frame_count: int) -> None:
    if min(rows, columns, frame_count) < 1:
        raise UnreadableError("the image has no rows, no columns or no frames")
    if max(rows, columns) > MAX_SIDE_PX:
        raise UnreadableError(
            f"the image is too large: {columns} x {rows} px, and the limit is {MAX_SIDE_PX} a side"
        )
    if frame_count > MAX_FRAMES:
        raise UnreadableError(
            f"the run is too long: {frame_count} frames, and the limit is {MAX_FRAMES}"
        )
