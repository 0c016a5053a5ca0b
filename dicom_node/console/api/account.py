"""A person's own password and API tokens."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import Field

from dicom_node.console.api.session import start_session
from dicom_node.console.api.shapes import Body, Done, Shape
from dicom_node.console.visit import Visit
from storage.records import people, tokens
from storage.records.people import Person

router = APIRouter(prefix="/account", tags=["Your account"])


class PasswordChange(Body):
    current: str
    password: str


class TokenOrder(Body):
    label: str = Field(description="What it is for.")


class Token(Shape):
    id: int
    login: str
    label: str
    created_at: datetime


class NewToken(Done):
    token: str = Field(description="It cannot be read again.")


def _owner(visit: Visit) -> Person:
    # A token that could make another would outlive its own revocation.
    if visit.person is None or visit.token_id:
        raise HTTPException(403, "Sign in with your login and password for this.")
    return visit.person


Owner = Annotated[Person, Depends(_owner)]


@router.post("/password")
def change_password(
    visit: Visit, owner: Owner, request: Request, response: Response, change: PasswordChange
) -> Done:
    """Changes your password, and ends your other sessions."""
    if not request.app.state.passwords.check(owner.login, change.current, visit.address):
        raise HTTPException(403, "That is not your current password.")
    people.set_password(visit.store, owner.login, change.password, visit.actor)
    start_session(request, response, people.get(visit.store, owner.login))
    return Done(message="Your password is changed.")


@router.get("/tokens", response_model=list[Token])
def list_own_tokens(visit: Visit, owner: Owner) -> Any:
    """Your tokens."""
    return tokens.listed(visit.store, owner.login)


@router.post("/tokens", status_code=201)
def make_token(visit: Visit, owner: Owner, order: TokenOrder) -> NewToken:
    """Makes a bearer token that acts as you."""
    token = tokens.add(visit.store, owner.login, order.label, visit.actor)
    return NewToken(message="Copy the token now. It is not shown again.", token=token)


@router.delete("/tokens/{token_id}")
def revoke_own_token(visit: Visit, owner: Owner, token_id: int) -> Done:
    """Revokes one of your tokens."""
    tokens.revoke(visit.store, token_id, visit.actor, owner.login)
    return Done(message=f"Revoked token {token_id}.")
