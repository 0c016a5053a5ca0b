"""What a run is known by when it comes again in another form, even after its file has gone."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from storage.queue import outbox
from storage.queue.states import BUSY_JOBS
from storage.schema import Row, instances, jobs
from storage.store import Store

UNKNOWN = ""
"""The digest of pixels that could not be decoded, or that a worker has begun on."""


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    encoded_digest: str | None = None
    """Of the pixel data as it was sent."""
    pixel_digest: str | None = None
    """Of the decoded frames, which only a worker may read."""
    subject_digest: str | None = None
    """Of the attributes that results copy from their run."""
    geometry_digest: str | None = None
    """Of the attributes that its analysis depends on."""
    birth_date_digest: str | None = None
    sex_digest: str | None = None
    """These two are None where the object does not state them."""


def have_same_pixels(one: Fingerprint | Row, other: Fingerprint | Row) -> bool | None:
    """None where only decoding can tell."""
    if one.encoded_digest and one.encoded_digest == other.encoded_digest:
        return True
    if one.pixel_digest and other.pixel_digest:
        return one.pixel_digest == other.pixel_digest
    return None


def claim(store: Store) -> Row | None:
    """The `id` and `file` of a received run that has yet to be decoded. Each is handed out once."""
    is_busy = sa.exists().where(
        jobs.c.instance_id == instances.c.id, (jobs.c.state + "").in_((*BUSY_JOBS, "held"))
    )
    is_untaken = instances.c.pixel_digest.is_(None)
    run = store.row(
        sa.select(instances.c.id, instances.c.file)
        .where(is_untaken, instances.c.kept_at.is_not(None))
        .where((instances.c.version + 0).is_not(None), ~is_busy)
        .order_by(instances.c.kept_at)
    )
    if run is None:
        return None
    with store.transaction(durable=False) as db:
        begin = instances.update().where(instances.c.id == run.id, is_untaken)
        return run if db.execute(begin, {"pixel_digest": UNKNOWN}).rowcount else None


def put(store: Store, run: Row, fingerprint: Fingerprint) -> None:
    """Unless a corrected copy has taken the place of the `run.file` that it was taken from."""
    is_same = (instances.c.file == run.file) | instances.c.file.is_(None)
    with store.transaction(durable=False) as db:
        db.execute(instances.update().where(instances.c.id == run.id, is_same), asdict(fingerprint))
        # Of a run that the first release received, only now is it known what a copy corrects.
        outbox.withhold_superseded(db, instances.c.id == run.id)
