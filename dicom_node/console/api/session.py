"""Signing a browser in and out. Other programs send a bearer token instead."""

from dataclasses import replace

import structlog
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from dicom_node.console.api.shapes import Body, Done
from dicom_node.console.sessions import Caller
from dicom_node.console.visit import Visit
from storage.records import people
from storage.schema import Row

router = APIRouter(prefix="/api/session", tags=["Session"])
log = structlog.get_logger()


class Credentials(Body):
    login: str | None = None
    password: str = ""
    secret: str = ""
    ticket: str | None = Field(None, description="Instead, what follows the # of a sign-in link.")


@router.get("")
def check_session(request: Request) -> Done:
    """200 while the caller is signed in, else 401."""
    if not request.app.state.sessions.caller(request):
        raise HTTPException(401, "Not signed in.")
    return Done(message="Signed in.")


@router.post("")
def sign_in(visit: Visit, request: Request, response: Response, offered: Credentials) -> Done:
    """Exchanges a password, the secret or a link's ticket, for a session cookie."""
    sessions, account = request.app.state.sessions, None
    # Failures are not in the audit trail, which a stranger could then fill.
    if offered.ticket is not None:
        if not sessions.tickets.spend(offered.ticket):
            log.warning("spent link at sign-in", by=visit.actor)
            raise HTTPException(
                403, "This link has been used or has run out. `angionode console` prints a new one."
            )
    elif offered.login is not None:
        account = request.app.state.passwords.check(offered.login, offered.password, visit.address)
        if account is None:
            raise HTTPException(403, "The login or the password is wrong.")
        visit = replace(visit, caller=Caller(people.person_of(account)))
    elif not sessions.is_secret(offered.secret):
        log.warning("wrong secret at sign-in", by=visit.actor)
        raise HTTPException(403, "That is not this node's secret.")
    start_session(request, response, account)
    visit.note_access("sign-in")
    return Done(message="Signed in.")


@router.delete("")
def sign_out(request: Request, response: Response) -> Done:
    """Ends this browser's session."""
    sessions = request.app.state.sessions
    sessions.end(request)
    response.delete_cookie(sessions.cookie_name)
    return Done(message="Signed out.")


def start_session(request: Request, response: Response, account: Row | None) -> None:
    """In place of any that the browser had."""
    sessions = request.app.state.sessions
    sessions.end(request)
    is_tls = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(
        sessions.cookie_name,
        sessions.start(account),
        httponly=True,
        samesite="strict",
        secure=is_tls,
    )
