"""Everyone's accounts and tokens, for administrators."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException
from pydantic import Field

from dicom_node.console.api.account import Token
from dicom_node.console.api.shapes import Body, Done, Shape
from dicom_node.console.visit import Visit
from storage.records import people, tokens
from storage.records.people import Person, Role

router = APIRouter(tags=["People"])


class Account(Shape):
    login: str
    name: str
    role: Role
    is_open: bool
    created_at: datetime


class NewAccount(Body):
    login: str
    name: str = Field(description="In full, as a signature should show it.")
    role: Role = "reader"
    password: str


class AccountChange(Body):
    """What is left out stays as it is."""

    name: str | None = None
    role: Role | None = None


class NewPassword(Body):
    password: str


@router.get("/people", response_model=list[Account])
def list_people(visit: Visit) -> Any:
    """Closed accounts included."""
    return people.everyone(visit.store)


@router.post("/people", status_code=201)
def add_person(visit: Visit, new: NewAccount) -> Done:
    """Makes an account."""
    people.add(visit.store, Person(new.login, new.name, new.role), new.password, visit.actor)
    return Done(message=f"Added {new.name}.")


@router.patch("/people/{login}")
def change_person(visit: Visit, login: str, change: AccountChange) -> Done:
    """Changes the name or the role, which holds at once."""
    people.change(visit.store, login, visit.actor, change.name, change.role)
    return Done(message=f"Saved {login}.")


@router.post("/people/{login}/password")
def set_password(visit: Visit, login: str, new: NewPassword) -> Done:
    """Sets another person's password, which signs them out and opens a closed account again."""
    if visit.person and visit.person.login == people.as_login(login):
        raise HTTPException(409, "Change your own password on your account's page.")
    people.set_password(visit.store, login, new.password, visit.actor)
    return Done(message=f"Set the password of {login}.")


@router.delete("/people/{login}")
def close_account(visit: Visit, login: str) -> Done:
    """Closes the account, signs the person out and revokes their tokens."""
    people.close(visit.store, login, visit.actor)
    return Done(message=f"Closed the account {login}.")


@router.get("/tokens", response_model=list[Token])
def list_tokens(visit: Visit) -> Any:
    """Everyone's."""
    return tokens.listed(visit.store)


@router.delete("/tokens/{token_id}")
def revoke_token(visit: Visit, token_id: int) -> Done:
    """Revokes anyone's token."""
    tokens.revoke(visit.store, token_id, visit.actor)
    return Done(message=f"Revoked token {token_id}.")
