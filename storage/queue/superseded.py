"""Which runs the PACS has since given another identity, in a copy that could not take their place.

That is a copy with other pixels, as after a lossy compression, or one that a rule skipped. The last
copy counts, so a run stops being superseded when a later one agrees with it again.
"""

from collections.abc import Callable, Collection
from functools import cache

import sqlalchemy as sa

from storage.schema import instances

_OPTIONAL = ("accession_number", "birth_date_digest", "sex_digest")
REASON = "Withdrawn, because the run came again under another identity."

Condition = sa.ColumnElement[bool]


@cache
def is_superseded(run: sa.FromClause = instances) -> Condition:
    """Of the enclosing query's instance, as all of these are."""
    return _of_last_copy(run, _differs)


def is_superseded_by(instance_ids: Collection[int]) -> Condition:
    return _of_last_copy(instances, lambda x, copy: copy.c.id.in_(instance_ids) & _differs(x, copy))


def has_moved() -> Condition:
    return _of_last_copy(instances, _is_elsewhere)


def _of_last_copy(
    run: sa.FromClause, test: Callable[[sa.FromClause, sa.FromClause], Condition]
) -> Condition:
    copy = instances.alias()
    # As an expression the study cannot tempt the planner away from the index by UID.
    has_its_study = copy.c.study_uid + "" == run.c.study_uid
    has_its_series = copy.c.geometry_digest == run.c.geometry_digest
    verdict = (
        sa.select(test(run, copy))
        .where(copy.c.sop_instance_uid == run.c.sop_instance_uid, copy.c.version > run.c.version)
        # An object with neither shares the UID by its sender's mistake.
        .where(has_its_study | has_its_series, copy.c.study_uid != "")
        .order_by(copy.c.version.desc())
        .limit(1)
        .correlate(run)
    )
    return sa.func.coalesce(verdict.scalar_subquery(), sa.false(), type_=sa.Boolean)


def _differs(run: sa.FromClause, copy: sa.FromClause) -> Condition:
    """Archives pad and capitalise names, and fill in what was empty, which corrects nothing."""
    name, new_name = (sa.func.upper(sa.func.rtrim(x.c.patient_name, "^")) for x in (run, copy))
    changed = (sa.func.nullif(run.c[x], "") != sa.func.nullif(copy.c[x], "") for x in _OPTIONAL)
    return sa.or_(_is_elsewhere(run, copy), name != new_name, *changed)


def _is_elsewhere(run: sa.FromClause, copy: sa.FromClause) -> Condition:
    return copy.c.study_key != run.c.study_key
