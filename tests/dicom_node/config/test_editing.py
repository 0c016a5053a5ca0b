import tomllib
from difflib import ndiff

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicom_node.config.editing import Document

SCATTERED = """\
# About the file
listen.port = 104  # privileged

# About A
[[peers]]  # on A's heading
ae_title = 'A'   # on A's title
objects = [
  "sr",   # first
  "seg",  # second
]
# port = 1

# About TLS
[tls]
trusted = '''
[[peers]]'''

# About B
[[peers]]
"ae_title" = "B"
port = 104 # ask Bob
# The end"""
INLINE = """\
listen = { port = 104 }  # inline
peers = [
  { ae_title = "A" },  # first
  { ae_title = "B", port = 104 },  # second
]
"""
VALUES = st.none() | st.integers(1, 9) | st.booleans().map(str) | st.just(["sr", 'a"#]\n'])


def edited(text, *key_and_value):
    document = Document(text)
    document.set(*key_and_value)
    return [
        line for line in ndiff(text.splitlines(), str(document).splitlines()) if line[0] in "+-"
    ]


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        (("peers", 0, "ae_title", "C"), ["+ ae_title = 'C'   # on A's title"]),
        (("peers", 0, "port", 2), ["+ port = 2"]),
        (("peers", 1, "port", None), ["+ # port = 104 # ask Bob"]),
        (("peers", 0, "objects", ["sr", "seg", "picture"]), ['+   "picture",']),
        (("listen", None, "ae_title", "Q"), ['+ listen.ae_title = "Q"']),
    ],
)
def test_one_change_is_one_line(change, lines):
    found = edited(SCATTERED, *change)
    assert [line for line in found if line[0] == "+"] == lines and len(found) <= 2


def test_a_new_entry_parts_no_comment_from_its_table():
    document = Document(SCATTERED)
    document.append("peers", {"ae_title": "C"})
    assert str(document) == SCATTERED + '\n\n[[peers]]\nae_title = "C"\n'


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from([SCATTERED, INLINE]),
    st.sampled_from([("", "\n"), ("\ufeff", "\r\n")]),
    st.sampled_from([("listen", None), ("console", None), ("peers", 0), ("peers", 1)]),
    st.dictionaries(st.sampled_from(["port", "ae_title", "objects", "new"]), VALUES),
)
def test_any_changes_read_back_and_keep_the_comments_in_order(text, style, place, changes):
    (start, newline), (table, index) = style, place
    text = text.replace("\n", newline)
    document, expected = Document(start + text), tomllib.loads(text)
    entry = expected.setdefault(table, {}) if index is None else expected[table][index]
    for key, value in changes.items():
        document.set(table, index, key, value)
        entry.pop(key, None) if value is None else entry.update({key: value})
    after = str(document)
    assert after.startswith(start) and after.count("\n") == after.count(newline)
    found = tomllib.loads(after.removeprefix(start))
    assert {k: v for k, v in found.items() if v} == {k: v for k, v in expected.items() if v}
    comments = [line for line in text.splitlines() if line.startswith("#")]
    assert [line for line in after.removeprefix(start).splitlines() if line in comments] == comments
