"""The pages for signing in, for one's own account and for everyone's."""

import re

from fastapi import APIRouter, Request, Response

from dicom_node.console.api.account import Owner
from dicom_node.console.pages import render
from dicom_node.console.visit import Visit
from storage.records import people, tokens

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
def sign_in(request: Request, visit: Visit, then: str = "/", by: str = "") -> Response:
    is_own_page = re.fullmatch(r"(/[a-z0-9]+)+", then)
    has_people = any(account.is_open for account in people.everyone(visit.store))
    return render(
        request,
        "sign_in",
        then=then if is_own_page else "/",
        has_people=has_people,
        by_secret=by == "secret" or not has_people,
    )


@router.get("/account")
def own_account(request: Request, visit: Visit, owner: Owner) -> Response:
    return render(request, "account", people=people, tokens=tokens.listed(visit.store, owner.login))


@router.get("/people")
def everyone(request: Request, visit: Visit, edit: str | None = None) -> Response:
    accounts = people.everyone(visit.store)
    return render(
        request,
        "people",
        people=people,
        accounts=accounts,
        edited=next((account for account in accounts if account.login == edit), None),
        tokens=tokens.listed(visit.store),
    )
