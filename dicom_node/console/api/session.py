"""Signing a browser in and out. Other programs send the secret as a bearer token instead."""

import structlog
from fastapi import APIRouter, HTTPException, Request, Response

from dicom_node.console.api.shapes import Body, Done
from dicom_node.console.visit import Visit

router = APIRouter(prefix="/api/session", tags=["Session"])
log = structlog.get_logger()


class Credentials(Body):
    secret: str


@router.post("")
def sign_in(visit: Visit, request: Request, response: Response, offered: Credentials) -> Done:
    """Exchanges the secret for a session cookie."""
    sessions = request.app.state.sessions
    if not sessions.is_secret(offered.secret):
        # Not in the audit trail, which a stranger could then fill.
        log.warning("wrong secret at sign-in", by=visit.actor)
        raise HTTPException(403, "That is not this node's secret.")
    is_tls = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(
        sessions.cookie_name, sessions.start(), httponly=True, samesite="strict", secure=is_tls
    )
    visit.operations.note("sign-in")
    return Done(message="Signed in.")


@router.delete("")
def sign_out(request: Request, response: Response) -> Done:
    """Ends this browser's session."""
    sessions = request.app.state.sessions
    sessions.end(request)
    response.delete_cookie(sessions.cookie_name)
    return Done(message="Signed out.")
