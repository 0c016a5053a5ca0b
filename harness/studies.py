"""A study's outcome and objects from files, without a node."""

import pydicom

from dicom_node.reading.views import view_of
from dicom_node.results.kinds import STUDY_DEFAULTS
from dicom_node.results.outcome import StudyOutcome
from dicom_node.results.study_objects import write_study
from engine.findings.sighting import StudyRun
from engine.findings.study import Study


def study_outcome(outcomes, signature=None):
    runs = tuple(StudyRun(view_of(x.header), x.analysis) for x in outcomes)
    study = Study(outcomes[0].header.StudyInstanceUID, runs, signature)
    return StudyOutcome(study, outcomes[-1].header, {x.header.SOPInstanceUID: x for x in outcomes})


def study_files(outcomes, folder, kinds=STUDY_DEFAULTS, signature=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    return write_study(study_outcome(outcomes, signature), folder, kinds, **options)


def by_kind(objects):
    made = {}
    for result in objects:
        made.setdefault(result.kind, []).append(pydicom.dcmread(result.path))
    return made
