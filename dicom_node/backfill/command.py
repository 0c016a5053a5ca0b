"""One backfill from start to end, with its progress on standard error."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dicom_node.backfill.fetching import Fetcher
from dicom_node.backfill.finding import ArchivedStudy, Search
from dicom_node.backfill.pacing import Pace
from dicom_node.network.outgoing import PeerError
from dicom_node.terminal import counted, print_table, printable
from storage.queue import backfills, peers

FAILURES_IN_A_ROW = 10
FAILURES_AT_THE_START = 3


@dataclass
class Tally:
    studies: int = 0
    objects: int = 0
    failed: int = 0


def list_studies(search: Search) -> list[ArchivedStudy]:
    """Newest first."""
    with _progress() as progress:
        task = progress.add_task("Searching", total=100)
        for share in search.run():
            progress.update(task, completed=100 * share, description=f"{len(search.studies)} found")
    return sorted(search.studies.values(), key=lambda study: (study.day, study.uid), reverse=True)


def still_to_fetch(
    fetcher: Fetcher, studies: Sequence[ArchivedStudy], again: bool
) -> list[ArchivedStudy]:
    """Studies that failed before go last, so that they cannot hold up the rest."""
    peer = fetcher.archive.peer.name
    is_done = {} if again else backfills.asked_before(fetcher.store, peer, fetcher.destinations)
    earlier = {study: is_done.get(backfills.study_hash(study.uid)) for study in studies}
    return [study for state in (None, False) for study in studies if earlier[study] is state]


def print_plan(studies: Sequence[ArchivedStudy], wanted: Sequence[ArchivedStudy]) -> None:
    found, to_fetch = (Counter(study.day[:4] for study in group) for group in (studies, wanted))
    rows = [(year or "none", found[year], to_fetch[year]) for year in found]
    print_table(("YEAR", "STUDIES", "TO FETCH"), rows)


def fetch_all(fetcher: Fetcher, pace: Pace, studies: Sequence[ArchivedStudy], tally: Tally) -> None:
    """Ends early when study after study fails, since the PACS itself is then the likely cause."""
    failures, said = 0, set[str]()
    with _progress() as progress:
        task = progress.add_task("Fetching", total=len(studies))

        def note(line: str) -> None:
            progress.console.print(printable(line), markup=False, soft_wrap=True, highlight=False)

        def say(reason: str) -> None:
            progress.update(task, description=reason)
            if progress.disable and reason not in said:
                note(reason)
                said.add(reason)

        for number, study in enumerate(studies, 1):
            pace.wait(say)
            progress.update(task, description="Fetching")
            try:
                objects = fetcher.fetch(study, say)
            except PeerError as error:
                tally.failed += 1
                failures += 1
                note(f"{number}/{len(studies)} study {study.uid} failed: {error}")
            else:
                tally.studies += 1
                tally.objects += objects
                failures = 0
                if progress.disable:
                    note(f"{number}/{len(studies)} fetched, {counted(objects, 'object')}")
            said.clear()
            progress.advance(task)
            if failures >= (FAILURES_IN_A_ROW if tally.studies else FAILURES_AT_THE_START):
                typer.echo(f"Stopped after {failures} failures in a row.", err=True)
                return
            if failures and number < len(studies):
                time.sleep(peers.back_off_s(failures, pace.config.delivery.longest_wait_s))


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    return Progress(
        *columns,
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,
    )
