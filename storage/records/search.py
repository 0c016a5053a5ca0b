"""What a search finds: words as a page shows them, or as a keyboard without accents types them.

SQLite folds the case of ASCII only, and neither database folds accents by itself. So a word becomes
a pattern with a class for each letter, which both can match.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

import sqlalchemy as sa

from storage.schema import instances
from storage.store import Store

SEARCHED = ("patient_id", "patient_name", "accession_number", "study_date", "source")
_WORDS, _CHARACTERS = 10, 200
_ALPHABETS = range(0x2100)
"""Latin, Greek and Cyrillic, with their extensions and punctuation."""
_PLAIN = str.maketrans("øłđðħıς\u2019`", "olddhiσ''")  # noqa: RUF001
"""Those that Unicode does not decompose."""
_SPELLED_OUT = {"ae": "äÄæÆ", "oe": "öÖøØœŒ", "ue": "üÜ", "aa": "åÅ", "ss": "ßẞ"}
"""Registration systems write Müller as MUELLER too."""
_SPECIAL = "*?[\\.+(){}|$^"


def matches(store: Store, text: str) -> sa.ColumnElement[bool]:
    """Every word is in some attribute, so that "Doe, Jane" finds DOE^JANE; or it is a UID."""
    text = cleaned(text)
    words = re.findall(r"[^\s,^]+", text)[:_WORDS] or [text]
    is_uid = (instances.c.study_uid == text) | (instances.c.sop_instance_uid == text)
    return sa.and_(*(_has_word(store, word) for word in words)) | is_uid


def names_exactly(text: str) -> sa.ColumnElement[bool]:
    """A short ID is part of many others, and of dates, so its own patient is listed first."""
    text = cleaned(text)
    return (instances.c.patient_id == text) | (instances.c.accession_number == text)


def contains(text: str, *columns: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return sa.or_(*(column.icontains(cleaned(text), autoescape=True) for column in columns))


def spells(store: Store, text: str, column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Whether the column holds the text, in any case and with or without accents."""
    spellings = sorted(_spellings(cleaned(text)))
    if store.is_sqlite:
        globs = (f"*{_pattern(spelling, '[{}]')}*" for spelling in spellings)
        return sa.or_(*(column.bool_op("GLOB")(glob) for glob in globs))
    return column.regexp_match("|".join(_pattern(spelling, "\\{}") for spelling in spellings))


def cleaned(text: str) -> str:
    return text.replace("\0", "").strip()[:_CHARACTERS]


def _has_word(store: Store, word: str) -> sa.ColumnElement[bool]:
    found = contains(word, *(instances.c[name] for name in SEARCHED))
    if re.fullmatch(r"\d{4}-\d\d(-\d\d)?", word):
        # Old equipment writes 1999.12.31.
        date = sa.func.replace(instances.c.study_date, ".", "", type_=sa.Text)
        return found | date.startswith(word.replace("-", ""))
    return found | spells(store, word, instances.c.patient_name)


def _spellings(text: str) -> set[tuple[str, ...]]:
    """Each is a row of places, and a place is the characters that may stand there."""
    # Lower case gives the Turkish İ a dot of its own.
    text = unicodedata.normalize("NFC", text).lower().replace("i\u0307", "i")
    pairs = {ord(letter): pair for pair, letters in _SPELLED_OUT.items() for letter in letters}
    joined = re.findall("|".join((*_SPELLED_OUT, ".")), text, re.DOTALL)
    return {
        tuple(_SPELLED_OUT.get(place) or _classes().get(_plain(place), place) for place in places)
        for places in (text, text.translate(pairs), unicodedata.normalize("NFD", text), joined)
    }


def _pattern(spelling: tuple[str, ...], escaped: str) -> str:
    return "".join(
        f"[{place}]" if place[1:] else escaped.format(place) if place in _SPECIAL else place
        for place in spelling
    )


@cache
def _classes() -> dict[str, str]:
    alike: dict[str, str] = defaultdict(str)
    for character in map(chr, _ALPHABETS):
        alike[_plain(character)] += character
    return dict(alike)


def _plain(character: str) -> str:
    return unicodedata.normalize("NFD", character)[0].lower().translate(_PLAIN)
