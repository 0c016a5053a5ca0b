"""Commands that take several jobs, by number or by the filter of `angionode jobs`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.common import fail
from storage.queue.states import JobFilter

if TYPE_CHECKING:
    from storage.store import Store

JobsArgument = Annotated[
    list[int] | None, typer.Argument(metavar="[JOB]...", help="Jobs' numbers.", show_default=False)
]
StateOption = Annotated[JobFilter | None, typer.Option(help="Instead, the jobs in this state.")]
SearchOption = Annotated[
    str | None, typer.Option(help="Instead, the jobs that `angionode jobs TEXT` lists.")
]
YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask before acting on a filter.")]


def choose(
    store: "Store",
    numbers: list[int] | None,
    state: str | None,
    search: str | None,
    question: str | None,
    once_per_run: bool = False,
) -> list[int]:
    """Oldest first. `question` is asked about a filter's jobs, with {} for how many they are."""
    from storage.records import history

    # An unset shell variable must not come to mean every job.
    search = (search or "").strip()
    if bool(numbers) == bool(state or search):
        raise typer.BadParameter("give jobs' numbers, or else --state or --search")
    if numbers:
        return list(dict.fromkeys(numbers))
    found = history.search_jobs(store, search, state, size=2**31).rows[::-1]
    if once_per_run:
        # A measurement is no analysis of the whole run, and has no peers.
        found = list({job.instance_id: job for job in found if job.origin != "measure"}.values())
    if not found:
        raise fail("No job matches.")
    if question:
        typer.confirm(question.format(f"{len(found)} job{'s' * (len(found) > 1)}"), abort=True)
    return [job.id for job in found]


def for_each(job_ids: list[int], act: Callable[[int], str]) -> None:
    """Prints each job's outcome. One that fails stops no other, but fails the command."""
    from storage.errors import StorageError

    failure = None
    for job_id in job_ids:
        try:
            typer.echo(act(job_id))
        except StorageError as error:
            failure = fail(error)
    if failure:
        raise failure
