"""`refresh`, logical expiry, the application's mutexes, and `purge`."""

import collections
import json
import time
from pathlib import Path

import pytest
from support.harness import LOOKUP, Background, is_sanitized, item_keys, make_items, rows_read, sessions, tier
from support.servers import wait_for

HOT = tier(hot_keys=list(range(1, 51)))


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 50)


def test_refresh_reads_only_the_rows_that_are_due(preheat, db, redis):
    db("CREATE EXTENSION pg_stat_statements")
    plan = preheat.plan(HOT, rollout=[10, 100, {"traffic": 100}], hooks={"traffic": ["false"]}, gate={"max_clients": 0},
                        write={"compare": "off"})  # which would read a sample of the rows
    assert preheat("refresh", plan).counts("written") == (50,)
    assert preheat("refresh", plan).counts("written", "kept") == (0, 50) and rows_read(db) == 50
    redis("DEL", "item:1")
    redis("EXPIRE", "item:2", 890)
    redis("EXPIRE", "item:3", 990)
    assert preheat("refresh", plan).counts("written", "kept") == (2, 48) and rows_read(db) == 52
    assert redis("TTL", "item:2") > 3500 > redis("TTL", "item:3")


def test_an_empty_tier_does_not_let_the_later_ones_go_cold(preheat, redis):
    plan = preheat.plan(tier(name="empty", hot_keys=[99], missing={"value": "-"}), HOT)
    assert [t["failed"] for t in preheat("refresh", plan, expect=3)["tiers"]] == [True, False]
    assert redis.keys() == item_keys(range(1, 51))


def test_keep_leaves_a_due_value_that_is_not_its_rows(preheat, redis):
    redis.client.setex("item:1", 10, "newer")
    assert preheat("refresh", preheat.plan(HOT, write={"existing": "keep", "compare": "off"})).counts("written", "kept") == (49, 1)
    assert redis("GET", "item:1") == b"newer" and redis("TTL", "item:1") <= 10


def test_a_reader_sees_no_miss_over_two_lifetimes(preheat, redis):
    job = preheat.start("refresh", preheat.plan(HOT, ttl={"base": "2s"}, refresh={"ahead": "75%"}), "--every", "50ms", "--metrics", "m")
    wait_for(lambda: len(redis.keys()) == 50)
    misses, lifetime = [], max(redis.each("PTTL", item_keys(range(1, 51))))
    with Background(lambda: misses.append(redis.client.mget(item_keys(range(1, 51))).count(None)), 0.005):
        redis.client.psetex("unrefreshed", 2 * lifetime, "")
        wait_for(lambda: not redis("EXISTS", "unrefreshed") and redis.calls("setex") >= 5 * 50)
    assert "preheat_success" in (preheat.directory / "m").read_text()
    job.process.terminate()
    assert sum(misses) == 0 and job.finish(143)["written_in_all_passes"] >= 4 * 50


def test_memory_stays_flat_over_thousands_of_passes(preheat, redis):
    plan = preheat.plan(HOT, tier(name="rest", key="r:{id}", value="hash"), write={"recheck": True})
    job = preheat.start("refresh", plan, "--every", "1ms")

    def resident_after(passes):
        wait_for(lambda: redis.calls("eval") >= 2 * passes, seconds=100, every=0.1)
        return int(Path(f"/proc/{job.process.pid}/statm").read_text().split()[1]) * 4096

    early = resident_after(100)
    if not is_sanitized():  # which holds freed memory back, but finds leaks at the exit
        assert resident_after(2100) - early < 100_000
    job.process.terminate()
    job.finish(143)


def test_the_lease_is_free_between_passes_and_a_refused_pass_is_not_the_end(preheat, db, redis):
    db("ALTER TABLE items RENAME TO later; CREATE TABLE items (LIKE later)")
    job = preheat.start("refresh", preheat.plan(HOT), "--every", "300ms")
    job.await_log("trying again")
    db("INSERT INTO items SELECT * FROM later")
    wait_for(lambda: len(redis.keys()) == 50)
    preheat("run", "plan.yaml")
    assert job.process.poll() is None


@pytest.mark.parametrize("unit, scale, grace, outlives", [("ms", 1000, "10m", 600), ("s", 1, "forever", None)])
def test_logical_expiry(preheat, redis, unit, scale, grace, outlives):
    plan = preheat.plan({**HOT, "logical_expiry": {"data": "d", "field": "at", "unit": unit, "grace": grace}})
    preheat("run", plan)
    envelope = json.loads(redis("GET", "item:1"))
    left = envelope["at"] / scale - time.time()
    assert envelope["d"] == {"id": 1, "name": "item 1"} and 3500 < left <= 3960
    assert redis("TTL", "item:1") == (pytest.approx(left + outlives, abs=30) if outlives else -1)
    preheat("verify", plan)
    assert preheat("refresh", plan).counts("written") == (0,)
    redis("SET", "item:1", json.dumps({**envelope, "at": int(time.time() - 1) * scale}, separators=(",", ":")), "KEEPTTL")
    assert "past its logical expiry" in preheat("verify", plan, expect=3)["findings"][0]
    assert preheat("refresh", plan).counts("written") == (1,)
    preheat("verify", plan)


def test_mutexes_are_held_from_the_read_to_the_write_and_never_stolen(preheat, db, redis):
    held = {**HOT, "query": LOOKUP + " AND (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL"}
    redis.client.setex("lock:1", 100, "theirs")
    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(held, write={"rebuild_lock": {"key": "lock:{id}", "ttl": "1m"}}))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    assert len(redis.keys()) == 50 and 0 < redis("TTL", "lock:2") <= 60
    redis.client.setex("lock:2", 100, "taken over")
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("written", "kept") == (49, 1)
    assert redis.keys() == item_keys(range(2, 51)) + [b"lock:1", b"lock:2"]


def test_under_a_rate_limit_a_page_of_copies_fits_its_mutexes(preheat, db, redis):
    held = {**HOT, "copies": 10, "query": LOOKUP + " AND (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL"}
    db("SELECT pg_advisory_lock(1)")
    preheat.start("run", preheat.plan(held, write={"rebuild_lock": {"key": "lock:{id}", "ttl": "1m"}},
                                      redis={"max_keys_per_second": 50}))
    wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    assert redis.keys() == [b"lock:%d" % i for i in range(1, 6)]  # one second's worth


def test_its_own_mutexes_that_a_snapshot_brings_back_do_not_hold_it_off(preheat, db, redis):
    # Each step's read waits for an advisory lock of its own.
    held = {**HOT, "query": LOOKUP + " AND (SELECT pg_advisory_xact_lock_shared(CASE WHEN 50 = ANY($1) THEN 2 ELSE 1 END)) IS NOT NULL"}
    db("SELECT pg_advisory_lock(1), pg_advisory_lock(2)")
    job = preheat.start("run", preheat.plan(held, write={"rebuild_lock": {"key": "lock:{id}", "ttl": "1m"}, "recheck": False},
                                            rollout=[10, 100]))
    wait_for(lambda: redis("EXISTS", "lock:5") and sessions(db, "wait_event = 'advisory'"))
    redis("SAVE")
    db("SELECT pg_advisory_unlock(1)")
    wait_for(lambda: redis("EXISTS", "lock:50") and sessions(db, "wait_event = 'advisory'"))
    redis.stop()
    redis.start()
    db("SELECT pg_advisory_unlock(2)")
    assert job.finish().counts("written", "kept") == (50, 0)
    assert redis.keys() == item_keys(range(1, 51))


def test_mutexes_are_released_after_a_signal(preheat, db, redis):
    slow = {**HOT, "query": "SELECT items.* FROM items, pg_sleep(600) WHERE id = ANY($1)"}
    job = preheat.start("run", preheat.plan(slow, write={"rebuild_lock": {"key": "lock:{id}", "ttl": "10m"}}))
    wait_for(lambda: sessions(db, "wait_event = 'PgSleep'"))
    job.process.terminate()
    job.finish(143)
    assert redis.client.dbsize() == 0


def test_purge_counts_and_then_unlinks_only_the_plans_keys(preheat, db, redis):
    plan = preheat.plan(tier(name="hot", hot_keys=["01", 2, 99], copies=2), tier())
    preheat("run", plan)
    redis("SET", "item:other", 1)
    db("DELETE FROM items WHERE id = 2")
    assert preheat("purge", plan).counts("keys", "present") == (52, 52) and len(redis.keys()) == 53
    assert preheat("purge", plan, "--yes").counts("removed") == (52,)
    assert redis.keys() == [b"item:other"] and redis.calls("unlink") == 55


def test_purge_finds_a_key_whichever_tier_wrote_it(preheat, redis):
    few = tier(name="few", hot_keys=[1, 2], query=LOOKUP + " AND id = 1", copies=2)
    plan = preheat.plan(few, tier(name="many", hot_keys=[1, 2], copies=3))
    preheat("run", plan)
    assert redis.keys() == [b"item:1:1", b"item:1:2", b"item:2:1", b"item:2:2", b"item:2:3"]
    assert preheat("purge", plan).counts("present") == (5,)
    preheat("purge", plan, "--yes")
    assert redis.keys() == []


def test_purge_over_lets_keys_expire_evenly_and_lengthens_nothing(preheat, db, redis):
    db("INSERT INTO items SELECT generate_series(51, 1000)")
    preheat("run", preheat.plan())
    redis("EXPIRE", "item:1", 30)
    preheat("purge", "plan.yaml", "--yes", "--over", "1000s")
    ttls = redis.each("TTL", redis.keys())
    assert redis("TTL", "item:1") <= 30 and len(ttls) > 980 and 0 <= min(ttls) and max(ttls) <= 1000
    assert max(collections.Counter(ttl // 100 for ttl in ttls).values()) <= 104


def test_purge_again_catches_a_refill(preheat, redis):
    preheat("run", preheat.plan())
    job = preheat.start("purge", "plan.yaml", "--yes", "--again", "1500ms")
    wait_for(lambda: redis.keys() == [])
    redis("SETEX", "item:1", 3600, "stale")
    assert job.finish().counts("removed", "removed_again") == (50, 1) and redis.keys() == []


def test_purge_works_on_a_full_redis(preheat, redis):
    preheat("run", preheat.plan())
    redis.client.config_set("maxmemory", 1)
    assert preheat("purge", "plan.yaml", "--yes").counts("removed") == (50,)
