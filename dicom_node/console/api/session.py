"""Signing a browser in and out. Other programs send the secret as a bearer token instead."""

import structlog
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from dicom_node.console.api.shapes import Body, Done
from dicom_node.console.visit import Visit

router = APIRouter(prefix="/api/session", tags=["Session"])
log = structlog.get_logger()


class Credentials(Body):
    secret: str = ""
    ticket: str | None = Field(None, description="Instead, what follows the # of a sign-in link.")


@router.get("")
async def check_session(request: Request) -> Done:
    """200 while the caller is signed in, else 401."""
    if not request.app.state.sessions.admits(request):
        raise HTTPException(401, "Not signed in.")
    return Done(message="Signed in.")


@router.post("")
def sign_in(visit: Visit, request: Request, response: Response, offered: Credentials) -> Done:
    """Exchanges the secret, or a link's ticket, for a session cookie."""
    sessions = request.app.state.sessions
    # Failures are not in the audit trail, which a stranger could then fill.
    if offered.ticket is not None:
        if not sessions.tickets.spend(offered.ticket):
            log.warning("spent link at sign-in", by=visit.actor)
            raise HTTPException(
                403, "This link has been used or has run out. `angionode console` prints a new one."
            )
    elif not sessions.is_secret(offered.secret):
        log.warning("wrong secret at sign-in", by=visit.actor)
        raise HTTPException(403, "That is not this node's secret.")
    is_tls = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(
        sessions.cookie_name, sessions.start(), httponly=True, samesite="strict", secure=is_tls
    )
    visit.note_access("sign-in")
    return Done(message="Signed in.")


@router.delete("")
def sign_out(request: Request, response: Response) -> Done:
    """Ends this browser's session."""
    sessions = request.app.state.sessions
    sessions.end(request)
    response.delete_cookie(sessions.cookie_name)
    return Done(message="Signed out.")
