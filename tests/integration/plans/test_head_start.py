"""A large plain scan is written while it is read, even with steps or a maxmemory, and no promise is lost."""

import signal

import pytest
from support.harness import item_keys, make_items, sessions, tier
from support.relay import RedisRelay
from support.servers import wait_for

ROWS = 60000
STEPS = ["10%", "50%", "100%"]
HELD = [{"keys": "10%", "pause": "1h"}, "100%"]
HOTTEST_LAST = tier(query="SELECT * FROM items ORDER BY id DESC")


def statements(db, pattern):
    return db.value("SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query ~ %s "
                    "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())", pattern)


def counts_taken(db):
    return statements(db, r"^SELECT pg_catalog.count\(.*items")


@pytest.fixture(autouse=True)
def items(db):
    db("CREATE EXTENSION pg_stat_statements")
    make_items(db, ROWS, 100)


def test_the_first_step_is_the_hottest_tenth_and_no_transaction_outlasts_it(preheat, db, redis):
    redis.client.config_set("maxmemory", "100mb")
    job = preheat.start("run", preheat.plan(HOTTEST_LAST, rollout=HELD))
    job.await_log("pausing")
    assert redis.keys() == item_keys(range(ROWS - ROWS // 10 + 1, ROWS + 1))
    wait_for(lambda: not sessions(db, "xact_start IS NOT NULL"))
    job.process.terminate()
    assert job.finish(None).counts("planned", "written") == (ROWS, ROWS // 10)


def test_steps_span_the_tiers_and_the_rows_are_read_once(preheat, db, redis):
    redis.client.config_set("maxmemory", "100mb")
    before = redis.client.info("memory")["used_memory"]
    first = tier(name="first", key="first:{id}", hot_keys=preheat.ids(range(1, 1001)))
    last = tier(name="last", key="last:{id}", query="SELECT id FROM items WHERE id <= 1000")
    report = preheat("run", preheat.plan(first, tier(), last, rollout=STEPS))
    assert [step["written"] for step in report["steps"]] == [6200, 24800, 31000]
    assert len(redis.keys()) == ROWS + 2000
    assert statements(db, r"^COPY .SELECT \* FROM items") == 1
    used = redis.client.info("memory")["used_memory"] - before
    assert report["memory"]["estimated_bytes"] == pytest.approx(used, rel=0.25)


@pytest.mark.parametrize("tail", ["repeat('x', 3000)", "repeat(chr(1), 500)"])
def test_a_plan_whose_last_rows_cannot_fit_is_refused_before_the_first_write(preheat, db, redis, tail):
    db(f"UPDATE items SET name = {tail} WHERE id > 50000")
    redis.client.config_set("maxmemory", "40mb")
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert "cannot fit" in preheat("run", preheat.plan(rollout=STEPS), expect=3)["error"]
    assert redis.keys() == []


def test_a_plan_that_fits_although_its_bound_does_not_is_written(preheat, redis):
    redis.client.config_set("maxmemory", "25mb")
    assert preheat("run", preheat.plan(rollout=STEPS)).counts("written") == (ROWS,) == (len(redis.keys()),)


@pytest.mark.parametrize("counted, read", [(55000, ROWS), (ROWS, 20000)])
def test_steps_follow_the_count_and_end_with_every_row_that_came(preheat, db, redis, counted, read):
    """The view holds the read back until the count is done, and gives it other rows, as a writer would."""
    db(f"""CREATE FUNCTION last_id() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
           IF current_query() !~ '^COPY' THEN RETURN {counted}; END IF;
           PERFORM pg_advisory_xact_lock_shared(1); RETURN {read}; END$$""")
    db("CREATE VIEW items_now AS SELECT * FROM items WHERE id <= last_id()")
    db("SELECT pg_advisory_lock(1)")
    redis.client.config_set("maxmemory", "100mb")
    job = preheat.start("run", preheat.plan(tier(query="SELECT * FROM items_now"), rollout=STEPS,
                                            write={"compare": "off", "recheck": False}))
    wait_for(lambda: counts_taken(db) == 1 and len(sessions(db, "xact_start IS NOT NULL")) == 1)
    db("SELECT pg_advisory_unlock(1)")
    report = job.finish()
    assert report["steps"][0]["written"] == counted // 10
    assert report.counts("planned", "written") == (read, read)
    assert redis.keys() == item_keys(range(1, read + 1))


def test_a_read_that_breaks_off_in_the_second_step_keeps_the_steps_exact(preheat, db, redis, own):
    def end_sessions(data, server):
        for pid in sessions(db):
            db("SELECT pg_terminate_backend(%s)", pid)
        server.sendall(data)
        return True

    db("CREATE VIEW wide AS SELECT id, name, name AS again FROM items")
    relay = own(RedisRelay(redis, b"item:700", end_sessions))
    report = preheat("run", preheat.plan(tier(query="SELECT * FROM wide"), rollout=["1%", "50%", "100%"]),
                     "--redis", relay.url)
    assert relay.has_fired and [step["written"] for step in report["steps"]] == [600, 29400, 30000]
    assert report.counts("planned", "duplicate") == (ROWS, 0) and len(redis.keys()) == ROWS


def test_a_restart_between_steps_reads_the_rows_anew(preheat, db, redis):
    job = preheat.start("run", preheat.plan(rollout=[{"keys": "10%", "pause": "1s"}, "100%"]))
    job.await_log("pausing")
    job.process.send_signal(signal.SIGSTOP)
    db("UPDATE items SET name = 'changed' WHERE id = %s", ROWS)
    redis.stop()
    redis.start()
    job.process.send_signal(signal.SIGCONT)
    assert job.finish().counts("planned", "written") == (ROWS, ROWS) and len(redis.keys()) == ROWS
    assert b"changed" in redis.client.get(f"item:{ROWS}")


def test_a_query_that_calls_a_function_is_not_counted(preheat, db):
    preheat("run", preheat.plan(tier(query="SELECT id, md5(name) FROM items"), rollout=STEPS))
    assert counts_taken(db) == 0
