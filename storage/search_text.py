"""What a search looks through: words as a page shows them, or as a plain keyboard types them.

Neither database folds accents by itself, so each object keeps its attributes in a folded form.
"""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

SEARCHED = ("patient_id", "patient_name", "accession_number", "study_date", "source")
INDEX = "search_index"
"""In SQLite, the trigrams of `instances.search_text`, which triggers keep up to date."""
REBUILD = f"INSERT INTO {INDEX}({INDEX}) VALUES ('rebuild')"
"""Until this is run, the index holds the trigrams of deleted rows too."""
_ALPHABETS = range(0x2100)
"""Up to the scripts of East Asia, whose marks no one leaves out."""
_ACCENTS = dict.fromkeys(x for x in _ALPHABETS if unicodedata.combining(chr(x)))
_PLAIN = str.maketrans("øłđðħı\u2019`", "olddhi''") | _ACCENTS
"""The letters that Unicode does not decompose, and the accents of those that it does."""
_SPELLED_OUT = {"ä": "ae", "æ": "ae", "ö": "oe", "ø": "oe", "œ": "oe", "ü": "ue", "å": "aa"}
"""Registration systems write Müller as MUELLER too."""


def of(instance: Mapping[Any, Any]) -> dict[str, str]:
    """The column to write along with any of those that are `SEARCHED`."""
    # Old equipment writes 1999.12.31.
    shown_date = re.sub(r"^(\d{4})\.?(\d\d)\.?", r"\1-\2-", instance["study_date"])
    texts = (*(instance[name] for name in SEARCHED), shown_date)
    return {"search_text": " ".join(x for text in texts for x in spellings(text))}


def spellings(text: str) -> list[str]:
    """In lower case, with each accent dropped or spelled out: Højgård is often HOJGAARD."""
    forms = {unicodedata.normalize("NFC", text.casefold())}
    for letter, pair in _SPELLED_OUT.items():
        forms |= {x.replace(letter, pair) for x in forms}
    plain = (unicodedata.normalize("NFD", x).translate(_PLAIN) for x in forms)
    return sorted({unicodedata.normalize("NFC", x) for x in plain})
