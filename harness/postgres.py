"""A real PostgreSQL on loopback, in a temporary folder, that wants a password."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.pacs import HOST, wait_until
from harness.programs import free_port, missing

PASSWORD = "tops3cret"


class Postgres:
    def __init__(self, programs, folder, as_user):
        self.port = free_port()
        self._programs, self._folder, self._as_user = programs, folder, as_user
        self._server = None

    @property
    def url(self):
        return f"postgresql://angionode:{PASSWORD}@{HOST}:{self.port}/postgres"

    def emptied(self):
        """The URL of the one database, now without tables."""
        self.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self.url

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def run(self, program, *arguments):
        """One of the server's client programs, on the one database."""
        command = [self._programs / program, "--dbname", self.url, *arguments]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 0, done.stderr

    def table_bytes(self):
        """What the files of the node's tables and indexes hold, with those that they replaced."""
        self.execute("CHECKPOINT")
        files = (self._folder / "data" / "base").glob("*/[0-9]*")
        first_of_a_user = 16384
        return b"".join(
            file.read_bytes() for file in files if int(file.stem.split("_")[0]) >= first_of_a_user
        )

    def create(self):
        (self._folder / "password").write_text(PASSWORD)
        options = ("-U", "angionode", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        command = [self._programs / "initdb", "-D", "data", "-E", "UTF8", "--no-locale", *options]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, **self._as_user)
        assert done.returncode == 0, done.stderr

    def start(self):
        options = ("-h", HOST, "-p", str(self.port), "-k", "", "-c", "fsync=off")
        with (self._folder / "log").open("ab") as log:
            self._server = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *options],
                cwd=self._folder,
                stderr=log,
                **self._as_user,
            )
        wait_until(self._answers)

    def stop(self):
        if self._server:
            self._server.send_signal(signal.SIGINT)
            self._server.wait()

    def _answers(self):
        import psycopg

        assert self._server.poll() is None, (self._folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True
        return False


@contextmanager
def running_postgres():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    initdb = found[0] or missing("postgresql is not installed")
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="angionode-postgres-") as folder:
        as_user = {}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        server = Postgres(Path(initdb).resolve().parent, Path(folder), as_user)
        server.create()
        try:
            server.start()
            yield server
        finally:
            server.stop()
