import unicodedata
from contextlib import closing

import pytest

from storage.backup import back_up
from storage.errors import StorageError
from storage.records import people, tokens
from storage.records.people import Person
from storage.store import Store

PASSWORD = "größer als zwölf"
JANE = Person("jane.doe@ward", "Dr Jane Doe", "reader")


def test_an_account_is_made_once_and_verified_however_the_keyboard_composes(store):
    people.add(store, JANE, PASSWORD, "admin")
    with pytest.raises(StorageError, match="is taken"):
        people.add(store, Person("Jane.Doe@ward", "Another", "reader"), PASSWORD, "admin")
    account = people.verify(store, JANE.login, unicodedata.normalize("NFD", PASSWORD))
    assert people.person_of(account) == JANE and account.password_hash.startswith("$argon2id$")
    assert not people.verify(store, JANE.login, PASSWORD + "\ud800")
    assert not people.verify(store, "jane\0", PASSWORD)
    assert tokens.holder(store, tokens.add(store, JANE.login, "cron", "admin")).login == JANE.login


def test_what_cannot_be_a_login_a_signature_or_a_password_is_refused(store):
    for login, name, password, cause in (
        *((login, "A B", PASSWORD, "A login has") for login in ("", "a/b", "..", "a" * 65, "jö")),
        *(("a", x, PASSWORD, "full name") for x in (" ", "A^B", "A\\B", "A\u202e", "é" * 33)),
        *(("a", "A B", password, "12 to 256") for password in ("x" * 11, "x" * 257)),
        ("a", "Jane Doe-Smith", "jane doe-smith", "login or name"),
    ):
        with pytest.raises(StorageError, match=cause):
            people.add(store, Person(login, name, "reader"), password, "admin")
    assert not people.everyone(store)


def test_no_file_holds_a_password_or_a_token_and_a_backup_lets_no_one_in(tmp_path):
    with closing(Store(tmp_path / "data")) as store:
        people.add(store, JANE, PASSWORD, "admin")
        token = tokens.add(store, JANE.login, "cron", "admin")
        back_up(store, tmp_path / "backup")
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*.sqlite3*"))
    assert JANE.name.encode() in stored
    assert PASSWORD.encode() not in stored and token.encode() not in stored
    with closing(Store(tmp_path / "backup")) as restored:
        assert not people.verify(restored, JANE.login, PASSWORD)
        people.set_password(restored, JANE.login, PASSWORD, "admin")
        assert people.verify(restored, JANE.login, PASSWORD) and not tokens.holder(restored, token)
