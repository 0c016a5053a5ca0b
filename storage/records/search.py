"""What a search finds. `storage.search_text` says which spellings count as the same."""

import re
from typing import Any

import sqlalchemy as sa

from storage.schema import instances
from storage.search_text import INDEX, spellings
from storage.store import Store

_WORDS, _CHARACTERS = 10, 200
_TRIGRAM = 3
_index = sa.table(INDEX, sa.column("rowid"), sa.column("search_text"))


def matching(store: Store, text: str) -> sa.CompoundSelect[Any]:
    """The ids of the objects with that UID, or with every word: "Doe, Jane" finds DOE^JANE."""
    text, run = cleaned(text), instances.alias()
    words = [spellings(word) for word in re.findall(r"[^\s,^]+", text)[:_WORDS] or [text]]
    ids = sa.select(run.c.id)
    has_words = ids.where(
        *(sa.or_(*(run.c.search_text.contains(x, autoescape=True) for x in word)) for word in words)
    )
    # PostgreSQL uses its index of trigrams unasked.
    if store.is_sqlite and (indexed := [x for x in words if min(map(len, x)) >= _TRIGRAM]):
        query = " AND ".join(f"({' OR '.join(map(_quoted, word))})" for word in indexed)
        in_index = sa.select(_index.c.rowid).where(_index.c.search_text.match(query))
        has_words = has_words.where(run.c.id.in_(in_index))
    is_uid = (run.c.study_uid == text) | (run.c.sop_instance_uid == text)
    return sa.union(has_words, ids.where(is_uid))


def names_exactly(text: str) -> sa.ColumnElement[bool]:
    """A short ID is part of many others, and of dates, so its own patient is listed first."""
    text = cleaned(text)
    return (instances.c.patient_id == text) | (instances.c.accession_number == text)


def contains(text: str, *columns: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return sa.or_(*(column.icontains(cleaned(text), autoescape=True) for column in columns))


def spells(store: Store, text: str, column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Whether a column of few different values holds the text, in any spelling."""
    wanted = spellings(cleaned(text))
    values = (value for (value,) in store.rows(sa.select(column).distinct()))
    return column.in_([v for v in values if any(x in y for y in spellings(v) for x in wanted)])


def cleaned(text: str) -> str:
    return text.replace("\0", "").strip()[:_CHARACTERS]


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '""') + '"'
