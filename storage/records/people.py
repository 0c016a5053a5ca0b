"""People's accounts. One is closed, never deleted, so that a login means one person for good."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, get_args

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from storage import audit
from storage.errors import StorageError
from storage.schema import Row, now, tokens, users
from storage.store import Store

Role = Literal["reader", "administrator"]
ROLES: tuple[Role, ...] = get_args(Role)
PASSWORD_CHARACTERS = range(12, 257)
NAME_BYTES = 64
"""What a DICOM person name holds, which a signature makes of it."""
_LOGIN = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_HASHER = PasswordHasher()


@dataclass(frozen=True)
class Person:
    login: str
    name: str
    """In full, as a signature shows it."""
    role: Role


def person_of(account: Row) -> Person:
    return Person(account.login, account.name, account.role)


def as_login(typed: str) -> str:
    return typed.strip().lower()


def everyone(store: Store) -> list[Row]:
    is_open = users.c.password_hash.is_not(None).label("is_open")
    shown = (users.c.login, users.c.name, users.c.role, is_open, users.c.created_at)
    return store.rows(sa.select(*shown).order_by(users.c.login))


def find(store: Store, login: str) -> Row | None:
    login = as_login(login)
    return store.row(sa.select(users).filter_by(login=login)) if _LOGIN.fullmatch(login) else None


def get(store: Store, login: str) -> Row:
    account = find(store, login)
    if account is None:
        raise StorageError(f"No one has the login {login!r}.")
    return account


def verify(store: Store, login: str, password: str) -> Row | None:
    """The open account that has this password. Writes nothing, so it works on a full disk."""
    account = find(store, login)
    if not (account and account.password_hash):
        # As slow as a wrong password, so that the time tells no one which logins exist.
        _HASHER.hash(_encoded(password))
        return None
    try:
        _HASHER.verify(account.password_hash, _encoded(password))
    except VerifyMismatchError:
        return None
    return account


def add(store: Store, person: Person, password: str, actor: str) -> None:
    login = as_login(person.login)
    if not _LOGIN.fullmatch(login):
        raise StorageError(
            "A login has up to 64 letters (a to z), digits and . _ @ -, and starts with a letter "
            "or a digit."
        )
    name = _checked_name(person.name)
    values = {"login": login, "name": name, "role": person.role, "created_at": now()}
    values["password_hash"] = _hashed(password, login, name)
    try:
        with store.transaction() as db:
            db.execute(users.insert(), values)
            audit.record(db, actor, "person added", detail=f"{login}: {name}, {person.role}")
    except sa.exc.IntegrityError:
        raise StorageError(f"The login {login} is taken.") from None


def change(
    store: Store, login: str, actor: str, name: str | None = None, role: Role | None = None
) -> None:
    account = get(store, login)
    wanted = {"name": None if name is None else _checked_name(name), "role": role}
    with store.transaction() as db:
        for key, new in wanted.items():
            if new and new != (old := getattr(account, key)):
                db.execute(users.update().filter_by(id=account.id), {key: new})
                audit.record(db, actor, "person changed", detail=f"{account.login}: {old} to {new}")


def set_password(store: Store, login: str, password: str, actor: str) -> None:
    """Ends the person's sessions, and opens a closed account again."""
    account = get(store, login)
    password_hash = _hashed(password, account.login, account.name)
    with store.transaction() as db:
        db.execute(users.update().filter_by(id=account.id), {"password_hash": password_hash})
        audit.record(db, actor, "password set", detail=account.login)


def close(store: Store, login: str, actor: str) -> None:
    """Ends the person's sessions, and revokes their tokens."""
    account = get(store, login)
    with store.transaction() as db:
        db.execute(users.update().filter_by(id=account.id), {"password_hash": None})
        db.execute(tokens.delete().filter_by(user_id=account.id))
        audit.record(db, actor, "account closed", detail=account.login)


def _checked_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    # These three part a DICOM person name.
    is_plain = name.isprintable() and not set(name) & set("\\^=")
    if not (name and is_plain and len(name.encode()) <= NAME_BYTES):
        raise StorageError(
            f"Give the full name as a signature should show it: up to {NAME_BYTES} bytes, "
            "without \\, ^ or =."
        )
    return name


def _hashed(password: str, login: str, name: str) -> str:
    if len(password) not in PASSWORD_CHARACTERS:
        raise StorageError(
            f"A password has {PASSWORD_CHARACTERS[0]} to {PASSWORD_CHARACTERS[-1]} characters."
        )
    if password.lower() in (login, name.lower()):
        raise StorageError("The password must not be the person's login or name.")
    return _HASHER.hash(_encoded(password))


def _encoded(password: str) -> bytes:
    # Keyboards differ in whether "ü" is one character or two.
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
