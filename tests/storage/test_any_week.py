"""A seeded week of corrections, re-sends, renamings, retention, erasures, restarts and clock steps.

The store and the senders are the real ones. A model checks each object as it leaves.
"""

import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import pytest

from dicom_node import records
from dicom_node.config import Config
from dicom_node.network.outgoing import Answer, BrokenOffError, PeerError
from dicom_node.service import membership, sender
from harness.queue import FOUND, arrive, compare, decode, turn_away, write_objects
from storage import clock, erasure, retention, schema
from storage.errors import StorageError
from storage.queue import fingerprints, jobs, outbox, peers, renderings
from storage.queue.jobs import Completion, Order
from storage.records import history, worklist
from storage.spool import remove
from storage.store import Store

ALL_PLACES = worklist._places(schema.studies.select().with_only_columns(schema.studies.c.id))
KINDS = ("seg", "sr")
RUNS, PATIENTS, NAMES, MACHINES = (
    ("1.1", "1.2", "1.3", "1.4"),
    ("P1", "P2", "P3"),
    "ABCD",
    (1, 2, 3),
)
MUDDLED = RUNS[2:]
"""These also come with other pixels, as after a lossy compression, and are skipped by a rule."""
EVENTS = {
    **{"receive": 4, "begin": 3, "end": 3, "work_off": 2, "send_everywhere": 3, "wait": 3},
    **{"rename": 1, "swap": 2, "remove": 1, "add": 2},
    **{"muddle": 2, "resend_superseded": 0.5},
    **{"retain": 1, "erase": 0.5, "restart": 0.5, "step_clock": 1},
}


class Week:
    def __init__(self, store, database_url, seed, monkeypatch):
        self.store, self.database_url, self.rng = store, database_url, random.Random(seed)
        self.seen = Counter()
        self.is_calm = False
        self.identity = {}
        """By run: the patient ID and name of the last copy that was acknowledged."""
        self.in_file = {}
        self.ordered = defaultdict(set)
        self.has = defaultdict(set)
        """By run: each machine, kind and pixels that left since it last changed its patient."""
        self.filed_under = {}
        self.senders_config = None
        self.in_hand = []
        self.senders = {}
        self.time = datetime(2030, 1, 1, tzinfo=UTC)
        week = self

        class Clock(datetime):
            @classmethod
            def now(cls, zone):
                week.time += timedelta(milliseconds=1)
                return week.time

        monkeypatch.setattr(schema, "datetime", Clock)
        monkeypatch.setattr(sender, "destination", lambda _, peer: Machine(self, peer.port))
        self.config = Config()
        self.configure({"A": 1, "B": 2})

    def configure(self, machines):
        """Every machine has the same AE title, so only its port tells it from the others."""
        alike = {"ae_title": "PACS", "host": "127.0.0.1", "send_results": True}
        listed = [alike | {"name": name, "port": port} for name, port in machines.items()]
        self.machines, self.earlier_config = machines, self.config
        self.config = Config(peers=listed)
        membership.settle(self.store, self.config, "node", {})

    def receive(self):
        uid = self.rng.choice(RUNS)
        self.take(uid, *self.next_identity(uid, 9))

    def muddle(self):
        uid = self.rng.choice(MUDDLED)
        patient, name = self.next_identity(uid, 2)
        if self.rng.random() < 0.6:
            self.take(uid, patient, name, "lossy")
        else:
            turn_away(self.store, uid, patient_id=patient, patient_name=name)
            self.acknowledge(uid, patient, name)

    def next_identity(self, uid, weight_of_the_same):
        patient, _ = self.identity.get(uid, ("P1", "Doe"))
        patient = self.rng.choice([patient] * weight_of_the_same + list(PATIENTS))
        return patient, self.rng.choice(["Do", "Doe"])

    def take(self, uid, patient, name, pixels="whole"):
        # A transfer may have begun before the last reload.
        config = self.rng.choice([self.config, self.earlier_config])
        routed = [peer for peer in config.peers if self.is_calm or self.rng.random() < 0.4]
        before = set(self.store.spool.names())
        admission = arrive(
            self.store,
            uid,
            Order(destinations={peer.name: KINDS for peer in routed}),
            content=f"{uid} {pixels}".encode(),
            encoding=self.rng.choice(["jpeg", "jpeg", "rle"]),
            peers=membership.roster_of(config),
            patient_id=patient,
            patient_name=name,
        )
        assert admission.outcome != "held" or uid in MUDDLED
        self.seen[admission.outcome] += 1
        new = set(self.store.spool.names()) - before
        self.in_file |= dict.fromkeys(new, (uid, patient, name, pixels))
        self.ordered[uid] |= {peer.port for peer in routed}
        self.acknowledge(uid, patient, name)

    def acknowledge(self, uid, patient, name):
        if self.identity.get(uid, (patient,))[0] != patient:
            self.has[uid].clear()
        self.identity[uid] = patient, name

    def resend_superseded(self):
        for job in history.search_jobs(self.store).rows:
            if self.identity[job.sop_instance_uid] != (job.patient_id, job.patient_name):
                with pytest.raises(StorageError, match=r"another identity|no DICOM results"):
                    outbox.resend(self.store, job.id, dict.fromkeys(self.machines, KINDS), "admin")

    def begin(self):
        work = renderings.claim(self.store, "node") or jobs.claim(self.store, "node")
        self.in_hand += [work] if work else []
        return work

    def end(self):
        if not self.in_hand:
            return
        work = self.in_hand.pop(self.rng.randrange(len(self.in_hand)))
        is_rendering = isinstance(work, renderings.Rendering)
        job = work.job if is_rendering else work
        if not is_rendering and job.is_in_doubt and (admission := compare(self.store, job)):
            assert admission.outcome != "held" or job.sop_instance_uid in MUDDLED
            self.seen["compared"] += 1
            return
        folder, made = write_objects(self.store, sorted(work.kinds) if is_rendering else KINDS)
        for result in made:
            # As a worker does, it takes the identity from the file that it was given.
            about = [*self.in_file[job.file], result["kind"]]
            (folder / result["file_name"]).write_text(json.dumps(about))
        if not is_rendering:
            completion = Completion("analysed", records.entry(FOUND), KINDS, made)
            jobs.finish(self.store, job, completion, folder)
        elif not renderings.finish(self.store, work, made, folder):
            renderings.put_back(self.store, work)
        remove(folder)

    def send(self, name):
        config = (
            self.config if self.is_calm else self.rng.choice([self.config, self.earlier_config])
        )
        new = sender.Sender(self.store, lambda: self.senders_config, "node", name)
        self.senders_config = config
        return self.senders.setdefault(name, new)._step()

    def check(self, machine, uid, patient, name, pixels, kind):
        assert self.identity.get(uid) == (patient, name), "superseded or erased"
        assert machine in self.ordered[uid], "to the wrong peer"
        assert (machine, kind, pixels) not in self.has[uid], "twice"
        assert {sent for *_, sent in self.has[uid]} <= {pixels}, "from other pixels"

    def send_everywhere(self):
        return [self.send(name) for name in NAMES]

    def rename(self):
        if self.machines:
            old = self.rng.choice(list(self.machines))
            new = self.rng.choice([name for name in NAMES if name not in self.machines])
            self.configure({new if x == old else x: port for x, port in self.machines.items()})

    def swap(self):
        self.configure(dict(zip(self.machines, reversed(self.machines.values()), strict=True)))

    def remove(self):
        self.configure(dict(list(self.machines.items())[1:]))

    def add(self):
        if free := [port for port in MACHINES if port not in self.machines.values()]:
            name = self.rng.choice([name for name in NAMES if name not in self.machines])
            self.configure(self.machines | {name: self.rng.choice(free)})

    def retain(self):
        while run := fingerprints.claim(self.store):
            decode(self.store, run)
        self.seen["removed"] += retention.apply_retention(self.store, timedelta(0))

    def erase(self):
        patient = self.rng.choice(PATIENTS)
        if any(job.is_in_doubt for job in history.search_jobs(self.store).rows):
            # Until then the node cannot know whose the run is.
            self.work_off()
        self.seen["erased"] += erasure.erase_patient(self.store, patient, "admin").objects
        for uid in [uid for uid, (whose, _) in self.identity.items() if whose == patient]:
            for table in (self.identity, self.ordered, self.has):
                table.pop(uid, None)

    def restart(self):
        self.store.close()
        self.store = Store(self.store.spool.root, self.database_url)
        self.in_hand, self.senders, self.earlier_config = [], {}, self.config
        jobs.recover(self.store, "node")
        outbox.release(self.store, "node")
        peers.end_back_off(self.store)

    def step_clock(self):
        self.wait(self.rng.choice([-1, 1]) * self.rng.choice([3600, 365 * 86400]))

    def wait(self, seconds=400):
        self.time += timedelta(seconds=seconds)
        clock.catch_up(self.store, 300, 600)
        jobs.recover(self.store)

    def work_off(self):
        self.wait()
        while self.in_hand or self.begin():
            self.end()

    def close(self):
        """With every machine back and well, each must get all that was ordered for it."""
        self.is_calm = True
        for _ in MACHINES:
            self.add()
        self.work_off()
        self.earlier_config = self.config
        for job in history.search_jobs(self.store, state="held").rows:
            jobs.dismiss(self.store, job.id, "admin")
        for uid in MUDDLED:
            self.take(uid, "cleared up", "Doe")
        for _ in range(2):
            self.work_off()
            while any(self.send_everywhere()):
                pass
        for uid, (patient, _) in self.identity.items():
            for machine in self.ordered[uid]:
                assert [self.filed_under.get((uid, machine, x)) for x in KINDS] == [patient] * 2
        erasure.erase_patient(self.store, "cleared up", "admin")
        for uid in MUDDLED:
            del self.identity[uid]
        runs = {
            (job.sop_instance_uid, job.patient_id) for job in history.search_jobs(self.store).rows
        }
        assert runs == {(uid, patient) for uid, (patient, _) in self.identity.items()}
        self.retain()
        self.seen["superseded"] = len(history.search_audit(self.store, "superseded").rows)
        assert [name for name in self.store.spool.names() if name.startswith("runs")] == []
        self.store.close()


class Machine:
    def __init__(self, week, number):
        self.week, self.number = week, number

    def send(self, parcels):
        week = self.week
        for parcel in takewhile(lambda parcel: parcel.is_still_due(), parcels):
            about = json.loads(parcel.path.read_text())
            week.check(self.number, *about)
            luck = 1 if week.is_calm else week.rng.random()
            if luck < 0.1:
                raise week.rng.choice([PeerError, BrokenOffError])("away")
            if luck < 0.2:
                yield Answer("later")
                continue
            uid, patient, _, pixels, kind = about
            week.has[uid].add((self.number, kind, pixels))
            week.filed_under[uid, self.number, kind] = patient
            week.seen["sent"] += 1
            yield Answer("stored")


def test_nothing_leaves_under_an_old_identity_to_the_wrong_peer_or_twice(
    store, database_url, monkeypatch, seed
):
    week = Week(store, database_url, seed, monkeypatch)
    for event in week.rng.choices(list(EVENTS), list(EVENTS.values()), k=150):
        getattr(week, event)()
        # The stored places are right only if every change has left its note.
        worklist.file_changes(week.store)
        assert set(week.store.rows(schema.worklist.select())) == set(week.store.rows(ALL_PLACES))
    week.close()
    happened = ("sent", "compared", "repeat", "removed", "superseded")
    assert all(week.seen[what] for what in happened), week.seen


@pytest.fixture(params=range(3))
def seed(request, database_url):
    """The two databases live different weeks."""
    return 2 * request.param + bool(database_url)
