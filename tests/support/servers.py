"""Throwaway PostgreSQL and Redis servers on loopback, for the tests, the benchmark and the demo."""

import atexit
import functools
import glob
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

import psycopg2
import redis

T = TypeVar("T")
S = TypeVar("S", bound="Server")

REDIS_SERVER = os.environ.get("PREHEAT_TEST_REDIS_SERVER", "redis-server")
CLUSTER_BUS_OFFSET = 10000
NOBODY = 65534


def wait_for(condition: Callable[[], Optional[T]], seconds: float = 30, every: float = 0.01) -> T:
    """Polls until `condition` gives something true. A server that is not up yet counts as false."""
    give_up_at = time.monotonic() + seconds
    while True:
        try:
            value = condition()
            if value:
                return value
            reason = repr(value)
        except (redis.RedisError, psycopg2.OperationalError, OSError) as error:
            reason = str(error)
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"still {reason} after {seconds} s")
        time.sleep(every)


_claims: list[socket.socket] = []


def free_port() -> int:
    """A port below the ephemeral range, so that it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(10000, 20000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0preheat-test-port-{port}")  # keeps parallel workers apart
            for number in (port, port + CLUSTER_BUS_OFFSET):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", number))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        if len(_claims) > 200:
            _claims.pop(0).close()
        return port


class Server:
    """A process with a directory and a port of its own."""

    stop_signal = signal.SIGKILL
    refuses_root = False

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="preheat-"))
        self.port = free_port()
        self.process: Optional[subprocess.Popen[bytes]] = None
        self.identity: dict[str, Any] = {}
        if self.refuses_root and os.geteuid() == 0:
            os.chown(self.directory, NOBODY, NOBODY)
            self.identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def launch(self, command: Sequence[str], is_ready: Callable[[], object]) -> None:
        with open(self.directory / "log", "ab") as log:
            process = self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.directory,
                start_new_session=True, **self.identity)
        wait_for(lambda: process.poll() is not None or is_ready())
        if process.poll() is not None:
            raise RuntimeError((self.directory / "log").read_text())

    def accepts(self) -> bool:
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    def signal(self, number: int) -> None:
        assert self.process is not None
        self.process.send_signal(number)

    def stop(self) -> None:
        if self.process is not None:
            self.signal(signal.SIGCONT)
            self.signal(self.stop_signal)
            self.process.wait()
            self.process = None

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)


class Redis(Server):
    def __init__(self, *options: object, **client_options: Any) -> None:
        super().__init__()
        self.options = [str(option) for option in options]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, socket_timeout=60, **client_options)
        self.start()

    def start(self) -> None:
        self.launch([REDIS_SERVER, "--port", str(self.port), "--bind", "127.0.0.1", "--save", "",
                     "--repl-diskless-sync-delay", "0", *self.options], self.accepts)
        self.client.connection_pool.disconnect()

    def __call__(self, *command: object) -> Any:
        return self.client.execute_command(*command)

    def calls(self, command: str) -> int:
        return int(self.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0))

    def keys(self) -> list[bytes]:
        """Every key but preheat's own."""
        return sorted({k for k in self.client.scan_iter(count=10000) if not k.startswith(b"preheat:")})

    def each(self, command: str, keys: Sequence[object]) -> list[Any]:
        pipeline = self.client.pipeline(transaction=False)
        for key in keys:
            pipeline.execute_command(command, key)
        return list(pipeline.execute())


def postgres_program(name: str) -> str:
    directory = os.environ.get("PREHEAT_TEST_POSTGRES_BIN") or max(
        glob.glob("/usr/lib/postgresql/*/bin/initdb"), key=lambda path: float(path.split("/")[4])
    ).removesuffix("/initdb")
    return f"{directory}/{name}"


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        self.connection: Any = None

    def __call__(self, sql: str, *parameters: object) -> list[Any]:
        if self.connection is None or self.connection.closed:
            self.connection = psycopg2.connect(self.url, client_encoding="UTF8")
            self.connection.autocommit = True
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall()) if cursor.description is not None else []

    def value(self, sql: str, *parameters: object) -> Any:
        return self(sql, *parameters)[0][0]

    def close(self) -> None:
        if self.connection is not None:
            self.connection.close()


class PostgresFiles(Server):
    refuses_root = True

    def _make(self, command: list[str]) -> None:
        subprocess.run([*command, "-N", "-U", "postgres", "-D", "data"], cwd=self.directory, check=True,
                       stdout=subprocess.DEVNULL, **self.identity)


def initdb_command() -> list[str]:
    return [postgres_program("initdb"), "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8"]


@functools.cache
def empty_cluster() -> Path:
    """Copying it takes a quarter of the time of initdb."""
    files = PostgresFiles()
    atexit.register(files.__exit__)
    files._make(initdb_command())
    return files.directory / "data"


class Postgres(PostgresFiles):
    stop_signal = signal.SIGQUIT

    def __init__(self, *settings: str, standby_of: Optional["Postgres"] = None, is_own_system: bool = False) -> None:
        """Servers share one system identifier, unless they are `is_own_system`."""
        super().__init__()
        self.settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off",
                         "autovacuum=off", f"port={self.port}", *settings]
        if standby_of is not None:
            self._make([postgres_program("pg_basebackup"), "-R", "-c", "fast", "-h", "127.0.0.1", "-p", str(standby_of.port)])
        elif is_own_system:
            self._make(initdb_command())
        else:
            subprocess.run(["cp", "-a", empty_cluster(), self.directory], check=True)
        self.admin = self.database("postgres")
        self.start()

    def start(self) -> None:
        self.admin.close()
        self.launch([postgres_program("postgres"), "-D", "data", *(f"--{s}" for s in self.settings)],
                    lambda: self.admin("SELECT 1"))

    def database(self, name: str, user: str = "postgres") -> Database:
        return Database(f"postgresql://{user}@127.0.0.1:{self.port}/{name}")
