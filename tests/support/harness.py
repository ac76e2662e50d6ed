"""Runs the preheat binary as a user would, and checks what must hold for every report."""

import json
import os
import subprocess
import threading
import time

import yaml

from support.servers import wait_for

BINARY = os.environ.get("PREHEAT", "preheat")
TIER = {"name": "items", "key": "item:{id}", "query": "SELECT * FROM items ORDER BY id"}
LOOKUP = "SELECT * FROM items WHERE id = ANY($1)"
# A Python program that runs its arguments, and prints their peak memory in KiB.
PEAK = ("import os, sys; _, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
        "print(usage.ru_maxrss, file=sys.stderr); sys.exit(os.waitstatus_to_exitcode(status))")


def is_sanitized():
    with open(BINARY, "rb") as binary:
        return b"__asan_init" in binary.read()


def tier(**fields):
    """A tier over the items table: a list tier if it has hot_keys."""
    return {**TIER, **({"query": LOOKUP} if "hot_keys" in fields else {}), **fields}


def make_items(db, count, padding=0):
    db("CREATE TABLE items AS SELECT g::bigint AS id, 'item ' || g || repeat('x', %s) AS name "
       "FROM generate_series(1, %s) g", padding, count)
    db("ALTER TABLE items ADD PRIMARY KEY (id)")
    db("ANALYZE items")


def item_keys(ids):
    return sorted(b"item:%d" % i for i in ids)


def sessions(db, condition="true"):
    """The process ids of preheat's connections to this database."""
    return [pid for (pid,) in db("SELECT pid FROM pg_stat_activity WHERE application_name = 'preheat' "
                                 f"AND datname = current_database() AND {condition}")]


def rows_read(db):
    """Rows that queries on the items table have returned. Needs the pg_stat_statements extension."""
    return db.value("SELECT coalesce(sum(rows), 0) FROM pg_stat_statements WHERE query ~ '^(COPY .)?SELECT . FROM items' "
                    "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")


class Outcome(dict):
    """The JSON report, with the exit code and both streams."""

    def __init__(self, code, stdout, stderr, is_json):
        self.code, self.stdout, self.stderr = code, stdout, stderr
        assert "Sanitizer" not in stderr and "runtime error" not in stderr, stderr
        super().__init__(json.loads(stdout) if is_json and code >= 0 else {})
        if self:
            assert self["exit_code"] == code
            assert (self["status"] == "ok") == (code == 0) == (self["error"] is None)
        if self.get("command") in ("run", "refresh") and "totals" in self:
            for counts in [self["totals"], *self["tiers"]]:
                parts = ("written", "kept", "missing", "duplicate", "bad", "pending")
                assert counts["planned"] in (None, sum(counts[part] for part in parts)), counts
                assert code != 0 or (counts["pending"] == counts["unchecked"] == 0
                                     and counts["planned"] is not None), counts

    def counts(self, *names):
        return tuple(self["totals"][name] for name in names)


class Job:
    def __init__(self, arguments, directory, env, **options):
        self.is_json = "--json" in arguments
        self.errors = directory / f"stderr-{time.monotonic_ns()}"
        with open(self.errors, "wb") as errors:
            self.process = subprocess.Popen(arguments, cwd=directory, env=env, stdout=subprocess.PIPE,
                                            stderr=errors, **options)

    @property
    def log(self):
        return self.errors.read_text()

    def await_log(self, text, count=1):
        wait_for(lambda: self.log.count(text) >= count or self.process.poll() is not None)
        assert self.log.count(text) >= count, self.log

    def peak_kib(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    def finish(self, expect=0):
        stdout = self.process.communicate(timeout=120)[0].decode()
        assert expect is None or self.process.returncode == expect, self.log + stdout
        return Outcome(self.process.returncode, stdout, self.log, self.is_json)


class Preheat:
    def __init__(self, directory, redis_url=None, postgres_url=None):
        self.directory = directory
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PG", "PREHEAT_"))}
        self.env.update(PREHEAT_REDIS_URL=redis_url or "", PREHEAT_POSTGRES_URL=postgres_url or "")
        self.jobs = []

    def write(self, name, content):
        path = self.directory / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def plan(self, *tiers, file="plan.yaml", **fields):
        plan = {"ttl": {"base": "1h"}, "tiers": list(tiers) or [tier()], **fields}
        return self.write(file, yaml.safe_dump(plan, allow_unicode=True, sort_keys=False, width=10000))

    def ids(self, ids, name="ids.txt"):
        return {"file": self.write(name, "".join(f"{i}\n" for i in ids))}

    def start(self, *arguments, text=False, env=None, wrapper=(), **options):
        command = [*wrapper, BINARY, *map(str, arguments), *([] if text else ["--json"])]
        self.jobs.append(Job(command, self.directory, {**self.env, **(env or {})}, **options))
        return self.jobs[-1]

    def __call__(self, *arguments, expect=0, **options):
        return self.start(*arguments, **options).finish(expect)

    def close(self):
        for job in self.jobs:
            job.process.kill()
            job.process.wait()


class Background:
    """Calls `action` over and over on a thread, for as long as the `with` block lasts."""

    def __init__(self, action, pause=0.0):
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._repeat, args=(action, pause))
        self.rounds, self.error = 0, None

    def _repeat(self, action, pause):
        try:
            while not self.stopping.wait(pause):
                action()
                self.rounds += 1
        except Exception as error:
            self.error = error

    def __enter__(self):
        self.thread.start()
        wait_for(lambda: self.rounds or self.error)
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self.thread.join()
        if self.error is not None:
            raise self.error


def reading(redis, keys):
    """An application that reads `keys` all the time."""
    return Background(lambda: redis.client.mget(keys), 0.005)
