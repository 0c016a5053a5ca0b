"""Has a worker make a study's report, once the study is quiet."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import structlog

from dicom_node.config import Config
from dicom_node.results.kinds import STUDY_DEFAULTS, Reference, with_companions
from dicom_node.service.tasks import Report
from dicom_node.studies import files_of, study_from
from storage.queue import renderings, reports, study_runs
from storage.queue.reports import Reporting
from storage.store import Store

log = structlog.get_logger()


def report(
    store: Store, config: Config, ask: Callable[[Report], Any], reporting: Reporting, folder: Path
) -> None:
    job, peer = reporting.job, config.peer(reporting.peer)
    wanted = with_companions(peer.objects if peer else STUDY_DEFAULTS)
    # All peers' kinds are made together, so that the same runs give each the same objects.
    of_others = (x.kinds for x in config.peers if x.is_reachable and x.deliver == "study")
    kinds = set(wanted).union(*of_others)
    made_of = study_runs.content(reporting.runs, kinds)
    if reports.send_again(store, reporting, wanted, made_of):
        return
    task = Report(
        study_from(store, job.study_uid, reporting.runs),
        files_of(store, reporting.runs),
        folder,
        kinds,
        reporting.version,
        [
            Reference(x.sop_class_uid, x.sop_instance_uid, x.series_instance_uid)
            for x in reporting.predecessors
        ],
    )
    made = ask(task)
    if not made and task.study.analysed:
        reason = "It cannot be made, because the node no longer holds the study's runs."
        renderings.give_up(store, reporting, reason)
        log.error("report ended", job=job.id, state="failed", reason=reason)
    elif reports.finish(store, reporting, wanted, made_of, made, folder):
        log.info("reported", job=job.id, version=reporting.version, peer=reporting.peer)
    else:
        renderings.put_back(store, reporting)
