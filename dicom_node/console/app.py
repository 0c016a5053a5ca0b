"""Puts the console together, and words its errors."""

from importlib.metadata import version
from pathlib import Path

import structlog
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from dicom_node.config import ConfigError
from dicom_node.console import pages, people_pages, upload_pages
from dicom_node.console.api import (
    account,
    actions,
    monitoring,
    peers,
    people,
    records,
    reviews,
    session,
)
from dicom_node.console.cine import Projector
from dicom_node.console.gauge import Gauge
from dicom_node.console.guard import Guard
from dicom_node.console.guessing import Passwords
from dicom_node.console.sessions import Sessions
from dicom_node.logs import locate
from dicom_node.service.node import Node
from engine.errors import RequestError
from engine.findings.wording import RESEARCH_USE
from storage.errors import StorageError

log = structlog.get_logger()


def create_app(node: Node) -> FastAPI:
    app = FastAPI(
        title="angionode",
        version=version("angionode"),
        description=RESEARCH_USE,
        openapi_url="/api/openapi.json",
        # FastAPI's own pages fetch their scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        # A trace would quote searches, which name patients.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.node, app.state.views, app.state.projector = node, {}, Projector(node)
    app.state.gauge = Gauge(node)
    app.state.sessions = Sessions(node.config.data_dir, node.store)
    app.state.passwords = Passwords(node.store)
    # This only documents the sign-in. The guard enforces it, on every path not listed as open.
    bearer = HTTPBearer(auto_error=False, description="An API token, or the node's secret.")
    api = APIRouter(prefix="/api", dependencies=[Depends(bearer)])
    for module in (records, reviews, actions, peers, people, account):
        api.include_router(module.router)
    for router in (api, session.router, monitoring.router):
        app.include_router(router)
    for module in (pages, people_pages, upload_pages):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(
        Guard, settings=node.config.console, sessions=app.state.sessions, explain=_explain
    )
    for kind in (
        HTTPException,
        RequestValidationError,
        RequestError,
        StorageError,
        ConfigError,
        OperationalError,
    ):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, OperationalError):
        log.error("console request failed", error=locate(error))
        status, detail = 503, "The database cannot be used, as when its disk is full."
    elif isinstance(error, RequestValidationError):
        status = 422
        detail = "\n".join(
            f"{'.'.join(map(str, problem['loc'][1:] or problem['loc']))}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        )
    else:
        status, detail = 422 if isinstance(error, RequestError) else 409, str(error)
    if request.url.path.startswith("/api/") or not request.state.caller:
        return JSONResponse({"detail": detail}, status, headers)
    return pages.render(request, "error", status_code=status, detail=detail)
