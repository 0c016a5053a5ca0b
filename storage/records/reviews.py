"""Adding to a run's review, and signing a study.

Whoever changes something names what they saw, so that no one overwrites another unknowingly. A
study is signed while the current job of each of its runs bears the one signature.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from storage import analyses, audit, edits, schema
from storage.errors import StorageError
from storage.queue import roster, study_runs
from storage.queue.states import BUSY_JOBS, STUDY
from storage.records.current import is_current
from storage.schema import Row, instances, jobs, now, signatures
from storage.store import Store

Derive = Callable[[str], analyses.Entry]
"""From the text of a job's record."""


@dataclass(frozen=True)
class Change:
    action: str
    record: str


def add(store: Store, job_id: int, seen: int, change: Change, actor: str, derive: Derive) -> None:
    """`seen` is the id of the run's last edit as the person saw it, or 0."""
    with store.transaction() as db:
        study_key = _lock_study(db, job_id)
        job = db.execute(_runs(study_key).where(jobs.c.id == job_id)).first()
        if job is None:
            raise StorageError("Nothing was changed: another analysis now stands for this run.")
        if max((x.id for x in edits.of_job(db, job_id)), default=0) != seen:
            raise StorageError("Nothing was changed: someone has edited this run meanwhile.")
        _insert(db, job, [change], actor, derive)
        study_runs.unsign(db, study_key)


def add_to_study(
    store: Store,
    job_id: int,
    seen: str,
    changes: Mapping[int, Sequence[Change]],
    actor: str,
    derive: Derive,
) -> None:
    """Adds all these changes by job, or none. `seen` is the study's `revision`."""
    with store.transaction() as db:
        study_key = _lock_study(db, job_id)
        for job in _runs_as_seen(db, study_key, seen, "changed"):
            _insert(db, job, changes.get(job.id, ()), actor, derive)
        study_runs.unsign(db, study_key)


def sign(
    store: Store,
    job_id: int,
    seen: str,
    name: str,
    actor: str,
    changes: Mapping[int, Sequence[Change]],
    derive: Derive,
) -> list[str]:
    """Adds these changes by job, and has the study reported again. Returns the peers to get it.

    `seen` is the study's `revision` as the person saw it.
    """
    with store.transaction() as db:
        study_key = _lock_study(db, job_id)
        runs = _runs_as_seen(db, study_key, seen, "signed")
        # A re-analysis that waits is not yet current, and would replace what is being signed.
        whole = sa.select(jobs.c.state).join(instances).where(instances.c.study_key == study_key)
        if set(BUSY_JOBS).intersection(db.scalars(whole.where(jobs.c.origin != "measure"))):
            raise StorageError("Nothing was signed: a run is still to be analysed.")
        routed = _routes(db, study_key)
        for job in runs:
            _insert(db, job, changes.get(job.id, ()), actor, derive)
            # What was signed is what leaves, even a re-analysis that was not to be sent.
            wanted = {peer: [STUDY] for peer in routed.get(job.sop_instance_uid, ())}
            everywhere = {"destinations": wanted | job.destinations}
            db.execute(jobs.update().filter_by(id=job.id), everywhere)
        study_runs.unsign(db, study_key)
        row = {"study_key": study_key, "name": name, "at": now()}
        key = db.execute(signatures.insert().returning(signatures.c.id), row).scalar_one()
        db.execute(jobs.update().where(jobs.c.id.in_([x.id for x in runs])), {"signature_id": key})
        peers = _recipients(db, study_key)
        study_runs.reopen(db, study_key, peers)
        audit.record(db, actor, "sign", job_id, f"for {', '.join(peers) or 'no peer'}")
    store.job_bell.ring()
    return peers


def recipients(store: Store, study_key: int) -> list[str]:
    """The peers that a signature would send the study's report to."""
    with store.engine.connect() as db:
        return _recipients(db, study_key)


def revision(current: Sequence[Row]) -> str:
    """Of a study, from its current jobs. It differs whenever what would be signed does."""
    return study_runs.content(sorted(filter(_is_run, current), key=lambda job: job.id), ())


def signature_of(store: Store, current: Sequence[Row]) -> Row | None:
    """The one that all these jobs bear."""
    keys = {job.signature_id for job in filter(_is_run, current)}
    is_signed = len(keys) == 1 and None not in keys
    return store.row(sa.select(signatures).filter_by(id=keys.pop())) if is_signed else None


def runs_signed(store: Store, signature: Row) -> int:
    bearers = sa.select(jobs.c.id).filter_by(signature_id=signature.id).join(instances)
    return len(store.rows(bearers.where(instances.c.study_key == signature.study_key)))


def is_run() -> sa.ColumnElement[bool]:
    """Of the enclosing query's job. A dose report or a result that comes back unsigns nothing."""
    return (jobs.c.state + "" != "skipped") | jobs.c.model.is_not(None)


def _is_run(job: Row) -> bool:
    return job.state != "skipped" or job.model is not None


def _runs(study_key: int) -> sa.Select[Any]:
    about = (instances.c[x] for x in ("sop_instance_uid", "subject_digest", "geometry_digest"))
    query = sa.select(jobs, *about).join(instances).where(instances.c.study_key == study_key)
    return query.where(is_current(), is_run())


def _runs_as_seen(db: sa.Connection, study_key: int, seen: str, deed: str) -> Sequence[Row]:
    runs = db.execute(_runs(study_key)).all()
    if revision(runs) != seen:
        raise StorageError(f"Nothing was {deed}: the study has changed since it was shown.")
    return runs


def _recipients(db: sa.Connection, study_key: int) -> list[str]:
    """A report is made only from a run that has been read and that the node still holds."""
    is_read = (jobs.c.state + "" == "analysed") | (jobs.c.lesion_count > 0)
    routes = _routes(db, study_key, is_read, instances.c.file.is_not(None))
    return sorted(set().union(*routes.values()))


def _routes(
    db: sa.Connection, study_key: int, *only: sa.ColumnElement[bool]
) -> dict[str, set[str]]:
    """By each run's UID, the peers that it was meant for and that are still configured."""
    query = sa.select(instances.c.sop_instance_uid, jobs.c.destinations).join(jobs)
    query = query.where(instances.c.study_key == study_key, jobs.c.origin != "measure", is_run())
    gone = set(db.scalars(roster.removed_names()))
    routes: dict[str, set[str]] = {}
    for uid, destinations in db.execute(query.where(*only)):
        routes.setdefault(uid, set()).update(destinations.keys() - gone)
    return routes


def _lock_study(db: sa.Connection, job_id: int) -> int:
    """Its jobs too, so that an analysis that ends meanwhile either sees an edit or is seen."""
    of_job = sa.select(instances.c.study_key).join(jobs).where(jobs.c.id == job_id)
    if (study_key := db.scalar(of_job)) is None:
        raise StorageError(f"There is no job {job_id}.")
    runs = sa.select(instances.c.id).filter_by(study_key=study_key)
    db.execute(runs.order_by(instances.c.id).with_for_update())
    theirs = sa.select(jobs.c.id).where(jobs.c.instance_id.in_(runs))
    db.execute(theirs.order_by(jobs.c.id).with_for_update())
    return study_key


def _insert(
    db: sa.Connection, job: Row, changes: Sequence[Change], actor: str, derive: Derive
) -> None:
    if not changes:
        return
    copies = edits.copies(db, job.id)
    # The PACS's copy keeps them, as an upload follows no correction and may be erased alone.
    received = sa.select(sa.func.max(instances.c.id)).where(instances.c.version.is_not(None))
    keeper = db.scalar(received.where(instances.c.id.in_(copies))) or job.instance_id
    for change in changes:
        db.execute(schema.edits.insert(), {"instance_id": keeper, "record": change.record})
        audit.record(db, actor, "review", job.id, change.action)
    of_run = jobs.c.instance_id.in_(copies) & (jobs.c.origin != "measure")
    for stored in db.execute(sa.select(schema.analyses).join(jobs).where(of_run)).all():
        analyses.put(db, stored.job_id, derive(stored.record))
