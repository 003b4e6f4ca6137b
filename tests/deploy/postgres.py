"""Debian's PostgreSQL on its default port, in place of the image's or the user's own."""

import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from processes import DEADLINE, run, until

# PostgreSQL refuses to run as root.
SERVER_USER = "nobody"


@contextmanager
def postgres(user: str, password: str, database: str, tls: Path | None = None) -> Iterator[None]:
    """`tls` is a directory with cert.pem and key.pem. The server then refuses plain connections."""
    # The server's user cannot enter the tests' own temporary directory.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = Path(name)
        (directory / "password").write_text(password)
        rules = f"local all all trust\n{'hostssl' if tls else 'host'} all all all scram-sha-256\n"
        (directory / "rules").write_text(rules)
        settings = [f"hba_file={directory}/rules", f"unix_socket_directories={directory}"]
        if tls:
            settings += [
                "ssl=on",
                f"ssl_cert_file={shutil.copy(tls / 'cert.pem', directory)}",
                f"ssl_key_file={shutil.copy(tls / 'key.pem', directory)}",
            ]
        run("chown", "-R", SERVER_USER, directory)
        initdb = [program("initdb"), "-D", "data", "--no-sync", "-E", "UTF8", "-U", user]
        subprocess.run([*initdb, "--pwfile=password"], cwd=directory, user=SERVER_USER, check=True)
        serve = [program("postgres"), "-D", "data", *(f"--{setting}" for setting in settings)]
        server = subprocess.Popen(serve, cwd=directory, user=SERVER_USER)
        try:
            until("PostgreSQL", lambda: run(program("pg_isready"), "-h", directory))
            run(program("createdb"), "-h", directory, "-U", user, database)
            yield
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait(DEADLINE)


def await_stored_runs(url: str, count: int) -> None:
    query = (program("psql"), "-XAt", "-d", url, "-c", "SELECT count(*) FROM flumen_runs")
    until(f"{count} runs in the database", lambda: int(run(*query)) == count)


def program(name: str) -> Path:
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
