"""Takes in an object: keeps its file, and decides whether it is new work.

Objects with one SOP Instance UID are twins. Twins with the same pixels are one run. Where only
decoding can tell, the newcomer is queued in doubt, and a worker has `resolve` decide.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from storage import audit, patients, schema, search_text
from storage.queue import corrections, jobs, outbox, roster
from storage.queue.fingerprints import Fingerprint, have_same_pixels
from storage.queue.jobs import Order
from storage.queue.moves import move_job
from storage.queue.states import BUSY_JOBS, OPEN_JOBS
from storage.schema import Row, instances, now, results
from storage.spool import remove
from storage.store import Store


@dataclass(frozen=True)
class Instance(Fingerprint):
    sop_instance_uid: str
    digest: str = ""
    """Equal for equal attributes and equal pixel data, as encoded."""
    sop_class_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    issuer: str = ""
    patient_name: str = ""
    accession_number: str = ""
    study_date: str = ""
    label: str = ""
    view: str | None = None
    frames: int = 0
    size_bytes: int = 0


@dataclass(frozen=True)
class Admission:
    outcome: Literal["queued", "held", "skipped", "repeat", "corrected", "own"]
    job_id: int
    spent: Sequence[str | None] = field(default=(), compare=False)
    """What to remove from the spool once the decision is on disk."""


@dataclass(frozen=True)
class Twin:
    run: Row
    jobs: list[Row]
    """Its whole analyses, newest first."""

    @property
    def was_turned_away(self) -> bool:
        """By a rule, or dismissed before any worker saw it. It is new work when it comes again."""
        return all(job.state == "skipped" and job.started_at is None for job in self.jobs)


def admit(
    store: Store,
    instance: Instance,
    source: str,
    partial: Path,
    order: Order,
    peers: roster.Roster | None = None,
) -> Admission:
    """Queues a run. When this returns, file and job are on disk; `partial` is used up.

    `peers` says whom the order meant by its names.
    """
    name = store.spool.keep(partial)
    # After an error the commit may yet have happened, so the file is left to the orphan sweep.
    admission = _decide(store, instance, source, name, order, None, peers)
    _conclude(store, admission)
    return admission


def skip(store: Store, instance: Instance, source: str, reason: str) -> Admission:
    """Records an object that is neither analysed nor kept."""
    admission = _decide(store, instance, source, None, Order(), reason)
    _conclude(store, admission)
    return admission


def to_compare(store: Store, job: Row) -> list[Row]:
    """The `id` and `file` of each run that must be decoded before `resolve` can decide on a job."""
    uid = sa.select(instances.c.sop_instance_uid).filter_by(id=job.instance_id).scalar_subquery()
    query = sa.select(instances).filter_by(sop_instance_uid=uid).order_by(instances.c.id)
    return [run for run in store.rows(query) if run.version and run.file and not run.pixel_digest]


def resolve(store: Store, job: Row) -> Admission | None:
    """Decides on a running job that is in doubt. None if it is a run of its own, to analyse now."""
    admission = Admission("repeat", job.id)
    with store.transaction() as db:
        twins = _locked_twins(store, db, job.sop_instance_uid)
        for twin in twins:
            if mine := next((x for x in twin.jobs if x.claim == job.claim), None):
                others = [x for x in twins if x is not twin and not x.run.is_in_doubt]
                before = corrections.superseded_runs(db, job.sop_instance_uid)
                admission = _resolved(store, db, twin.run, mine, others)
                admission = _heeded(store, db, admission, twin.run, before, twin.run.source)
    _conclude(store, admission)
    return None if admission == Admission("queued", job.id) else admission


def _resolved(
    store: Store, db: sa.Connection, run: Row, job: Row, others: Sequence[Twin]
) -> Admission:
    row = {key: getattr(run, key) for key in _COPIED}
    order = Order(job.origin, job.priority, job.destinations)
    if same := _same_run(run, run.study_key, others):
        db.execute(instances.delete().filter_by(id=run.id))
        admission = _take_over(store, db, same, row, order)
        patients.drop_empty(db, [run.study_key])
        audit.record(db, run.source, "compared", job.id, f"the run of job {admission.job_id}")
        return admission
    db.execute(instances.update().filter_by(id=run.id), {"is_in_doubt": None})
    if reason := _conflict(run, run.study_key, others):
        aside = {"reason": reason, "owner": None, "claim": None, "started_at": None}
        db.execute(move_job("interrupt", "held").filter_by(id=job.id), aside)
    return Admission("held" if reason else "queued", job.id)


_COPIED = (*(x.name for x in fields(Instance)), "version", "source", "study_key", "file", "kept_at")


def _conclude(store: Store, admission: Admission) -> None:
    for name in filter(None, admission.spent):
        remove(store.spool.path(name))
    store.job_bell.ring()
    store.delivery_bell.ring()


def _decide(
    store: Store,
    instance: Instance,
    source: str,
    file: str | None,
    order: Order,
    reason: str | None,
    peers: roster.Roster | None = None,
) -> Admission:
    stands_alone = order.origin == "upload"
    with store.transaction() as db:
        order = replace(order, destinations=roster.as_named_now(db, order.destinations, peers))
        twins = [] if stands_alone else _locked_twins(store, db, instance.sop_instance_uid)
        before = corrections.superseded_runs(db, instance.sop_instance_uid) if twins else set()
        admission = None if stands_alone else _known(store, db, instance, twins, file, order)
        if admission is None:
            version = None if stands_alone else max((x.run.version for x in twins), default=0) + 1
            row = asdict(instance) | {"study_key": _study_key(store, db, instance)}
            row |= {"version": version, "source": source, "file": file, "kept_at": file and now()}
            admission = _add(store, db, instance, row, twins, order, reason)
        if twins:
            _refile_turned_away(store, db, instance, twins)
            admission = _heeded(store, db, admission, instance, before, source)
        action = "uploaded" if stands_alone else "received"
        audit.record(db, source, action, admission.job_id, admission.outcome)
        audit.count(db, "received")
        if admission.outcome in ("skipped", "repeat", "own"):
            audit.count(db, admission.outcome)
    return admission


def _heeded(
    store: Store,
    db: sa.Connection,
    admission: Admission,
    copy: Instance | Row,
    were_superseded: set[int],
    source: str,
) -> Admission:
    spent = corrections.heed_last_copy(store, db, copy.sop_instance_uid, were_superseded, source)
    return replace(admission, spent=[*admission.spent, *spent])


def _locked_twins(store: Store, db: sa.Connection, uid: str) -> list[Twin]:
    """The latest first."""
    if not store.is_sqlite:
        # Two nodes may be handed the same UID at once.
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(uid))))
    received = sa.select(instances).filter_by(sop_instance_uid=uid).where(instances.c.version > 0)
    twins = []
    for run in db.execute(received.order_by(instances.c.version.desc()).with_for_update()).all():
        of_run = sa.select(schema.jobs).filter_by(instance_id=run.id).with_for_update()
        found = db.execute(of_run.order_by(schema.jobs.c.id.desc()))
        twins.append(Twin(run, [job for job in found if job.origin != "measure"]))
    return twins


def _known(
    store: Store,
    db: sa.Connection,
    instance: Instance,
    twins: Sequence[Twin],
    file: str | None,
    order: Order,
) -> Admission | None:
    made_by = sa.select(results.c.job_id).filter_by(sop_instance_uid=instance.sop_instance_uid)
    if instance.sop_instance_uid and (own := db.execute(made_by).first()):
        return Admission("own", own.job_id, [file])
    # The last copy counts, so one that follows a copy in doubt takes its turn behind it.
    candidates = twins[:1] if file and _is_being_compared(twins) else twins
    for twin in candidates:
        if twin.run.digest == instance.digest and not (file and twin.was_turned_away):
            if twin is not twins[0]:
                last = {"version": twins[0].run.version + 1}
                db.execute(instances.update().filter_by(id=twin.run.id), last)
            is_back = file and not (twin.run.file and store.spool.path(twin.run.file).exists())
            if is_back:
                back = {"file": file, "kept_at": now()}
                db.execute(instances.update().filter_by(id=twin.run.id), back)
            return replace(_serve(db, twin.run.id, order), spent=[] if is_back else [file])
    return None


def _add(
    store: Store,
    db: sa.Connection,
    instance: Instance,
    row: dict[str, Any],
    twins: Sequence[Twin],
    order: Order,
    reason: str | None,
) -> Admission:
    state: Literal["skipped", "held", "queued"] = "skipped"
    is_in_doubt = False
    if not reason:
        settled = [twin for twin in twins if not twin.run.is_in_doubt]
        is_in_doubt = _is_being_compared(twins)
        if not is_in_doubt and (same := _same_run(instance, row["study_key"], settled)):
            return _take_over(store, db, same, row, order)
        is_in_doubt |= any(
            have_same_pixels(instance, twin.run) is None
            for twin in settled
            if not twin.was_turned_away and (twin.run.file or twin.run.pixel_digest)
        )
        reason = None if is_in_doubt else _conflict(instance, row["study_key"], settled)
        state = "held" if reason else "queued"
    new = row | search_text.of(row) | {"received_at": now(), "is_in_doubt": is_in_doubt or None}
    instance_id = db.execute(instances.insert().returning(instances.c.id), new).scalar_one()
    return Admission(state, jobs.insert(db, instance_id, order, state, reason))


def _is_being_compared(twins: Sequence[Twin]) -> bool:
    return any(twin.run.is_in_doubt and twin.jobs[0].state in BUSY_JOBS for twin in twins)


def _same_run(copy: Fingerprint | Row, study_key: int, twins: Sequence[Twin]) -> Twin | None:
    """The twin that this is a copy of, unless that would move in beside other pixels."""
    same = [x for x in twins if not x.was_turned_away and have_same_pixels(copy, x.run)]
    at_home = [twin for twin in same if twin.run.study_key == study_key]
    if not at_home and _conflict(copy, study_key, twins):
        return None
    return next(iter(at_home or same), None)


def _conflict(copy: Fingerprint | Row, study_key: int, twins: Sequence[Twin]) -> str | None:
    # A PACS keeps one object per UID, and results name their source by UID alone. Results for a
    # second content in the same study could be drawn on the first one's pixels.
    for twin in twins:
        job = twin.jobs[0]
        if twin.run.study_key == study_key and job.state != "failed" and not twin.was_turned_away:
            is_known = have_same_pixels(copy, twin.run) is not None
            but = "other pixels" if is_known else "their pixels cannot be compared"
            return (
                f"Has the SOP Instance UID of job {job.id}, but {but}. "
                "Retry it to analyse it too, or dismiss it."
            )
    return None


def _take_over(
    store: Store, db: sa.Connection, twin: Twin, row: dict[str, Any], order: Order
) -> Admission:
    # Workers may compare two copies out of turn.
    is_latest = row["version"] > twin.run.version
    spent = corrections.follow(store, db, twin.run, row, row["source"]) if is_latest else None
    served = _serve(db, twin.run.id, order)
    keys = ("study_key", "subject_digest", "geometry_digest")
    if is_latest and any(row[key] != getattr(twin.run, key) for key in keys):
        served = replace(served, outcome="corrected")
    return replace(served, spent=[row["file"]] if spent is None else spent)


def _serve(db: sa.Connection, instance_id: int, order: Order) -> Admission:
    """A run that comes again for further peers gets them its one set of results.

    If retention has removed the results, the run is analysed again for those peers.
    """
    whole = sa.select(schema.jobs).filter_by(instance_id=instance_id)
    whole = whole.where(schema.jobs.c.origin != "measure").order_by(schema.jobs.c.id.desc())
    found = db.execute(whole).all()
    served = {peer for job in found for peer in job.destinations}
    wanted = {peer: kinds for peer, kinds in order.destinations.items() if peer not in served}
    # A re-analysis that failed or was dismissed has nothing to give.
    job = next((job for job in found if job.state in (*OPEN_JOBS, "analysed")), found[0])
    if job.state == "analysed" and job.folder is None and wanted:
        again = replace(order, destinations=wanted)
        return Admission("queued", jobs.insert(db, instance_id, again))
    priority = min(order.priority, job.priority)
    if wanted or priority != job.priority:
        change = {"destinations": {**job.destinations, **wanted}, "priority": priority}
        db.execute(schema.jobs.update().filter_by(id=job.id), change)
    if job.state == "analysed" and wanted:
        outbox.enqueue(db, job.id, wanted, priority)
    return Admission("repeat", job.id)


def _refile_turned_away(
    store: Store, db: sa.Connection, instance: Instance, twins: Sequence[Twin]
) -> None:
    """What a rule skipped has no pixels to compare, and follows a correction on its UIDs alone."""
    for twin in twins:
        run = twin.run
        is_alike = instance.study_uid == run.study_uid or instance.patient_id == run.patient_id
        is_alike |= bool(run.geometry_digest) and instance.geometry_digest == run.geometry_digest
        if not run.digest and instance.study_uid and is_alike:
            names = (
                *("patient_id", "issuer", "patient_name", "birth_date_digest", "sex_digest"),
                *("study_uid", "accession_number"),
            )
            filed = {name: getattr(instance, name) for name in names}
            filed["study_key"] = _study_key(store, db, instance)
            filed |= search_text.of({**run._mapping, **filed})
            db.execute(instances.update().filter_by(id=run.id), filed)
            patients.drop_empty(db, [run.study_key])


def _study_key(store: Store, db: sa.Connection, instance: Instance) -> int:
    return patients.study_key(store, db, instance.patient_id, instance.issuer, instance.study_uid)
