"""`follow`: the command, its main loop, and what it tells of itself."""

import contextlib
import itertools
import json
import re
import signal
import threading

import pytest

from support.acl import as_user, documented_rules
from support.harness import is_sanitized, item_keys, make_items, tier
from support.interceptor import Interceptor
from support.servers import Database, Postgres, wait_for
from support.topologies import Certificates, Cluster, SentinelGroup

_slots = itertools.count()


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical", "max_replication_slots=40", "synchronous_commit=local",
                  "synchronous_standby_names=absent", "shared_preload_libraries=pg_stat_statements") as server:
        yield server


@pytest.fixture
def slot(db):
    name = f"slot{next(_slots)}"
    yield name
    db("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = %s", name)
    wait_for(lambda: not db("SELECT 1 FROM pg_replication_slots WHERE slot_name = %s AND active", name))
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
    report = job.finish(None)
    assert report.code == (0 if report["stream"]["state"] in ("ready", "catching_up") else 128 + signal.SIGTERM), job.log
    return report


def name_in(redis, id):
    value = redis("GET", f"item:{id}")
    return value and json.loads(value)["name"]


def metric(preheat, name):
    text = (preheat.directory / "metrics.prom").read_text()
    return float(re.search(rf"^preheat_{name}{{.*}} (.+)$", text, re.MULTILINE)[1])


def has_confirmed(db, slot, position):
    return db.value("SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = %s", position, slot)


def await_confirmation(db):
    """A key is in Redis a moment before follow has counted it."""
    position = db.value("SELECT pg_current_wal_flush_lsn()")
    wait_for(lambda: db.value("SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots "
                              "WHERE database = current_database()", position))


def test_it_warms_and_follows_until_a_signal(preheat, db, redis):
    job = follow(preheat, preheat.plan(), "--junit", "report.xml", "--metrics", "metrics.prom")
    assert redis.keys() == item_keys(range(1, 6))
    db("UPDATE items SET name = 'b' WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (6, 'new')")
    await_confirmation(db)
    assert name_in(redis, 1) == "b" and redis.keys() == item_keys([1, 3, 4, 5, 6])
    report = stop(job)
    assert (report["stream"]["changes"], report["stream"]["transactions"]) == (3, 1)
    assert not (preheat.directory / "ready").exists()
    assert [report["tiers"][0][count] for count in ("written", "removed")] == [2, 1]
    assert report["repairs"]["written"] == 5 and report["warnings"] == []
    assert report.code == 0 and 'failures="0"' in (preheat.directory / "report.xml").read_text()
    assert metric(preheat, "follow_changes") == 3
    assert redis.client.keys("preheat:lock:*") == []


def test_the_end_of_its_time_is_a_success_only_if_it_is_ready(preheat, db, redis):
    redis("CLIENT", "PAUSE", 60000, "WRITE")
    assert "keys may be wrong" in preheat("follow", preheat.plan(), "--for", "200ms", expect=4)["error"]
    redis("CLIENT", "UNPAUSE")
    for seconds in (0.5, 3, 20):  # a loaded machine needs longer to warm
        redis("FLUSHALL")
        outcome = preheat("follow", "plan.yaml", "--for", seconds, text=True, expect=None)
        if outcome.code != 4:
            break
    assert outcome.code == 0 and "plan: ok, followed 0 changes" in outcome.stdout
    assert "1 comparison of the whole plan wrote 5 keys" in outcome.stdout


def test_what_cannot_be_followed_is_refused_before_any_write(preheat, db, redis):
    plan = preheat.plan()
    copying = preheat.plan({"name": "pages", "copy": {"from": redis.url + "/1"}}, file="copy.yaml")
    preheat.write("notes", "mine")
    for call, words in [([plan, "--setup", "--for", "1s"], "cannot be used with --for"),
                        ([plan, "--drop-slot"], "has no follow.slot"),
                        ([plan, "--ready-file", "notes"], "not an empty file"),
                        ([plan, "--ready-file", "absent/ready"], "cannot write in absent/"),
                        ([plan, "--shard", "0/2"], "does not take --shard"),
                        ([copying], "no tier of copy.yaml has a query")]:
        assert words in preheat("follow", *call, "--deadline", "20s", expect=2)["error"]
    assert redis.client.dbsize() == 0 and (preheat.directory / "notes").read_text() == "mine"


def test_a_blocking_comparison_leaves_no_slot(preheat, db, redis, slot):
    for id in range(1, 6):
        redis("HSET", f"item:{id}", "name", "the application's")
    preheat("follow", preheat.plan(write={"compare": "block"}, follow={"slot": slot}), expect=3)
    assert db("SELECT 1 FROM pg_replication_slots WHERE slot_name = %s", slot) == []


def test_a_refused_start_removes_only_a_slot_that_it_made(preheat, db, redis, slot):
    empty = preheat.plan(tier(query="SELECT * FROM items WHERE id < 0"), follow={"slot": slot})
    slots = "SELECT count(*) FROM pg_replication_slots WHERE slot_name = %s"
    assert "the query gave no row" in preheat("follow", empty, expect=3)["error"]
    assert db.value(slots, slot) == 0
    db("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", slot)
    preheat("follow", empty, expect=3)
    assert db.value(slots, slot) == 1


def test_a_watch_query_that_names_very_many_keys_takes_little_memory(preheat, db, redis):
    db("CREATE TABLE tags (name text PRIMARY KEY); CREATE TABLE shops (id int PRIMARY KEY);"
       "ALTER PUBLICATION preheat ADD TABLE shops, tags")
    many = "SELECT repeat('x', 1000) || g AS name FROM generate_series(1, 60000) g WHERE 1 = ANY($1::int[])"
    last = "x" * 1000 + "60000"
    job = follow(preheat, preheat.plan(tier(
        key="tag:{name|md5}", hot_keys=["a"], query="SELECT name FROM tags WHERE name = ANY($1)", allow_empty=True,
        watch=[{"table": "shops", "query": many}])))

    redis("SET", f"tag:{db.value('SELECT md5(%s)', last)}", "the application's")
    before = job.peak_kib()
    db("INSERT INTO shops VALUES (1)")
    wait_for(lambda: redis.keys() == [], 90)
    await_confirmation(db)
    assert is_sanitized() or job.peak_kib() - before < 30 << 10
    assert stop(job)["tiers"][0]["removed"] == 60000


def calls_of(db, function):
    return db.value("SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query ~ %s", function)


def test_a_commit_is_not_read_before_it_is_visible(preheat, db, redis, postgres, own):
    job = follow(preheat, preheat.plan())
    writer = own(contextlib.closing(Database(db.url)))
    db("CREATE EXTENSION pg_stat_statements")
    polls = calls_of(db, "txid_current_snapshot")
    pid = writer.value("SELECT pg_backend_pid()")
    writer("SET synchronous_commit = on")
    commit = threading.Thread(target=writer, args=["UPDATE items SET name = 'late' WHERE id = 1"])
    commit.start()
    try:
        wait_for(lambda: db("SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'SyncRep'", pid))
        wait_for(lambda: calls_of(db, "txid_current_snapshot") > polls + 2)
        assert name_in(redis, 1) == "item 1"
    finally:
        db("SELECT pg_cancel_backend(%s)", pid)
        commit.join()
    await_confirmation(db)
    assert name_in(redis, 1) == "late" and stop(job)["tiers"][0]["written"] == 1


def test_a_row_is_read_on_a_standby_only_after_replay(preheat, db, redis, postgres, own):
    db("CREATE EXTENSION pg_stat_statements")
    server = own(Postgres("max_replication_slots=40", "shared_preload_libraries=pg_stat_statements", standby_of=postgres))
    standby = own(contextlib.closing(server.database(db.value("SELECT current_database()"))))
    job = follow(preheat, preheat.plan(postgres={"primary_url": db.url}), "--postgres", standby.url)
    standby("SELECT pg_wal_replay_pause()")
    wait_for(lambda: standby.value("SELECT pg_get_wal_replay_pause_state()") == "paused")
    polls = calls_of(standby, "pg_last_wal_replay_lsn")
    db("UPDATE items SET name = 'late' WHERE id = 1")
    wait_for(lambda: calls_of(standby, "pg_last_wal_replay_lsn") > polls + 10)
    standby("SELECT pg_wal_replay_resume()")
    await_confirmation(db)
    assert name_in(redis, 1) == "late" and stop(job)["tiers"][0]["written"] == 1


def test_a_change_is_confirmed_only_after_its_second_pass(preheat, db, redis, slot):
    job = follow(preheat, preheat.plan(follow={"slot": slot, "delete_again": "1m"}))
    db("DELETE FROM items WHERE id = 1")
    after = db.value("SELECT pg_current_wal_lsn()")
    wait_for(lambda: name_in(redis, 1) is None)
    stop(job)
    assert not has_confirmed(db, slot, after)
    redis("SET", "item:1", '{"name": "stale"}')

    job = follow(preheat, preheat.plan(follow={"slot": slot, "delete_again": "50ms"}))
    assert name_in(redis, 1) is None
    db("DELETE FROM items WHERE id = 2")
    await_confirmation(db)
    report = stop(job)
    assert report["stream"]["changes"] == 2 and report["tiers"][0]["repeated"] >= 1
    assert [preheat("follow", "plan.yaml", "--drop-slot")["dropped"] for _ in range(2)] == [True, False]


def test_it_outlasts_retry_timeout_and_confirms_nothing_while_redis_is_down(preheat, db, redis, slot):
    job = follow(preheat, preheat.plan(follow={"slot": slot}, retry={"timeout": "10ms"}), "--metrics", "metrics.prom")
    redis.stop()
    db("UPDATE items SET name = repeat('x', 1000) WHERE id = 1")
    after = db.value("SELECT pg_current_wal_insert_lsn()")
    job.await_log("waiting for Redis")
    wait_for(lambda: metric(preheat, "follow_wal_held_bytes") > 1000 and metric(preheat, "follow_lag_seconds") > 0.1)
    assert metric(preheat, "success") == metric(preheat, "follow_ready") == 0
    assert not (preheat.directory / "ready").exists() and not has_confirmed(db, slot, after)
    redis.start()
    await_ready(preheat, job)
    assert redis.keys() == item_keys(range(1, 6)) and name_in(redis, 1) == "x" * 1000
    assert stop(job)["repairs"]["count"] >= 2


def test_it_is_not_ready_between_meeting_a_restarted_redis_and_looking_at_it(preheat, redis, own):
    questions, may_answer = [], threading.Event()

    def hold_the_look(request):
        """The first INFO to the new server is part of logging in."""
        if redis.process is not first_server:
            questions.append(request)
            if len(questions) == 2:
                may_answer.wait(60)

    first_server = redis.process
    link = own(Interceptor(redis, b"INFO", hold_the_look))
    job = follow(preheat, preheat.plan(redis={"timeout": "1m"}), "--redis", link.url)
    job.process.send_signal(signal.SIGSTOP)
    redis.stop()
    redis.start()
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: len(questions) == 2 and not (preheat.directory / "ready").exists())
    may_answer.set()
    await_ready(preheat, job)
    assert redis.keys() == item_keys(range(1, 6))


def test_a_flush_and_a_truncate_are_repaired(preheat, db, redis):
    job = follow(preheat, preheat.plan())
    redis("FLUSHDB")
    wait_for(lambda: redis.keys() == item_keys(range(1, 6)))
    db("TRUNCATE items; INSERT INTO items VALUES (9, 'only')")
    wait_for(lambda: redis.keys() == item_keys([9]))
    assert "Redis was flushed" in stop(job).stderr


def test_a_transaction_of_several_portions_is_applied_whole(preheat, db, redis):
    job = follow(preheat, preheat.plan(tier(hot_keys=[1, 70000])))
    redis("SET", "item:69999", "the application's")
    db("INSERT INTO items SELECT generate_series(6, 70000), 'many'")
    wait_for(lambda: redis.keys() == item_keys([1, 70000]), 90)
    report = stop(job)
    assert (report["stream"]["changes"], report["repairs"]["count"]) == (69995, 1)


def test_due_keys_are_rewritten_and_a_row_deleted_meanwhile_is_not(preheat, db, redis):
    db("INSERT INTO items SELECT generate_series(6, 300), 'more'")
    job = follow(preheat, preheat.plan(refresh={"ahead": "200ms"}), "--max-keys-per-second", 1000)
    redis("DEL", *item_keys(range(1, 301)))
    wait_for(lambda: name_in(redis, 1), every=0)  # so the pass has read every row
    db("DELETE FROM items WHERE id = 300")
    wait_for(lambda: name_in(redis, 299))
    redis("DEL", "item:1")
    wait_for(lambda: name_in(redis, 1) and redis.keys() == item_keys(range(1, 300)))
    assert stop(job)["refreshed"] >= 299


def follow_a_change(preheat, db, servers, **fields):
    job = follow(preheat, preheat.plan(**fields))
    db("DELETE FROM items WHERE id < 4; INSERT INTO items VALUES (7, 'new')")
    wait_for(lambda: servers.keys() == item_keys([4, 5, 7]))
    return job


def test_on_a_cluster_over_tls(preheat, db, own):
    certificates = own(Certificates())
    cluster = own(Cluster(2, tls=certificates))
    preheat.env["PREHEAT_REDIS_URL"] = cluster.url
    stop(follow_a_change(preheat, db, cluster, redis={"tls": {"ca_file": certificates.ca}}))


def test_through_sentinel(preheat, db, own):
    group = own(SentinelGroup())
    preheat.env["PREHEAT_REDIS_URL"] = ""
    stop(follow_a_change(preheat, db, group, redis={"sentinel": group.settings}))


def test_the_documented_acl_is_enough(preheat, db, redis):
    preheat.env["PREHEAT_REDIS_URL"] = as_user(redis, "~item:*", "~preheat:*", *documented_rules()["follow"])
    job = follow_a_change(preheat, db, redis, write={"compare": "off"})
    db("TRUNCATE items")
    wait_for(lambda: redis.keys() == [])
    assert stop(job)["not_checked"] == []
