"""Patients and their studies. A patient is an ID and its issuer; a study is a UID of one patient.

Names, dates and accession numbers stay with the objects that stated them.
"""

from collections.abc import Collection

import sqlalchemy as sa

from storage.schema import Row, instances, patients, studies
from storage.store import Store


def study_key(store: Store, db: sa.Connection, patient_id: str, issuer: str, study_uid: str) -> int:
    """Finds or makes the study's record, and locks it until the transaction ends.

    A modality may name no issuer where its PACS does. Within one study that is one patient.
    """
    alike = db.execute(
        sa.select(studies, patients.c.issuer)
        .join(patients)
        # As an expression the ID cannot tempt the planner away from the index by UID.
        .where(studies.c.study_uid == study_uid, patients.c.patient_id + "" == patient_id)
        .order_by(patients.c.issuer != issuer, studies.c.id)
        .with_for_update(of=studies)
    ).all()
    if alike and issuer in (alike[0].issuer, ""):
        return alike[0].id
    patient_key = _key(store, db, patients, patient_id=patient_id, issuer=issuer)
    if unissued := next((study for study in alike if not study.issuer), None):
        db.execute(studies.update().filter_by(id=unissued.id), {"patient_key": patient_key})
        _drop_unused(db, patients, [unissued.patient_key], studies.c.patient_key)
        return unissued.id
    return _key(store, db, studies, study_uid=study_uid, patient_key=patient_key)


def drop_empty(db: sa.Connection, study_keys: Collection[int]) -> None:
    """Deletes those of the studies that have no object left, and patients left with no study."""
    owners = db.scalars(sa.select(studies.c.patient_key).where(studies.c.id.in_(study_keys))).all()
    _drop_unused(db, studies, study_keys, instances.c.study_key)
    _drop_unused(db, patients, owners, studies.c.patient_key)


def with_id(store: Store, patient_id: str) -> list[Row]:
    """Each issuer's patient of this ID, with the number of `objects`."""
    return store.rows(
        sa.select(patients, sa.func.count().label("objects"))
        .select_from(patients.join(studies).join(instances))
        .where(patients.c.patient_id == patient_id)
        .group_by(patients.c.id)
        .order_by(patients.c.issuer)
    )


def _key(store: Store, db: sa.Connection, table: sa.Table, **values: str | int) -> int:
    # Unlike doing nothing, an update returns the row that another node has just added.
    insert = store.insert(table).values(values)
    upsert = insert.on_conflict_do_update(index_elements=list(values), set_=values)
    return db.execute(upsert.returning(table.c.id)).scalar_one()


def _drop_unused(
    db: sa.Connection, table: sa.Table, keys: Collection[int], user: sa.Column[int]
) -> None:
    chosen = table.c.id.in_(keys)
    # The lock waits for a node that is adding to the record, so that the delete sees its row.
    db.execute(sa.select(table.c.id).where(chosen).with_for_update())
    db.execute(table.delete().where(chosen, ~sa.exists().where(user == table.c.id)))
