"""`follow`: the command, its main loop, and what it tells of itself."""

import itertools
import json
import signal

import pytest

from support.harness import item_keys, make_items, tier
from support.servers import Postgres, wait_for

_slots = itertools.count()


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical", "max_replication_slots=40", "synchronous_commit=local",
                  "synchronous_standby_names=absent", "wal_writer_delay=10ms") as server:
        yield server


@pytest.fixture
def slot(db):
    name = f"slot{next(_slots)}"
    yield name
    db("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = %s", name)
    wait_for(lambda: not db("SELECT FROM pg_replication_slots WHERE slot_name = %s AND active", name))
    db("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %s", name)


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 5)
    db("CREATE PUBLICATION preheat FOR TABLE items")


def await_ready(preheat, job):
    wait_for(lambda: (preheat.directory / "ready").exists() or job.process.poll() is not None)
    assert job.process.poll() is None, job.log
    return job


def follow(preheat, plan, *options, **how):
    return await_ready(preheat, preheat.start("follow", plan, "--ready-file", "ready", *options, **how))


def stop(job):
    job.process.terminate()
    return job.finish(128 + signal.SIGTERM)


def name_in(redis, id):
    value = redis("GET", f"item:{id}")
    return value and json.loads(value)["name"]


def test_it_warms_and_follows_until_a_signal(preheat, db, redis):
    job = follow(preheat, preheat.plan(), "--junit", "report.xml", "--metrics", "metrics.prom")
    assert redis.keys() == item_keys(range(1, 6))
    db("UPDATE items SET name = 'a' WHERE id = 1; UPDATE items SET name = 'b' WHERE id = 1; "
       "DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (6, 'new')")
    wait_for(lambda: name_in(redis, 1) == "b" and redis.keys() == item_keys([1, 3, 4, 5, 6]))
    report = stop(job)
    assert (report["stream"]["changes"], report["stream"]["transactions"]) == (4, 1)
    assert not (preheat.directory / "ready").exists()
