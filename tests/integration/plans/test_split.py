"""split_by: a query tier that is read in ranges of one column."""

import itertools
import json

import pytest
import yaml
from support.harness import Background, item_keys, make_items, sessions, tier
from support.servers import Postgres, wait_for

SPLIT = tier(split_by="id")
STEPS = ["10%", "50%", "100%"]
# Each has gaps, one value that a fifth of the rows share, and NULLs.
COLUMNS = {
    "whole": "CASE WHEN id % 2 = 0 THEN -id * id * id ELSE 9223372036854775807 - id + 1 END",
    "token": "md5(id::text)::uuid",
    "word": r"""(ARRAY['', 'é''', 'Z\', '{"a",'])[id % 4 + 1] || repeat(id::text, id::int % 3)""",
    "moment": "CASE WHEN id = 1 THEN 'infinity' ELSE '2026-03-29Z'::timestamptz + id * id * interval '1.5 ms' END",
    "day": "'2000-01-01'::date + id::int",
    # Equal values that print differently.
    "caseless": "(CASE WHEN id % 2 = 0 THEN 'A' ELSE 'a' END || id / 2) COLLATE caseless",
    "span": "id / 2 * CASE WHEN id % 2 = 0 THEN interval '1 day' ELSE interval '24 hours' END",
}


def in_shards(preheat, count, *arguments):
    return [job.finish() for job in [preheat.start(*arguments, "--shard", f"{i}/{count}") for i in range(count)]]


def total(reports, name):
    return sum(report["totals"][name] for report in reports)


def range_statements(db):
    return db("SELECT calls, rows FROM pg_stat_statements WHERE query ~ '^COPY' "
              "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")


def rows_fetched(db):
    """A session reports its figures when it ends."""
    wait_for(lambda: not sessions(db))
    return db.value("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'items'")


def test_every_row_is_written_once_whatever_the_column(preheat, db, redis):
    make_items(db, 1500)
    db("CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    spelled = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items()).replace("%", "%%")
    db(f"CREATE TABLE mixed AS SELECT items.id, name, {', '.join(COLUMNS)} FROM items LEFT JOIN "
       f"(SELECT id, {spelled} FROM items) AS cells "
       "ON cells.id = CASE WHEN mod(items.id, 5) = 0 THEN 5 WHEN mod(items.id, %s) > 0 THEN items.id END", 7)
    for name in COLUMNS:
        db(f"CREATE INDEX ON mixed ({name})")
    db("ANALYZE mixed")
    plan = preheat.plan(*[tier(name=name, key=name + ":{id}", query="SELECT * FROM mixed", split_by=name)
                          for name in COLUMNS], write={"recheck": True})
    for count in (1, 3):
        redis("FLUSHALL")
        reports = in_shards(preheat, count, "run", plan)
        assert redis.keys() == sorted(f"{name}:{i}".encode() for name in COLUMNS for i in range(1, 1501))
        assert total(reports, "planned") == total(reports, "written") == 1500 * len(COLUMNS)
        assert total(reports, "invalidated") == 0
        assert all(part["written"] > 100 for report in reports for part in report["tiers"])


@pytest.mark.parametrize("column, upkeep", [("id", "ANALYZE"), ("name", "VACUUM ANALYZE")])
def test_shards_read_only_their_own_rows(preheat, postgres, db, redis, column, upkeep):
    make_items(db, 30000)
    db("CREATE INDEX ON items (name)")
    db(f"{upkeep} items")
    db("SELECT pg_stat_force_next_flush()" if db.value("SHOW server_version_num") >= "15" else "SELECT 1")
    before = rows_fetched(db)
    in_shards(preheat, 4, "run", preheat.plan(tier(split_by=column), write={"recheck": False}))
    assert len(redis.keys()) == 30000
    assert wait_for(lambda: (read := rows_fetched(db) - before) >= 30000 and read) <= 33000


def test_shards_that_start_apart_lose_no_row(preheat, db, redis):
    make_items(db, 2000)
    plan = preheat.plan(SPLIT)
    for shard, added in enumerate(["generate_series(2001, 4000)", "generate_series(-9000000, -1, 9000)", None]):
        preheat("run", plan, "--shard", f"{shard}/3")
        if added:
            db(f"INSERT INTO items SELECT g, 'added' FROM {added} g")
            db("ANALYZE items")
    assert set(item_keys(range(1, 2001))) <= set(redis.keys())


def test_steps_follow_the_column_and_no_statement_reads_the_table(preheat, db, redis):
    make_items(db, 6000)
    db("CREATE EXTENSION pg_stat_statements")
    redis.client.config_set("maxmemory", "200mb")
    report = preheat("run", preheat.plan(SPLIT, rollout=STEPS, write={"compare": "block"}))
    assert [step["written"] for step in report["steps"]] == [600, 2400, 3000]
    assert redis.keys() == item_keys(range(1, 6001))
    statements = range_statements(db)
    assert max(rows / calls for calls, rows in statements) <= 3000
    assert sum(rows for _, rows in statements) < 6500


def test_a_plan_that_cannot_fit_is_refused_but_not_on_the_planners_guess(preheat, db, redis):
    make_items(db, 20000, padding=1500)
    redis.client.config_set("maxmemory", "8mb")
    assert "cannot fit" in preheat("run", preheat.plan(SPLIT), expect=3).stderr
    assert redis.keys() == []
    rare = tier(split_by="id", query="SELECT * FROM items WHERE NOT mod(id, 50) > 0 OR length(name) < 0")
    assert preheat("run", preheat.plan(rare)).counts("written") == (400,)


def test_a_plan_that_cannot_fit_is_refused_though_few_values_give_a_key(preheat, db, redis):
    db("CREATE TABLE parts WITH (autovacuum_enabled = off) AS "
       "SELECT g AS id, mod(g, 100) AS owner, md5(g::text) AS token FROM generate_series(1, 40000) g")
    db("CREATE INDEX ON parts (id); CREATE INDEX ON parts (owner); CREATE INDEX ON parts (token)")
    db("ANALYZE parts (id, owner)")
    redis.client.config_set("maxmemory", "8mb")
    wide = "SELECT *, repeat('x', 1000) FROM parts"
    for fields in ({"split_by": "id", "query": "SELECT *, repeat('x', 20000) FROM parts WHERE id > 38000"},
                   {"split_by": "owner", "query": wide, "key": "parts:{owner}", "value": {"rows": "many"}},
                   {"split_by": "token", "query": wide}):
        assert "cannot fit" in preheat("run", preheat.plan(tier(**fields)), expect=3).stderr
        assert redis.keys() == []


@pytest.mark.parametrize("gap", [1, 1000])
def test_steps_cross_the_rows_that_a_condition_drops_in_few_statements(preheat, db, redis, gap):
    make_items(db, 30000)
    db("CREATE EXTENSION pg_stat_statements")
    db(f"CREATE TABLE spaced AS SELECT id, id * {gap} AS place FROM items")
    db("CREATE INDEX ON spaced (place); ANALYZE spaced")
    plan = preheat.plan(tier(split_by="place", query="SELECT * FROM spaced WHERE id <= 9 OR id > 29700"), rollout=STEPS)
    first, second, _ = (step["written"] for step in preheat("run", plan)["steps"])
    assert redis.keys() == item_keys([*range(1, 10), *range(29701, 30001)])
    assert 20 <= first <= 45 and 80 <= second <= 180
    assert sum(calls for calls, _ in range_statements(db)) < 100


def test_ranges_grow_if_a_smaller_one_would_be_no_quicker(preheat, db, redis):
    make_items(db, 5000)
    db("CREATE EXTENSION pg_stat_statements")
    db("CREATE FUNCTION nap() RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.21); RETURN true; END'")
    plan = preheat.plan(tier(split_by="id", query="SELECT * FROM items WHERE (SELECT nap())"), write={"compare": "off"})
    assert preheat("run", plan).counts("written") == (5000,)
    assert sum(calls for calls, _ in range_statements(db)) < 16


def test_a_range_is_read_just_before_it_is_written_and_retried_alone(preheat, db, redis):
    make_items(db, 1000)
    db("CREATE EXTENSION pg_stat_statements")
    db("CREATE FUNCTION held(id bigint) RETURNS bigint STABLE LANGUAGE plpgsql AS "
       "'BEGIN IF id = 601 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN id; END'")
    db("SELECT pg_advisory_lock(1)")
    job = preheat.start("run", preheat.plan(tier(split_by="id", query="SELECT *, held(id) FROM items"),
                                            postgres={"max_rows_per_second": 1600}, write={"compare": "off", "recheck": False}))
    (pid,) = wait_for(lambda: sessions(db, "wait_event = 'advisory'"))
    wait_for(lambda: redis("EXISTS", "item:1"))
    db("UPDATE items SET name = 'late' WHERE id IN (1, 1000)")
    db("SELECT pg_terminate_backend(%s)", pid)
    db("SELECT pg_advisory_unlock(1)")
    assert job.finish().counts("written", "duplicate") == (1000, 0)
    assert [json.loads(redis("GET", key))["name"] for key in ("item:1", "item:1000")] == ["item 1", "late"]
    assert max(rows / calls for calls, rows in range_statements(db)) <= 400


def test_recheck_leaves_no_stale_key(preheat, db, postgres, own, redis):
    make_items(db, 3000)
    writer = postgres.database(db.value("SELECT current_database()"))
    turns = itertools.count()

    def change():
        ids = list(range(next(turns) % 20 + 1, 3001, 97))
        writer("UPDATE items SET name = name || 'x' WHERE id = ANY(%s)", ids)
        redis("DEL", *item_keys(ids))

    with Background(change, pause=0.005):
        preheat("run", preheat.plan(SPLIT, write={"recheck": True}, postgres={"max_rows_per_second": 8000}))
    writer.close()
    names, keys = dict(db("SELECT 'item:' || id, name FROM items")), redis.keys()
    held = {key.decode(): json.loads(value)["name"] for key, value in zip(keys, redis.each("GET", keys))}
    assert held and held.items() <= names.items()


def test_a_keys_rows_stay_together_and_in_order(preheat, db, redis):
    db("CREATE TABLE parts AS SELECT CASE WHEN g <= 900 THEN 7 ELSE mod(g, 40) END AS owner, g AS n "
       "FROM generate_series(1, 3000) g")
    db("CREATE INDEX ON parts (owner)")
    plan = preheat.plan(tier(key="parts:{owner}", query="SELECT * FROM parts ORDER BY n DESC", split_by="owner",
                             value={"format": "list", "member": "n"}), write={"recheck": True})
    for count in (1, 2):
        redis("FLUSHALL")
        assert total(in_shards(preheat, count, "run", plan), "written") == 40
        for owner, members in db("SELECT owner, array_agg(n ORDER BY n DESC) FROM parts GROUP BY owner"):
            assert [int(n) for n in redis("LRANGE", f"parts:{owner}", 0, -1)] == members


def test_the_other_commands(preheat, db, redis):
    make_items(db, 1200)
    plan = preheat.plan(SPLIT, rollout=STEPS)
    redis.client.config_set("maxmemory", "200mb")
    assert total(in_shards(preheat, 2, "preview", plan), "planned") == 1200
    preheat("run", plan)
    redis("DEL", "item:3", "item:1100")
    assert "2 absent" in preheat("verify", plan, expect=3).stderr
    assert preheat("run", plan, "--resume").counts("written", "kept") == (2, 1198)
    assert preheat("verify", plan, "--sample", 50).counts("checked") == (50,)
    db("UPDATE items SET name = 'changed' WHERE id = 900")
    assert total(in_shards(preheat, 2, "refresh", plan, "--changed"), "written") == 1
    assert json.loads(redis("GET", "item:900"))["name"] == "changed"
    assert total(in_shards(preheat, 2, "purge", plan, "--yes"), "removed") == 1200
    assert redis.keys() == []


def test_learn_splits_by_an_indexed_column(preheat, db):
    make_items(db, 3)
    db("CREATE TABLE loose AS TABLE items")
    for table, column in (("items", "id"), ("loose", None)):
        assert yaml.safe_load(preheat("learn", "--table", table, expect=3)["yaml"])["tiers"][0].get("split_by") == column


def test_follow_keeps_the_keys_of_every_range(preheat, own, redis):
    db = own(Postgres("wal_level=logical")).admin
    make_items(db, 1500)
    db("CREATE PUBLICATION preheat FOR ALL TABLES")
    ready = preheat.directory / "ready"
    job = preheat.start("follow", preheat.plan(SPLIT), "--ready-file", ready, "--postgres", db.url)
    wait_for(lambda: ready.exists() or job.process.poll() is not None)
    db("DELETE FROM items WHERE id = 1500; INSERT INTO items VALUES (0, 'added')")
    wait_for(lambda: [key for key in redis.keys() if key.startswith(b"item:")] == item_keys(range(1500)))
    job.process.terminate()
    job.finish(expect=None)


def test_a_tier_is_empty_only_if_no_shard_has_a_row(preheat, db, redis):
    make_items(db, 1)
    assert total(in_shards(preheat, 3, "run", preheat.plan(SPLIT)), "written") == 1
    db("DELETE FROM items")
    for shard in ([], ["--shard", "1/3"]):
        assert "the query gave no row" in preheat("run", "plan.yaml", *shard, expect=3).stderr


def test_a_query_that_no_index_serves_is_read_once(preheat, db, redis):
    make_items(db, 30000)
    db("CREATE EXTENSION pg_stat_statements")
    db("CREATE TABLE reviews AS SELECT mod(g, 30000)::bigint + 1 AS id FROM generate_series(1, 100000) g")
    db("CREATE INDEX ON reviews (id); ANALYZE reviews")
    counted = "SELECT * FROM items JOIN (SELECT id, count(*) FROM reviews GROUP BY id) AS counts USING (id)"
    for rows, fields in ((30000, {"split_by": "name"}),
                         (30000, {"split_by": "id", "query": "SELECT * FROM items ORDER BY name LIMIT 30000"}),
                         (1000, {"split_by": "id", "query": "SELECT * FROM items ORDER BY id DESC LIMIT 1000"}),
                         (30000, {"split_by": "id", "query": counted})):
        redis("FLUSHALL")
        db("SELECT pg_stat_statements_reset()")
        reports = in_shards(preheat, 2, "run", preheat.plan(tier(**fields), rollout=STEPS, write={"recheck": False, "compare": "off", "existing": "overwrite"}))
        assert "no index finds a range" in reports[0].stderr
        assert total(reports, "written") == len(redis.keys()) == rows
        assert all(0 < report["steps"][0]["written"] < rows / 15 for report in reports)
        assert sum(calls for calls, _ in range_statements(db)) <= 4


@pytest.mark.parametrize("fields, complaint", [
    ({"split_by": "absent"}, "split_by is absent"),
    ({"split_by": "doc", "query": "SELECT *, '{}'::json AS doc FROM items"}, "column doc is of type json"),
    ({"split_by": "id", "hot_keys": [1]}, "remove split_by"),
    ({"split_by": "id", "key": "all"}, "remove split_by"),
    ({"split_by": "name", "value": {"rows": "many"}}, "must be a column of the key"),
    ({"split_by": "name", "key": "n:{name|lower}", "value": {"format": "set", "member": "id"}}, "filter lower")])
def test_what_cannot_be_split_is_refused(preheat, db, redis, fields, complaint):
    make_items(db, 3)
    assert complaint in preheat("run", preheat.plan(tier(**fields)), expect=2).stderr
    assert redis.keys() == []
