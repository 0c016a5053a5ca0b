"""What a reader may do. Whatever is not listed here is for administrators alone."""

import re

from storage.records.people import Role

_FOR_READERS = re.compile(
    "|".join(
        (
            r"GET /(upload|upload/jobs|docs|account|api/status|api/openapi\.json)?",
            r"GET /(studies|reviews|jobs|api/jobs)(/.*)?",
            r"[A-Z]+ /api/(studies|reviews|account)(/.*)?",
            r"POST /api/(uploads|jobs/\d+/(measure|fetch))",
        )
    )
)


def may(role: Role, call: str) -> bool:
    """`call` is a method and a path, such as "GET /audit"."""
    return role == "administrator" or bool(_FOR_READERS.fullmatch(call))
