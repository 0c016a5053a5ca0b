"""Storing a person's edits, and their signature of a study."""

from dataclasses import replace

from dicom_node import records
from dicom_node.studies import run_id, study_from
from engine.findings.review import Action, Edit
from storage import analyses
from storage.errors import StorageError
from storage.records import history, reviews
from storage.schema import now
from storage.store import Store


def add_edit(store: Store, job_id: int, seen: int, edit: Edit, actor: str) -> None:
    """`seen` is the job's `last_edit_id` as the person saw it, or 0. Raises StorageError."""
    reviews.add(store, job_id, seen, _change(edit), actor, _derive)


def judge_everywhere(
    store: Store, job_id: int, seen: str, action: Action, lesion_id: str, name: str, actor: str
) -> int:
    """Accepts or rejects a study's lesion in each of its views. Returns how many it has."""
    runs = [job for job in history.study_of(store, job_id) if job.is_current]
    job_ids = {run_id(job): job.id for job in runs}
    groups = (x.sightings for x in study_from(store, "", runs).lesions)
    views = next((x for x in groups if lesion_id in [view.lesion.id for view in x]), None)
    if views is None:
        raise StorageError("Nothing was changed: the study has no such lesion now.")
    changes = {
        job_ids[x.run.view.id]: [
            _change(
                Edit(action, name, now(), x.run.analysis.extent, replace(x.lesion, review=None))
            )
        ]
        for x in views
        if action == "reject" or not x.lesion.review
    }
    reviews.add_to_study(store, job_id, seen, changes, actor, _derive)
    return len(views)


def sign(store: Store, job_id: int, seen: str, name: str, actor: str) -> list[str]:
    """Accepts every lesion that no one has judged, and signs. Returns the peers to be sent it."""
    runs = [job for job in history.study_of(store, job_id) if job.is_current]
    found = {job.id: records.reviewed(store, job.id) for job in runs}
    if any(job.state == "analysed" and not found[job.id] for job in runs):
        raise StorageError("Nothing was signed: the node no longer holds all of the findings.")
    if not any(analysis and analysis.status == "analysed" for analysis in found.values()):
        raise StorageError("Nothing was signed: no run of the study has been analysed.")
    changes = {
        key: [
            _change(Edit("accept", name, now(), analysis.extent, lesion))
            for lesion in analysis.lesions
            if not lesion.review
        ]
        for key, analysis in found.items()
        if analysis
    }
    return reviews.sign(store, job_id, seen, name, actor, changes, _derive)


def _change(edit: Edit) -> reviews.Change:
    return reviews.Change(edit.action, edit.to_json())


def _derive(record: str) -> analyses.Entry:
    return records.entry(records.parsed(record))
