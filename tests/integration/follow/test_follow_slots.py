"""The replication slot of `follow`, and its connection. PostgreSQL's own views are the witness."""

import contextlib
import itertools
import json
import os
import signal

import psycopg2
import pytest

from support.harness import make_items, tier
from support.servers import Database, Postgres, wait_for
from support.topologies import PgBouncer

_numbers = itertools.count()
# A statement_timeout of 1s makes both sides take 3s of silence for a dead link.
IMPATIENT = {"statement_timeout": "1s"}


@pytest.fixture(scope="module")
def logical():
    with Postgres("wal_level=logical", "max_replication_slots=3") as server:
        yield server


def publish(database):
    make_items(database, 3)
    database("CREATE PUBLICATION preheat FOR TABLE items")
    return database


@pytest.fixture
def db(logical):
    name = f"slots{next(_numbers)}"
    logical.admin(f"CREATE DATABASE {name}")
    database = publish(logical.database(name))
    yield database
    database.close()
    wait_for(lambda: not logical.admin("SELECT pg_terminate_backend(pid) FROM pg_stat_replication"))
    logical.admin("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    logical.admin(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(autouse=True)
def jobs_end_first(preheat, db):
    """A follow that still ran would make its slot again."""
    yield
    preheat.close()


def plan(preheat, *tiers, slot=None, publication="preheat", max_wal="1GiB", **fields):
    follow = {"delete_again": "20ms", "publication": publication, "max_wal": max_wal, **({"slot": slot} if slot else {})}
    return preheat.plan(*tiers, follow=follow, **fields)


def follow(preheat, *tiers, **fields):
    job = preheat.start("follow", plan(preheat, *tiers, **fields))
    job.await_log("caught up")
    return job


def stop(job):
    job.process.terminate()
    return job.finish(None)


def refusal(preheat, *arguments, env=None, **fields):
    outcome = preheat("follow", plan(preheat, **fields), *(arguments or ("--for", "30s")), expect=None, env=env)
    assert outcome.code != 0
    return outcome


def name_in(redis):
    return json.loads(redis.client.get("item:1") or "{}").get("name")


def rename(db, redis, name):
    db("UPDATE items SET name = %s WHERE id = 1", name)
    wait_for(lambda: name_in(redis) == name)


def await_confirmed(db):
    end = db.value("SELECT pg_current_wal_lsn()")
    wait_for(lambda: db.value("SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots", end))


def cut(db):
    assert db("SELECT pg_terminate_backend(pid) FROM pg_stat_replication") == [(True,)]


def test_a_temporary_slot_leaves_nothing_behind_and_its_loss_is_a_gap(preheat, db, redis):
    job = follow(preheat)
    assert db("SELECT plugin, temporary FROM pg_replication_slots") == [("pgoutput", True)]
    job.process.send_signal(signal.SIGSTOP)
    cut(db)
    wait_for(lambda: not db("SELECT 1 FROM pg_replication_slots"))
    db("UPDATE items SET name = 'missed' WHERE id = 1")
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: name_in(redis) == "missed")
    rename(db, redis, "seen")
    job.process.kill()
    wait_for(lambda: not db("SELECT 1 FROM pg_replication_slots"))


def test_a_named_slot_keeps_up_resumes_with_no_gap_and_can_be_dropped(preheat, db, redis, logical):
    job = follow(preheat, slot="shop")
    logical.admin("CREATE TABLE elsewhere AS SELECT generate_series(1, 1000)")
    await_confirmed(db)
    cut(db)
    rename(db, redis, "after the cut")
    await_confirmed(db)
    assert "another process reads this slot" in refusal(preheat, "--drop-slot", slot="shop").stderr
    outcome = stop(job)
    assert (outcome["stream"]["reconnects"], outcome["repairs"]["count"]) == (1, 1)

    wait_for(lambda: db("SELECT slot_name, temporary, active FROM pg_replication_slots") == [("shop", False, False)])
    assert preheat("follow", "plan.yaml", "--drop-slot")["dropped"] is True
    assert db("SELECT 1 FROM pg_replication_slots") == []
    assert preheat("follow", "plan.yaml", "--drop-slot")["dropped"] is False


def test_keys_are_spelled_as_queries_spell_them_whatever_the_role_prefers(preheat, db, redis):
    db("""CREATE TABLE days (at timestamptz PRIMARY KEY); INSERT INTO days VALUES ('2030-01-02 03:04+00'), (now());
          CREATE PUBLICATION "it's, ""odd"" too" FOR TABLE days""")
    name = db.value("SELECT current_database()")
    db(f"ALTER DATABASE {name} SET DateStyle = 'German'; ALTER DATABASE {name} SET TimeZone = 'Asia/Tokyo'")
    follow(preheat, tier(key="day:{at}", query="SELECT * FROM days"), publication='it\'s, "odd" too')
    [key] = redis.client.keys("day:2030-01-02*")
    db("DELETE FROM days WHERE at = '2030-01-02 03:04+00'")
    wait_for(lambda: not redis.client.exists(key))


@pytest.mark.parametrize("making, words", [
    ("pg_create_physical_replication_slot('shop')", "is a physical one"),
    ("pg_create_logical_replication_slot('shop', 'test_decoding')", "uses the plugin test_decoding"),
    ("pg_create_logical_replication_slot('shop', 'pgoutput')", 'belongs to the database "postgres"'),
])
def test_a_slot_of_something_else_is_neither_read_nor_dropped(preheat, db, logical, making, words):
    logical.admin(f"SELECT {making}")
    before = db("SELECT * FROM pg_replication_slots")
    assert words in refusal(preheat, slot="shop").stderr
    assert words in refusal(preheat, "--drop-slot", slot="shop").stderr
    assert db("SELECT * FROM pg_replication_slots") == before


def test_a_server_that_is_not_set_up_is_told_what_it_lacks(preheat, db, redis, logical, own):
    db('CREATE ROLE "Reader" LOGIN; GRANT SELECT ON items TO "Reader"')
    url = db.url.replace("postgres@", "Reader:hunter2@")
    words = refusal(preheat, env={"PREHEAT_POSTGRES_URL": url}).stderr
    assert "REPLICATION" in words and '"Reader"' in words and "hunter2" not in words

    pooled = {"PREHEAT_POSTGRES_URL": own(PgBouncer(logical)).url_of(db)}
    assert "set postgres.primary_url" in refusal(preheat, env=pooled).stderr

    db("SELECT pg_create_physical_replication_slot('other' || g) FROM generate_series(1, 3) g")
    assert "max_replication_slots" in refusal(preheat).stderr
    db("SELECT pg_drop_replication_slot('other1')")

    db("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (east, *)'")
    try:
        db("SELECT pg_reload_conf()")
        wait_for(lambda: db.value("SHOW synchronous_standby_names"))
        assert "synchronous_standby_names" in refusal(preheat).stderr
    finally:
        db("ALTER SYSTEM RESET synchronous_standby_names")
        db("SELECT pg_reload_conf()")
    assert redis.client.keys("item:*") == []

    job = preheat.start("follow", plan(preheat, postgres={"primary_url": db.url}), env=pooled)
    job.await_log("caught up")
    rename(db, redis, "through the pooler")


def test_a_slot_that_lost_its_wal_is_made_again(preheat, db, redis):
    job = follow(preheat, slot="shop")
    job.process.send_signal(signal.SIGSTOP)
    db("ALTER SYSTEM SET max_slot_wal_keep_size = 0")
    db("SELECT pg_reload_conf()")

    def is_lost():
        db("UPDATE items SET name = 'missed' WHERE id = 1; SELECT pg_switch_wal()")
        db("CHECKPOINT")
        return db.value("SELECT wal_status = 'lost' FROM pg_replication_slots")

    cut(db)
    wait_for(is_lost)
    db("ALTER SYSTEM RESET max_slot_wal_keep_size")
    db("SELECT pg_reload_conf()")
    job.process.send_signal(signal.SIGCONT)
    job.await_log("making the slot again")
    wait_for(lambda: name_in(redis) == "missed")
    rename(db, redis, "seen")


def test_a_gap_outlasts_a_kill_between_the_new_slot_and_its_repair(preheat, db, redis, own):
    featured = tier(query="SELECT * FROM items WHERE id = 1")
    stop(follow(preheat, featured, slot="shop"))
    wait_for(lambda: not db("SELECT 1 FROM pg_replication_slots WHERE active"))
    db("SELECT pg_drop_replication_slot('shop'); UPDATE items SET name = 'missed' WHERE id = 2")
    redis("SETEX", "item:2", 3000, '{"id": 2, "name": "item 2"}')
    # An open transaction holds the slot back until the process is stopped.
    writer = own(contextlib.closing(Database(db.url)))
    writer("BEGIN; SELECT txid_current()")
    job = preheat.start("follow", "plan.yaml")
    wait_for(lambda: db("SELECT 1 FROM pg_replication_slots"))
    job.process.send_signal(signal.SIGSTOP)
    writer("COMMIT")
    wait_for(lambda: db("SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn IS NOT NULL AND NOT active"))
    job.process.kill()
    job.process.wait()
    redis("DEL", *redis.client.keys("preheat:lock:*"))
    follow(preheat, featured, slot="shop")
    assert redis.keys() == [b"item:1"]


def test_a_slot_that_another_plan_reads_is_left_to_it(preheat, db, redis):
    job = follow(preheat, slot="shop")
    outcome = refusal(preheat, slot="shop", name="other")
    assert outcome.code == 5 and "another process reads this slot" in outcome.stderr
    rename(db, redis, "undisturbed")
    assert stop(job)["stream"]["reconnects"] == 0


def test_a_silent_link_is_given_up(preheat, db, redis):
    job = follow(preheat, postgres=IMPATIENT)
    walsender = db.value("SELECT pid FROM pg_stat_replication")
    os.kill(walsender, signal.SIGSTOP)
    try:
        rename(db, redis, "unheard")
    finally:
        os.kill(walsender, signal.SIGCONT)
    assert "has been silent for 3s" in job.log


@pytest.mark.parametrize("is_paused", [False, True], ids=["reading", "paused"])
def test_without_redis_nothing_is_confirmed_and_postgres_can_still_shut_down(preheat, db, redis, logical, is_paused):
    job = follow(preheat, slot="shop")
    rename(db, redis, "before")
    await_confirmed(db)
    redis.signal(signal.SIGSTOP)
    db("UPDATE items SET name = 'during' WHERE id = 1")
    committed = db.value("SELECT pg_current_wal_lsn()")
    wait_for(lambda: db.value("SELECT write_lsn >= %s FROM pg_stat_replication", committed))
    if is_paused:
        # The reader pauses at a table's new definition, until the main loop can look at it.
        db("ALTER TABLE items ALTER name SET DEFAULT ''; UPDATE items SET name = 'more' WHERE id = 2")
    replied = db.value("SELECT reply_time FROM pg_stat_replication")
    wait_for(lambda: db.value("SELECT reply_time > %s FROM pg_stat_replication", replied))
    assert db.value("SELECT confirmed_flush_lsn < %s FROM pg_replication_slots", committed)

    db.close()
    logical.signal(signal.SIGINT)
    logical.process.wait(30)
    logical.start()
    assert db.value("SELECT confirmed_flush_lsn < %s FROM pg_replication_slots", committed)
    redis.signal(signal.SIGCONT)
    wait_for(lambda: name_in(redis) == "during")
    rename(db, redis, "after")
    assert stop(job)["repairs"]["count"] == 1


def test_a_failover_is_a_gap(preheat, redis, own):
    primary = own(Postgres("wal_level=logical"))
    old = publish(primary.admin)
    standby = own(Postgres("wal_level=logical", standby_of=primary))
    new = standby.admin
    assert "primary_url" in refusal(preheat, env={"PREHEAT_POSTGRES_URL": new.url}).stderr

    both = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
    job = preheat.start("follow", plan(preheat, slot="shop"), env={"PREHEAT_POSTGRES_URL": both})
    job.await_log("caught up")
    rename(old, redis, "on the old primary")
    job.process.send_signal(signal.SIGSTOP)
    primary.stop()
    new("SELECT pg_promote()")
    new("UPDATE items SET name = 'missed' WHERE id = 1")
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: name_in(redis) == "missed")
    rename(new, redis, "on the new primary")
    assert new("SELECT slot_name FROM pg_replication_slots") == [("shop",)]


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
def test_a_named_slot_goes_on_after_the_promotion_of_a_standby(preheat, logical, redis, own, is_running):
    if logical.admin.value("SHOW server_version_num") < "170000":
        pytest.skip("failover slots came with PostgreSQL 17")
    primary = own(Postgres("wal_level=logical"))
    old = publish(primary.admin)
    old("SELECT pg_create_physical_replication_slot('standby', true)")
    if not is_running:
        old("SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
    standby = own(Postgres("wal_level=logical", "hot_standby_feedback=on", "primary_slot_name=standby",
                           f"primary_conninfo={old.url}", standby_of=primary))
    new = standby.admin
    both = {"PREHEAT_POSTGRES_URL": f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"}
    job = preheat.start("follow", plan(preheat, tier(query="SELECT * FROM items WHERE id = 1"), slot="shop"), env=both)
    job.await_log("caught up")
    assert old("SELECT failover FROM pg_replication_slots WHERE slot_name = 'shop'") == [(True,)]

    def is_synced():
        old("SELECT pg_log_standby_snapshot()")
        with contextlib.suppress(psycopg2.errors.ObjectNotInPrerequisiteState):
            new("SELECT pg_sync_replication_slots()")
        return new("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary")

    wait_for(is_synced)
    rename(old, redis, "on the old primary")
    if not is_running:
        stop(job)
    primary.stop()
    redis("SETEX", "item:2", 3000, '{"id": 2, "name": "of a commit that the standby never got"}')
    new("SELECT pg_promote()")
    new("UPDATE items SET name = 'at once' WHERE id = 1")
    if not is_running:
        preheat.start("follow", "plan.yaml", env=both)
    wait_for(lambda: name_in(redis) == "at once" and redis.keys() == [b"item:1"])
    rename(new, redis, "on the new primary")
    assert new("SELECT slot_name, synced, failover, active FROM pg_replication_slots") == [("shop", True, True, True)]


def test_a_temporary_slot_is_given_up_while_redis_is_away(preheat, db, redis):
    job = follow(preheat, max_wal="4MiB")
    redis.signal(signal.SIGSTOP)
    db("UPDATE items SET name = 'held' WHERE id = 1")
    db("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 5000000))")
    job.await_log("raise follow.max_wal")
    wait_for(lambda: not db("SELECT 1 FROM pg_replication_slots"))
    db("UPDATE items SET name = 'missed' WHERE id = 1")
    redis.signal(signal.SIGCONT)
    job.await_log("caught up", 2)
    wait_for(lambda: name_in(redis) == "missed")
    rename(db, redis, "seen")
    assert stop(job)["stream"]["reconnects"] == job.log.count("giving up the slot") == 1


@pytest.mark.parametrize("encoding, byte, repairs", [("SQL_ASCII", "ff", 1), ("WIN1252", "81", 2)])
def test_a_byte_that_is_not_utf8_matters_only_where_it_is_read(preheat, db, redis, logical, own, encoding, byte, repairs):
    logical.admin(f"CREATE DATABASE {encoding} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    old = publish(own(contextlib.closing(logical.database(encoding.lower()))))
    old("ALTER TABLE items ADD note text")
    preheat.env["PREHEAT_POSTGRES_URL"] = old.url
    named = tier(query="SELECT id, name FROM items")
    job = follow(preheat, named, slot="shop")
    old(f"UPDATE items SET note = E'\\x{byte}' WHERE id = 1")
    rename(old, redis, "né")
    await_confirmed(old)
    job.await_log("compared the whole plan", repairs)
    assert job.log.count("compared the whole plan") == repairs

    old(f"UPDATE items SET name = E'\\x{byte}' WHERE id = 1")
    error = job.finish(2)["error"]
    assert 'tier "items"' in error and f"0x{byte}" in error
    old("UPDATE items SET name = 'mended' WHERE id = 1")
    follow(preheat, named, slot="shop")
    assert name_in(redis) == "mended"


def test_wal_level_is_named_with_its_managed_forms(preheat, postgres):
    postgres.admin("CREATE DATABASE not_logical")
    database = publish(postgres.database("not_logical"))
    database.close()
    words = refusal(preheat, env={"PREHEAT_POSTGRES_URL": database.url}).stderr
    assert all(name in words for name in ("wal_level", "rds.logical_replication", "cloudsql.logical_decoding"))


def test_a_repair_that_meets_the_standby_in_a_failover_waits_for_its_promotion(preheat, redis, own):
    primary = own(Postgres("wal_level=logical"))
    old = publish(primary.admin)
    standby = own(Postgres("wal_level=logical", standby_of=primary))
    both = {"PREHEAT_POSTGRES_URL": f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"}
    job = preheat.start("follow", plan(preheat), env=both)
    job.await_log("caught up")
    own(contextlib.closing(primary.database("postgres")))("BEGIN; LOCK TABLE items")  # holds the repair up
    redis("FLUSHALL")
    wait_for(lambda: old("SELECT FROM pg_locks WHERE NOT granted"))
    primary.stop_signal = signal.SIGINT  # the standby then learns that the lock is free
    primary.stop()
    job.await_log("PostgreSQL is now a standby")
    standby.admin("SELECT pg_promote()")
    rename(standby.admin, redis, "on the new primary")
