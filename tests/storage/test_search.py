import random

from harness.queue import arrive, turn_away
from storage import audit
from storage.records import history

NAMES = ("DOE^JANE", "MÜLLER^JÖRG", "MUELLER^Hans", "Strauß^Zoë", "O'BRIEN^DOUGLAS", "ŁUKASZ^İPEK")
FOUND = {
    **dict.fromkeys(("Doe, Jane", "DOE^JANE", "doe,jane", "doe", "2024-01-31", "2024-01"), (1,)),
    **dict.fromkeys(("Müller", "mueller", "Mu\u0308ller"), (3, 2)),
    **dict.fromkeys(("muller", "jorg", "Müller, Jörg 1999-12-31"), (2,)),
    **dict.fromkeys(("STRAUSS", "strauß", "zoe"), (4,)),
    "o\u2019brien": (5,),
    **dict.fromkeys(("lukasz ipek", "İpek"), (6,)),
    **dict.fromkeys(("2024-01-30", "miller", "d*e", "d.e", "[a-z]", "\\", "(", "?", ","), ()),
    **dict.fromkeys(('do"e', "doe OR jorg", "d%e", "d_e", "doe*"), ()),
}


def test_a_name_or_a_date_is_found_as_shown_and_as_typed(store):
    dates = {1: "20240131", 2: "1999.12.31"}
    for n, name in enumerate(NAMES, 1):
        arrive(store, f"1.{n}", patient_name=name, study_uid=f"9.{n}", study_date=dates.get(n, ""))
    for text, expected in FOUND.items():
        assert tuple(job.id for job in history.search_jobs(store, text).rows) == expected, text
        assert tuple(x.job_id for x in history.search_studies(store, text).rows) == expected, text
    audit.note(store, "Özlem Çelik (oc, ::1)", "view")
    assert [entry.action for entry in history.search_audit(store, "ozlem çelik").rows] == ["view"]


def test_a_name_is_found_however_each_of_its_letters_is_simplified(store):
    typed = {
        "Højgård": ("hojgard", "hojgaard", "hoejgard", "HOEJGAARD"),
        "KJAERGARD": ("Kjærgård",),
        "أحمد^إبراهيم": ("احمد ابراهيم", "أَحْمَد"),
        "Королёв^Андрей": ("КОРОЛЕВ", "андрей"),
        "ΠΑΠΑΣ^ΝΙΚΟΣ": ("Νίκος",),
        "Nguyễn^Đức": ("nguyen duc",),
        "山田^太郎": ("山田", "郎", "山田^太郎"),
        "김^민준": ("김", "민준"),
        '5%_off^"Bo"': ("%", "_", "5%_", '"bo"', '"'),
    }
    for number, name in enumerate(typed, 1):
        arrive(store, f"1.{number}", patient_name=name)
    for number, texts in enumerate(typed.values(), 1):
        for text in texts:
            assert [job.id for job in history.search_jobs(store, text).rows] == [number], text
    assert history.search_jobs(store, "äæöøœüå " * 10).rows == []


def test_a_corrected_run_is_found_by_its_new_name_alone(store):
    arrive(store, "1.1", patient_name="Wrong")
    turn_away(store, "1.2", patient_name="Wrong")
    arrive(store, "1.1", patient_name="Right")
    turn_away(store, "1.2", patient_name="Right")
    assert history.search_jobs(store, "wrong").rows == []
    assert {job.sop_instance_uid for job in history.search_jobs(store, "igh").rows} == {
        "1.1",
        "1.2",
    }


def test_any_name_is_found_by_itself_in_either_case(store):
    draw = random.Random(0)
    letters = [*map(chr, range(0x21, 0x7F)), *"äÖßẞİıŉǅςΣЖёệ山田ﾔがक़\u0308\u2019"]
    for number in range(1, 41):
        name = "".join(draw.choices(letters[-40:] if number % 2 else letters, k=6))
        job_id = arrive(store, f"1.{number}", patient_name=name).job_id
        for text in (name, name.lower()):
            assert job_id in [job.id for job in history.search_jobs(store, text).rows], text


def test_the_job_of_that_number_comes_first_and_then_the_patient_of_that_id(store):
    for n, patient_id in enumerate(("2", "P", "12", "22"), 1):
        arrive(store, f"1.{n}", patient_id=patient_id)
    assert [job.id for job in history.search_jobs(store, "2", size=3).rows] == [2, 1, 4]
    assert [job.id for job in history.search_jobs(store, "Job 2").rows] == [2]
    assert [x.patient_id for x in history.search_studies(store, "2", size=2).rows] == ["2", "22"]
