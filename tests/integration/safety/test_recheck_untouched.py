"""recheck reads again only the rows that were written to, wherever that is sure to be enough."""

import contextlib
import json
import threading
import time

import pytest
from support.harness import make_items, rows_read, tier
from support.interceptor import Interceptor
from support.servers import Database, Postgres, wait_for

ROWS = 40
both_kinds = pytest.mark.parametrize("listed", [False, True], ids=["query", "list"])


def race(preheat, redis, change, listed=False, query="SELECT * FROM items", **fields):
    """Calls `change` when the rows have been read, and none of them has reached Redis."""
    pending = [change]

    def interfere(_):
        while pending:
            pending.pop()()

    if listed:
        query += (" AND" if "WHERE" in query else " WHERE") + " id = ANY($1)"
    items = tier(query=query, **({"hot_keys": list(range(1, ROWS + 1))} if listed else {}))
    redis("FLUSHALL")
    with Interceptor(redis, b"SETEX", interfere) as link:
        plan = preheat.plan(items, write={"recheck": True, "compare": "off"}, rollout=["100%"], **fields)
        report = preheat("run", plan, "--redis", link.url)
    assert not pending
    return report


def assert_fresh(db, redis, count, query="SELECT * FROM items"):
    rows = [row for (row,) in db(f"SELECT row_to_json(q) FROM ({query}) q")]
    cached = [json.loads(value) for value in redis.each("GET", redis.keys())]
    assert [value for value in cached if value not in rows] == [] and len(cached) == count


@both_kinds
def test_only_touched_rows_are_read_again(preheat, db, redis, own, listed):
    make_items(db, ROWS)
    db("CREATE EXTENSION pg_stat_statements")
    db("VACUUM FREEZE items")
    late, undone = (own(contextlib.closing(Database(db.url))) for _ in range(2))
    late("BEGIN; UPDATE items SET name = 'late' WHERE id = 1; SAVEPOINT a; UPDATE items SET name = 'inner' WHERE id = 2;"
         "RELEASE a; SAVEPOINT b; DELETE FROM items WHERE id = 20; ROLLBACK TO b")
    undone("BEGIN; UPDATE items SET name = 'never' WHERE id = 21")
    db("SELECT pg_current_xact_id()")  # a later transaction ends first

    def change():
        late("COMMIT")
        undone("ROLLBACK")
        db("UPDATE items SET name = 'updated' WHERE id = 3; DELETE FROM items WHERE id IN (4, 5, 6);"
           "INSERT INTO items VALUES (5, 'again'), (100, 'more'); UPDATE items SET id = 6 WHERE id = 7;"
           "UPDATE items SET name = 'hidden' WHERE id = 8; UPDATE items SET name = name WHERE id = 22")
        db("VACUUM FREEZE items")

    query = "SELECT * FROM items i WHERE i.name <> 'hidden'"
    assert race(preheat, redis, change, listed, query).counts("written", "invalidated") == (ROWS, 8)
    assert rows_read(db) <= ROWS + 9
    assert_fresh(db, redis, ROWS - 8, query)


def test_no_probe_scans_a_table_that_has_lost_its_index(preheat, db, redis):
    make_items(db, 50_000)
    db("CREATE EXTENSION pg_stat_statements")
    race(preheat, redis, lambda: db("ALTER TABLE items DROP CONSTRAINT items_pkey"), listed=True)
    pages = db.value("SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements WHERE query ~ 'string_agg.* FROM ONLY' "
                     "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")
    assert pages < db.value("SELECT pg_relation_size('items') / 8192") / 2
    assert_fresh(db, redis, ROWS)


@both_kinds
def test_changes_that_write_to_no_row(preheat, db, redis, listed):
    for change, left in [
        ("TRUNCATE items", 0),
        ("TRUNCATE items; INSERT INTO items VALUES (1, 'item 1'), (2, 'other')", 1),
        ("ALTER TYPE mood RENAME VALUE 'calm' TO 'quiet'", 0),
        ("ALTER TABLE items DROP mood, ADD mood mood DEFAULT 'glad'", 0),
        ("ALTER TABLE items ALTER name TYPE text USING replace(name, '40', 'last')", ROWS - 1),
        ("ALTER TABLE items RENAME TO former; ALTER TABLE spare RENAME TO items", 0),
    ]:
        db("DROP TABLE IF EXISTS items, spare, former; DROP TYPE IF EXISTS mood; CREATE TYPE mood AS ENUM ('calm', 'glad')")
        make_items(db, ROWS)
        db("ALTER TABLE items ADD mood mood DEFAULT 'calm'; CREATE TABLE spare AS SELECT id, 'spare' AS name, mood FROM items")
        race(preheat, redis, lambda: db(change), listed)
        assert_fresh(db, redis, left)


def test_queries_that_depend_on_more_than_the_row(preheat, db, redis):
    make_items(db, ROWS)
    db("CREATE TABLE banned (id bigint); CREATE VIEW allowed AS SELECT * FROM items WHERE id NOT IN (TABLE banned);"
       "CREATE FUNCTION ok(items) RETURNS bool STABLE RETURN $1.id NOT IN (TABLE banned);"
       "CREATE FUNCTION differs(bigint, text) RETURNS bool STABLE RETURN $1 NOT IN (TABLE banned)")
    for query in ["SELECT * FROM allowed", "SELECT * FROM items WHERE id NOT IN (TABLE banned)",
                  "SELECT * FROM items WHERE ok(items)", "SELECT * FROM items i WHERE i.ok",
                  "SELECT id, i.ok FROM items i",
                  "SELECT items.* FROM items LEFT JOIN banned b USING (id) WHERE b.id IS NULL",
                  "SELECT * FROM items WHERE id <> name"]:
        db("TRUNCATE banned")
        if query.endswith("<> name"):
            db("CREATE OPERATOR <> (LEFTARG = bigint, RIGHTARG = text, FUNCTION = differs)")
        race(preheat, redis, lambda: db("INSERT INTO banned VALUES (3)"), query=query)
        assert_fresh(db, redis, ROWS - 1, query)


def test_a_row_that_another_pushes_out(preheat, db, redis):
    make_items(db, ROWS)
    query = "SELECT * FROM items ORDER BY id LIMIT 10"
    race(preheat, redis, lambda: db("INSERT INTO items VALUES (0, 'first')"), query=query)
    assert_fresh(db, redis, 9, query)
    db("ALTER TABLE items DROP CONSTRAINT items_pkey")
    race(preheat, redis, lambda: db("INSERT INTO items VALUES (7, 'version 2')"), query="SELECT * FROM items ORDER BY name DESC")
    assert redis("GET", "item:7") is None and len(redis.keys()) == ROWS


def test_a_row_that_a_policy_hides(preheat, db, redis):
    make_items(db, ROWS)
    db("CREATE TABLE banned (id bigint); ALTER TABLE items ENABLE ROW LEVEL SECURITY;"
       "CREATE POLICY allowed ON items USING (id NOT IN (TABLE banned))")
    preheat.env["PGOPTIONS"] = "-c role=pg_monitor"
    db("GRANT SELECT ON items, banned TO pg_monitor")
    race(preheat, redis, lambda: db("INSERT INTO banned VALUES (3)"), postgres={"row_security": "on"})
    assert redis("GET", "item:3") is None and len(redis.keys()) == ROWS - 1


def test_a_key_with_a_line_break_vouches_for_no_other(preheat, db, redis):
    db(r"CREATE TABLE items (id varchar(9) PRIMARY KEY, name text); CREATE EXTENSION pg_stat_statements;"
       r"""INSERT INTO items VALUES ('a'), (E'a\nb'), (''), ('"{,\'), ('NULL'), ('c')""")
    race(preheat, redis, lambda: db("UPDATE items SET name = 'changed' WHERE id IN ('a', '')"))
    assert rows_read(db) < 12
    assert_fresh(db, redis, 4)


def test_integer_keys_that_lie_close_together_or_far_apart(preheat, db, redis):
    db("CREATE TABLE items (id bigint PRIMARY KEY, name text); CREATE EXTENSION pg_stat_statements")
    for ids in [range(-5, 5), [-2 ** 63, 0, 2 ** 63 - 1], range(2 ** 63 - 4, 2 ** 63), range(0, 9000, 1000)]:
        db("TRUNCATE items; INSERT INTO items SELECT unnest(%s::bigint[])", [str(i) for i in ids])
        before = rows_read(db)
        race(preheat, redis, lambda: db("DELETE FROM items WHERE id = %s", str(ids[1])))
        assert rows_read(db) - before == len(ids)
        assert_fresh(db, redis, len(ids) - 1)


@pytest.mark.parametrize("is_held_back", [False, True], ids=["few doubts", "all rows look young"])
def test_a_tier_that_takes_many_probes(preheat, db, redis, own, is_held_back):
    if is_held_back:
        own(contextlib.closing(Database(db.url)))("BEGIN; SELECT pg_current_xact_id()")
    rows = 70000 if is_held_back else 20000
    make_items(db, rows)
    report = race(preheat, redis, lambda: db("UPDATE items SET name = 'changed' WHERE id % 1000 = 0"))
    assert report.counts("written", "invalidated") == (rows, rows // 1000)
    assert redis.client.exists(*(f"item:{i}" for i in range(1000, rows + 1, 1000))) == 0


def run_long_list(preheat, server, rows, interfere, batch, **fields):
    """Calls `interfere` while a value that has 'tardy' in it, and all later ones, are on their way to Redis."""
    items = tier(query="SELECT * FROM items WHERE id = ANY($1)", hot_keys=preheat.ids(range(1, rows + 1)))
    with Interceptor(server, b"tardy", interfere) as link:
        plan = preheat.plan(items, write={"recheck": True, "compare": "off", "batch": batch}, rollout=["100%"], **fields)
        return preheat("run", plan, "--redis", link.url)


def probes_made(db):
    return db.value("SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query ~ '^SELECT pg_catalog.string_agg' "
                    "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")


@pytest.mark.parametrize("change", ["UPDATE items SET name = 'new' WHERE id = 6000",
                                    "ALTER TABLE items ALTER name TYPE text USING replace(name, 'tardy', 'new')"])
def test_a_list_is_probed_beside_its_writes_but_never_ahead_of_them(preheat, db, redis, change):
    make_items(db, 14000)
    db("CREATE EXTENSION pg_stat_statements; UPDATE items SET name = 'tardy' WHERE id = 6000")

    def interfere(_):
        # On a slow machine a recheck comes due first, and the job waits for this very write.
        until = time.monotonic() + 3
        wait_for(lambda: (rows_read(db) >= 12000 and probes_made(db)) or time.monotonic() > until)
        db(change)

    report = run_long_list(preheat, redis, 14000, interfere, 14000, redis={"max_keys_per_second": 40000})
    assert report.counts("written", "invalidated") == (14000, 1) and redis("GET", "item:6000") is None


def test_a_first_attempt_that_lands_after_its_repeat_is_rechecked(preheat, db, redis):
    make_items(db, 20000)
    db("UPDATE items SET name = CASE id WHEN 100 THEN 'tardy first' ELSE 'tardy last' END WHERE id IN (100, 20000)")
    is_held, has_changed = threading.Event(), threading.Event()

    def interfere(request):
        if b"tardy first" in request and not is_held.is_set():
            is_held.set()
            has_changed.wait(30)
        elif b"tardy last" in request:
            if not has_changed.is_set():
                db("UPDATE items SET name = 'new' WHERE id = 100")
                redis("DEL", "item:100")
                has_changed.set()
            wait_for(lambda: redis("EXISTS", "item:100"))

    report = run_long_list(preheat, redis, 20000, interfere, 20000, redis={"max_keys_per_second": 20000, "timeout": "500ms"})
    assert report.counts("invalidated") == (1,) and redis("GET", "item:100") is None


@pytest.mark.parametrize("refused", range(4500, 10001, 500))
def test_a_refusal_by_redis_is_not_taken_for_a_failed_probe(preheat, db, redis, own, refused):
    """About one refusal in eight arrives while a probe waits for its turn. If it is lost, the run waits for redis.timeout."""
    make_items(db, 20000)
    db("UPDATE items SET name = 'tardy' WHERE id = %s", refused)
    link = own(Interceptor(redis, b"tardy", lambda _: not redis("ACL", "SETUSER", "default", "-setex")))
    plan = preheat.plan(tier(hot_keys=preheat.ids(range(1, 20001))), rollout=["100%"], redis={"timeout": "10m"},
                        write={"recheck": True, "compare": "off", "batch": 20000}, postgres={"max_rows_per_second": 20000})
    assert "NOPERM" in preheat("run", plan, "--redis", link.url, "--deadline", "30s", expect=1).stderr


def test_a_stale_value_does_not_wait_for_the_end_of_a_large_page(preheat, db, redis):
    early, late = 100_100, 228_100  # in the second page, on both sides of its 128,000th entry
    make_items(db, late)
    db("UPDATE items SET name = 'tardy ' || id WHERE id IN (%s, %s)", early, late)
    cached_by_then = []

    def interfere(data):
        if b"tardy %d" % early in data:
            db("UPDATE items SET name = 'new' WHERE id = %s", early)
        else:
            cached_by_then.append(redis("GET", f"item:{early}"))

    assert run_long_list(preheat, redis, late, interfere, 100_000).counts("written", "invalidated") == (late, 1)
    assert cached_by_then == [None]


def test_a_change_that_a_standby_has_yet_to_replay(preheat, redis, own):
    primary = own(Postgres())
    make_items(primary.admin, ROWS)
    preheat.env["PREHEAT_POSTGRES_URL"] = own(Postgres("recovery_min_apply_delay=300ms", standby_of=primary)).admin.url
    race(preheat, redis, lambda: primary.admin("UPDATE items SET name = 'late' WHERE id = 1"),
         postgres={"primary_url": primary.admin.url})
    assert_fresh(primary.admin, redis, ROWS - 1)
