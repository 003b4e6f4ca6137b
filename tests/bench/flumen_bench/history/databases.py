"""An empty history database of either kind, with its default settings, for a `with` block."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..processes import free_port, wait_for

# It is on disk, unlike some systems' /tmp, and PostgreSQL's user can enter it, unlike a checkout.
PARENT = "/var/tmp"


@dataclass(frozen=True)
class Database:
    url: str
    # A client's command, which takes a statement as its last argument.
    client: list[str]
    # A statement that gives the bytes of the table `{}`, with its indexes.
    size_query: str

    def count(self, table: str) -> int:
        return self._number(f"SELECT count(*) FROM {table}")

    def bytes_of(self, *tables: str) -> int:
        return sum(self._number(self.size_query.format(table)) for table in tables)

    def _number(self, query: str) -> int:
        return int(subprocess.check_output([*self.client, query]))


@contextmanager
def sqlite() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="flumen-bench-", dir=PARENT) as directory:
        file = f"{directory}/history.db"
        yield Database(
            f"sqlite:{file}",
            ["sqlite3", "-init", os.devnull, "-cmd", ".timeout 60000", file],
            "SELECT sum(pgsize) FROM dbstat WHERE aggregate = TRUE"
            " AND name IN (SELECT name FROM sqlite_schema WHERE tbl_name = '{}')",
        )


@contextmanager
def postgres() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="flumen-bench-", dir=PARENT) as directory:
        options: dict[str, Any] = {"cwd": directory}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(directory, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        password = os.urandom(16).hex()
        Path(directory, "password").write_text(password)
        initdb = "-D data --no-sync --locale=C.UTF-8 -U flumen --pwfile=password -A scram-sha-256"
        subprocess.check_output([program("initdb"), *initdb.split()], **options)

        port = str(free_port())
        serve = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        server = subprocess.Popen([*serve, "-c", "log_min_messages=panic"], **options)
        try:
            probe = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", port]
            wait_for("PostgreSQL", lambda: subprocess.call(probe) == 0, seconds=60)
            url = f"postgres://flumen:{password}@127.0.0.1:{port}/postgres"
            client = [program("psql"), "-XAt", "-d", url, "-c"]
            yield Database(url, client, "SELECT pg_total_relation_size('{}')")
        finally:
            # Unlike SIGKILL, this ends the server's other processes too.
            server.send_signal(signal.SIGQUIT)
            server.wait()


def program(name: str) -> str:
    """Debian keeps the server's programs off the PATH, in a directory for each version."""
    newest = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return str(newest or shutil.which(name) or name)


DATABASES: dict[str, Callable[[], AbstractContextManager[Database]]] = {
    "sqlite": sqlite,
    "postgres": postgres,
}
