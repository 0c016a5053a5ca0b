"""What a study's results say in words, so that the report, the SR and the console say the same."""

from collections import Counter
from collections.abc import Iterable

from engine.findings import wording
from engine.findings.lesion import Lesion
from engine.findings.sighting import StudyRun
from engine.findings.study import ARTERIES, Study, StudyLesion
from engine.findings.wording import counted, sentence

NO_LESIONS = "No lesion was detected. This does not show that the arteries are normal."
NOT_ANALYSED = "No run was analysed, so nothing can be said of the arteries."
ALL_REJECTED = f"{wording.ALL_REJECTED} Any mask or picture that was sent earlier no longer holds."
LEADING = "The figures are those of the worst view whose frames agree. Views are never averaged."


def headline(study: Study) -> str:
    return "; ".join([findings(study), *_gaps(study)])


def findings(study: Study) -> str:
    """Such as "2 lesions, worst: proximal LAD DS 72%"."""
    if not study.analysed:
        return "Not analysed"
    if not study.lesions:
        hidden = sum(bool(run.analysis.hidden_stenoses) for run in study.runs)
        left_out = f"Stenoses left out of {counted(hidden, 'run')}"
        clear = wording.NONE_AFTER_REVIEW if rejections(study) else "No lesion detected"
        return left_out if hidden else clear
    worst, count = study.lesions[0], len(study.lesions)
    words = ["worst:" * (count > 1), worst.site, verdict(worst.lead.lesion)]
    doubt = "Up to " * any(lesion.may_be for lesion in study.lesions)
    return f"{doubt}{counted(count, 'lesion')}, {' '.join(filter(None, words))}"


def in_brief(study: Study) -> str:
    """For a list of series, where a study that was read in part must not pass for a clean one."""
    runs = counted(len(study.runs), "run")
    read = f"{len(study.runs) - len(study.failed)} of {runs}" if study.failed else runs
    found = [findings(study), *([] if study.lesions else _unseen(study))]
    return f"{'signed, ' * bool(study.signature)}{read}: {'; '.join(found)}"


def _unseen(study: Study) -> list[str]:
    unseen = [artery for artery in ARTERIES if study.coverage(artery) == "not seen"]
    return [f"{listed(unseen)} not seen"] if unseen and study.analysed else []


def _gaps(study: Study) -> list[str]:
    failed, elsewhere = len(study.failed), study.signature and study.signature.runs_elsewhere
    return [
        *([f"{counted(elsewhere, 'other signed run')} not in this report"] if elsewhere else []),
        *_unseen(study),
        *([f"{failed} of {counted(len(study.runs), 'run')} failed"] if failed else []),
    ]


def caveat(study: Study) -> str:
    """What it means that a study has no lesion to show."""
    if not study.analysed:
        return NOT_ANALYSED
    if any(run.analysis.hidden_stenoses for run in study.runs):
        return f"{findings(study)}, as the setting min_ds_percent asks."
    return ALL_REJECTED if rejections(study) else NO_LESIONS


def review_text(study: Study) -> str | None:
    """None for a study that is the software's alone."""
    if signed := study.signature:
        others = [name for name in study.reviewers if name != signed.name]
        when = signed.at.astimezone().strftime("%Y-%m-%d %H:%M %Z")
        edited = f", with edits by {listed(others)}" if others else ""
        return f"Reviewed and signed by {signed.name} on {when}{edited}"
    return f"Reviewed by {listed(study.reviewers)}, and not signed" if study.reviewers else None


def rejections(study: Study) -> list[str]:
    """The software's findings that a person has overruled."""
    return [
        f"{wording.site(lesion)}, {verdict(lesion)} in {study.name_of(run)}"
        for run in study.runs
        for lesion in run.analysis.overruled
    ]


def rulers(study: Study) -> list[str]:
    return [
        f"{wording.ruler_text(run.analysis, x)} in {study.name_of(run)}, frame {x.frame_index + 1}"
        for run in study.runs
        for x in run.analysis.rulers
    ]


def statements(study: Study) -> list[str]:
    """The whole study in sentences."""
    said = [headline(study), LEADING if study.lesions else caveat(study)]
    for lesion in study.lesions:
        views = (f"{verdict(x.lesion)} in {study.name_of(x.run)}" for x in lesion.sightings)
        lead = f"Lesion {lesion.number}: {site(lesion)}, {verdict(lesion.lead.lesion)}."
        said.append(" ".join([lead, f"In order: {', '.join(views)}.", *notes(study, lesion)]))
    said += [f"{sentence(artery)}: {words}" for artery, words in coverage(study).items()]
    for run in study.runs:
        result = [wording.headline(run.analysis).rstrip(".")]
        if run.analysis.status == "analysed":
            result.append(wording.calibration_text(run.analysis.calibration))
        said.append(f"{sentence(run_label(study, run))}: {'. '.join(result)}")
    said += [f"Rejected by a person: {words}" for words in rejections(study)]
    said += [f"Ruler drawn by a person: {words}" for words in rulers(study)]
    return [*said, *thresholds(study), *filter(None, [review_text(study)])]


def thresholds(study: Study) -> list[str]:
    return list(
        dict.fromkeys(filter(None, (wording.threshold_text(x.analysis) for x in study.runs)))
    )


def verdict(lesion: Lesion) -> str:
    return f"DS {lesion.ds_percent:.0f}%" if lesion.measurement else wording.no_number(lesion)


def site(lesion: StudyLesion) -> str:
    return sentence(lesion.site or "site not identified")


def listed(words: Iterable[object], last: str = "and") -> str:
    *first, final = map(str, words)
    return f"{', '.join(first)} {last} {final}" if first else final


def run_tally(study: Study) -> str:
    counts = Counter(run.analysis.status for run in study.runs)
    parts = (f"{counts[s]} {s}" for s in ("analysed", "skipped", "failed") if counts[s])
    return f"{counted(len(study.runs), 'run')}: {', '.join(parts)}"


def run_label(study: Study, run: StudyRun, frame_index: int | None = None) -> str:
    return f"{study.name_of(run)} {run.view.projection(frame_index)}".strip()


def coverage(study: Study) -> dict[str, str]:
    """For each artery."""
    words = {"not seen": "not seen, so not assessed", "unknown": "not known whether it was seen"}
    return {
        artery: words.get(study.coverage(artery))
        or f"seen in {counted(len(study.runs_showing(artery)), 'run')}"
        for artery in ARTERIES
    }


def notes(study: Study, lesion: StudyLesion) -> list[str]:
    """What a reader must know besides the leading view's figures."""
    lead, said = lesion.lead, []
    for seen in lesion.sightings:
        if seen.lesion.is_persons:
            where = f"{study.name_of(seen.run)}: " if len(lesion.sightings) > 1 else ""
            said.append(f"{where}{wording.provenance(seen.run.analysis, seen.lesion)}.")
    if lesion.may_be:
        said.append(f"May be the same as lesion {listed(lesion.may_be, 'or')}.")
    if not lead.is_steady:
        said.append("Its DS is uncertain: the frames of its run disagree.")
    for other in lesion.sightings:
        if (other.lesion.ds_percent or 0) > (lead.lesion.ds_percent or 100):
            name = study.name_of(other.run)
            said.append(f"{name} reads {verdict(other.lesion)}, but its frames disagree.")
    against = study.runs_against(lesion)
    if against:
        said.append(f"A person rejected a finding here in {listed(map(study.name_of, against))}.")
    if without := [run for run in study.runs_without(lesion) if run not in against]:
        said.append(f"Not found in {listed(map(study.name_of, without))}.")
    balloons = [run for run in study.runs if run.analysis.reason == "balloon"]
    if balloons:
        before = study.number_of(lead.run) < study.number_of(balloons[0])
        when = "before" if before else "after"
        said.append(f"Measured {when} the balloon of {study.name_of(balloons[0])}.")
    return said
