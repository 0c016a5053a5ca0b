"""API tokens. Each acts as the person who made it, and only its digest is kept."""

import hashlib
import secrets

import sqlalchemy as sa

from storage import audit
from storage.errors import StorageError
from storage.records import people
from storage.schema import Row, now, tokens, users
from storage.store import Store

PREFIX = "angionode_"
"""Tells a token from the secret, and lets a scanner find one that has leaked."""
LABEL_CHARACTERS = 64


def add(store: Store, login: str, label: str, actor: str) -> str:
    """The new token, which cannot be read again."""
    account, label = people.get(store, login), label.strip()
    if not account.password_hash:
        raise StorageError(f"The account {account.login} is closed.")
    if not (0 < len(label) <= LABEL_CHARACTERS and label.isprintable()):
        raise StorageError(f"Say what the token is for, in up to {LABEL_CHARACTERS} characters.")
    token = PREFIX + secrets.token_hex(24)
    values = {"user_id": account.id, "label": label, "digest": _digest(token), "created_at": now()}
    with store.transaction() as db:
        number = db.scalar(tokens.insert().returning(tokens.c.id), values)
        audit.record(db, actor, "token made", detail=f"token {number} of {account.login}")
    return token


def listed(store: Store, login: str | None = None) -> list[Row]:
    """One person's, or everyone's."""
    shown = (tokens.c.id, users.c.login, tokens.c.label, tokens.c.created_at)
    query = sa.select(*shown).join_from(tokens, users).order_by(tokens.c.id)
    return store.rows(query if login is None else query.where(users.c.login == login))


def holder(store: Store, token: str) -> Row | None:
    """The open account that this is a token of, with the `token_id`."""
    query = sa.select(users, tokens.c.id.label("token_id")).join_from(tokens, users)
    is_open = users.c.password_hash.is_not(None)
    return store.row(query.where(tokens.c.digest == _digest(token), is_open))


def revoke(store: Store, token_id: int, actor: str, login: str | None = None) -> None:
    """With a `login`, only if the token is that person's."""
    token = next((token for token in listed(store, login) if token.id == token_id), None)
    if token is None:
        raise StorageError(f"There is no token {token_id}.")
    with store.transaction() as db:
        db.execute(tokens.delete().filter_by(id=token.id))
        audit.record(db, actor, "token revoked", detail=f"token {token.id} of {token.login}")


def _digest(token: str) -> str:
    # 192 random bits cannot be guessed, so a slow hash would only slow every call.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
