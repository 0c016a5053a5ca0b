"""Which runs the PACS has since given another identity, in a copy that could not take their place.

That is a copy with other pixels, as after a lossy compression, or one that a rule skipped. The last
copy counts, so a run stops being superseded when a later one agrees with it again.
"""

from collections.abc import Callable, Collection

import sqlalchemy as sa

from storage.schema import instances

REASON = "Withdrawn, because the run came again under another identity."

_Test = Callable[[sa.FromClause], sa.ColumnElement[bool]]


def is_superseded() -> sa.ColumnElement[bool]:
    """Of the enclosing query's instance."""
    return _last_copy(_differs)


def is_superseded_by(instance_ids: Collection[int]) -> sa.ColumnElement[bool]:
    return _last_copy(lambda copy: copy.c.id.in_(instance_ids) & _differs(copy))


def has_moved() -> sa.ColumnElement[bool]:
    """Whether the enclosing query's instance is superseded by another patient or study."""
    return _last_copy(_is_elsewhere)


def _last_copy(test: _Test) -> sa.ColumnElement[bool]:
    copy, run = instances.alias(), instances.c
    # An object of another study and another series shares the UID by its sender's mistake. As an
    # expression the study cannot tempt the planner away from the index by UID.
    is_copy = (copy.c.study_uid + "" == run.study_uid) | (
        copy.c.geometry_digest == run.geometry_digest
    )
    verdict = (
        sa.select(test(copy))
        .where(copy.c.sop_instance_uid == run.sop_instance_uid, copy.c.version > run.version)
        .where(is_copy, copy.c.study_uid != "")
        .order_by(copy.c.version.desc())
        .limit(1)
        .correlate(instances)
    )
    return sa.func.coalesce(verdict.scalar_subquery(), sa.false(), type_=sa.Boolean)


def _differs(copy: sa.FromClause) -> sa.ColumnElement[bool]:
    return _is_elsewhere(copy) | _is_named_otherwise(copy)


def _is_elsewhere(copy: sa.FromClause) -> sa.ColumnElement[bool]:
    return copy.c.study_key != instances.c.study_key


def _is_named_otherwise(copy: sa.FromClause) -> sa.ColumnElement[bool]:
    """Archives pad and capitalise names, and fill in accession numbers, which corrects nothing."""
    both = (copy.c, instances.c)
    name, other_name = (sa.func.upper(sa.func.rtrim(x.patient_name, "^")) for x in both)
    number, other_number = (sa.func.nullif(x.accession_number, "") for x in both)
    return (name != other_name) | (number != other_number)
