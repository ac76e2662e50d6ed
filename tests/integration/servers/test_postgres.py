"""PgBouncer, hot standbys, narrow roles and other encodings."""

import json

import pytest
from support.harness import LOOKUP, item_keys, make_items, sessions, tier
from support.interceptor import Interceptor
from support.servers import Database, Postgres, wait_for
from support.topologies import PgBouncer
from support.tour import ROWS, tour

LISTED = {"hot_keys": list(range(1, 51))}


def test_every_command_through_pgbouncer(preheat, db, redis, postgres, own):
    # With round robin, no two transactions in a row get the same backend.
    bouncer = own(PgBouncer(postgres, "server_round_robin = 1", "min_pool_size = 3"))
    preheat.env["PREHEAT_POSTGRES_URL"] = bouncer.url_of(db)
    assert "retrying" not in tour(preheat, db, redis).stderr


def test_settings_apply_through_pgbouncer_and_do_not_leak(preheat, db, redis, postgres, own):
    url = own(PgBouncer(postgres, "default_pool_size = 1")).url_of(db)
    settings = "SELECT 1 AS id, current_setting('TimeZone') AS zone, current_setting('statement_timeout') AS timeout, " \
               "current_setting('transaction_read_only') AS read_only, coalesce(current_setting('preheat.sale', true), '') AS sale"
    neighbour = Database(url)
    before = neighbour(settings)
    preheat("run", preheat.plan(tier(query=settings), params={"sale": "spring"}, postgres={"timezone": "Asia/Tokyo"}), "--postgres", url)
    assert list(json.loads(redis("GET", "item:1")).values()) == [1, "Asia/Tokyo", "5min", "on", "spring"]
    assert neighbour(settings) == before
    neighbour.close()


@pytest.mark.parametrize("limit", ["default_pool_size = 1", "max_client_conn = 1"])
def test_a_pool_that_is_smaller_than_postgres_connections(preheat, db, redis, postgres, own, limit):
    make_items(db, 4000, 1000)
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 4001))), postgres={"connections": 4}, write={"recheck": True},
                        retry={"timeout": "5s"})
    report = preheat("run", plan, "--postgres", own(PgBouncer(postgres, limit)).url_of(db))
    assert report.counts("written") == (4000,) and "retrying" not in report.stderr


def test_pgbouncer_restarts_in_mid_run(preheat, db, redis, postgres, own):
    bouncer = own(PgBouncer(postgres))
    make_items(db, 1000)
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 1001))), postgres={"max_rows_per_second": 1000}, write={"batch": 20})
    job = preheat.start("run", plan, "--postgres", bouncer.url_of(db))
    wait_for(lambda: redis.calls("setex") > 10)
    bouncer.stop()
    job.await_log("retrying")
    bouncer.start()
    assert job.finish().counts("written") == (1000,)
    assert "does not exist" in preheat("run", plan, "--postgres", bouncer.url_of(db) + "x", expect=1)["error"]


class Replicated:
    def __init__(self, primary, standby):
        self.primary, self.standby = primary.admin, standby.admin

    def on_standby(self, sql):
        """Tries again, since replay may cancel any statement there."""
        wait_for(lambda: self.standby(sql))

    def catch_up(self):
        self.on_standby("SELECT pg_wal_replay_resume()")
        position = self.primary.value("SELECT pg_current_wal_flush_lsn()")
        wait_for(lambda: self.standby.value("SELECT pg_last_wal_replay_lsn() >= %s", position))

    def lag_behind(self, sql):
        self.on_standby("SELECT pg_wal_replay_pause()")
        wait_for(lambda: self.standby.value("SELECT pg_get_wal_replay_pause_state() = 'paused'"))
        self.primary(sql)


@pytest.fixture(scope="module")
def replicated_servers():
    with Postgres() as primary, Postgres("max_standby_streaming_delay=0", standby_of=primary) as standby:
        yield Replicated(primary, standby)


@pytest.fixture
def pair(replicated_servers, preheat):
    replicated_servers.primary("DROP TABLE IF EXISTS items")
    make_items(replicated_servers.primary, ROWS)
    replicated_servers.catch_up()
    preheat.env["PREHEAT_POSTGRES_URL"] = replicated_servers.standby.url
    return replicated_servers


def test_every_command_from_a_standby(preheat, redis, pair):
    assert tour(preheat, pair.primary, redis, postgres={"primary_url": pair.primary.url})["warnings"] == []


@pytest.mark.parametrize("fields", [{}, LISTED])
def test_a_recovery_conflict_is_retried(preheat, redis, pair, fields):
    pair.on_standby("SELECT pg_advisory_lock(1)")
    query = "SELECT * FROM items WHERE (SELECT pg_advisory_xact_lock_shared(1)) IS NOT NULL AND id " + ("= ANY($1)" if fields else "<= 50")
    job = preheat.start("run", preheat.plan(tier(**fields, query=query), postgres={"primary_url": pair.primary.url}))
    wait_for(lambda: sessions(pair.standby, "wait_event = 'advisory'"))
    pair.primary("BEGIN; LOCK items; UPDATE items SET name = 'new'; COMMIT")
    job.await_log("conflict with recovery")
    pair.on_standby("SELECT pg_advisory_unlock_all()")
    assert job.finish().counts("written", "duplicate") == (50, 0)
    assert json.loads(redis("GET", "item:1"))["name"] == "new"


@pytest.mark.parametrize("fields", [{"query": "SELECT * FROM items WHERE id <= 50"}, LISTED])
def test_recheck_waits_for_the_primarys_position(preheat, redis, pair, fields, own):
    def change(_):
        if not pair.primary("SELECT FROM items WHERE name = 'new'"):
            pair.lag_behind("UPDATE items SET name = 'new' WHERE id <= 5")

    link = own(Interceptor(redis, b"SETEX", change))
    job = preheat.start("run", preheat.plan(tier(**fields), postgres={"primary_url": pair.primary.url}), "--redis", link.url)
    # The standby is also asked for its position before the first write.
    wait_for(lambda: len(redis.keys()) == 50 and sessions(pair.standby, "query LIKE '%replay_lsn%'"), every=0)
    pair.catch_up()
    assert job.finish().counts("written", "invalidated") == (50, 5) and redis.keys() == item_keys(range(6, 51))


def test_a_standby_that_is_behind_never_replaces_a_fresh_value(preheat, redis, pair):
    pair.lag_behind("UPDATE items SET name = 'new' WHERE id = 1")
    redis("SETEX", "item:1", 600, '{"id":1,"name":"new"}')
    for command in ("preview", "run"):
        assert "postgres.primary_url" in preheat(command, preheat.plan(), expect=3)["hint"]
    job = preheat.start("run", preheat.plan(postgres={"primary_url": pair.primary.url}))
    wait_for(lambda: sessions(pair.standby, "query LIKE '%replay_lsn%'"), every=0)
    pair.catch_up()
    assert job.finish().counts("written", "invalidated") == (ROWS, 0) and b"new" in redis("GET", "item:1")


def test_a_standby_that_never_catches_up_exits_4(preheat, pair):
    pair.lag_behind("UPDATE items SET name = 'new'")
    plan = preheat.plan(write={"recheck": True}, postgres={"primary_url": pair.primary.url}, retry={"timeout": "100ms"})
    report = preheat("run", plan, expect=4)
    assert "has not replayed" in report["error"] and report.counts("written") == (0,)
    plan = preheat.plan(write={"recheck": True}, postgres={"primary_url": pair.standby.url})
    assert "names a standby" in preheat("run", plan, expect=2)["error"]


def test_the_primary_of_another_server_is_refused(preheat, db, redis, pair):
    report = preheat("run", preheat.plan(write={"recheck": True}, postgres={"primary_url": db.url}, retry={"timeout": "1s"}), expect=2)
    assert "not the primary of" in report["error"] and redis.keys() == []


def test_recheck_delay_stands_in_for_primary_url(preheat, redis, pair):
    pair.lag_behind("UPDATE items SET name = 'new' WHERE id <= 5")
    job = preheat.start("run", preheat.plan(tier(**LISTED), write={"recheck": True, "recheck_delay": "3s"}))
    wait_for(lambda: redis.calls("setex") == 50)
    pair.catch_up()
    report = job.finish()
    assert report.counts("invalidated") == (5,)


def test_a_role_that_may_only_select(preheat, db, redis):
    name = db.value("SELECT current_database()")
    make_items(db, ROWS)
    db(f"CREATE ROLE reader_{name} LOGIN; REVOKE ALL ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO reader_{name}")
    preheat.env["PREHEAT_POSTGRES_URL"] = db.url.replace("postgres@", f"reader_{name}@")
    assert "permission denied for table items" in preheat("run", preheat.plan(), expect=1).stderr
    db(f"GRANT SELECT ON items TO reader_{name}")
    tour(preheat, db, redis)
    assert "pg_read_all_stats" in preheat("run", preheat.plan(gate={"max_db_active": 50, "window": "100ms"}), expect=1)["hint"]


def test_a_latin1_database_gives_utf8(preheat, redis, postgres):
    postgres.admin("CREATE DATABASE western ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    western = postgres.database("western")
    western("CREATE TABLE items AS SELECT 'café' AS id, 'Straße' AS name, ARRAY['ñ'] AS \"größe\"")
    western.close()
    preheat.env["PREHEAT_POSTGRES_URL"] = western.url
    plan = preheat.plan(tier(key="query:{id}", query="SELECT * FROM items WHERE name = 'Straße'"),
                        tier(name="listed", hot_keys=preheat.ids(["café", "thé"])))
    assert preheat("run", plan).counts("written", "missing") == (2, 1)
    for key in ("query:café", "item:café"):
        assert json.loads(redis("GET", key).decode()) == {"id": "café", "name": "Straße", "größe": ["ñ"]}
    preheat("verify", plan)
    assert "ids.txt:2" in preheat("run", preheat.plan(tier(hot_keys=preheat.ids(["café", "咖啡"]), query=LOOKUP)), expect=2).stderr
