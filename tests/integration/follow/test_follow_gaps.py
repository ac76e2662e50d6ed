"""Changes that no column of the key shows: joins, limits, time and migrations, and tiers that are no rows."""

import contextlib
import json

import pytest
from support.harness import tier
from support.servers import Database, Postgres, Redis, wait_for
from support.topologies import PgBouncer
from support.site import Site

SHOP = """
CREATE TYPE state AS ENUM ('new', 'old');
CREATE TABLE brands (id int PRIMARY KEY, name text);
CREATE TABLE items (id int PRIMARY KEY, brand_id int, price int, state state DEFAULT 'new', note text DEFAULT 'n');
INSERT INTO brands VALUES (1, 'acme'), (2, 'zenith');
INSERT INTO items SELECT g, g % 2 + 1, g FROM generate_series(1, 6) g;
"""


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture
def follow(preheat, db, redis):
    def start(*tiers, **fields):
        plan = preheat.plan(*tiers, **fields)
        db(preheat("follow", plan, "--setup", text=True).stdout + "SELECT")
        (preheat.directory / "ready").unlink(missing_ok=True)
        job = preheat.start("follow", plan, "--ready-file", "ready", "--metrics", "metrics.prom")
        until(job, (preheat.directory / "ready").exists)
        return job

    db(SHOP)
    yield start
    preheat.close()
    wait_for(lambda: not db("SELECT FROM pg_replication_slots WHERE active"))


def until(job, condition):
    wait_for(lambda: job.process.poll() is not None or condition())
    assert job.process.poll() is None, job.log


def settle(job, db, redis, query, key="id"):
    def cached():
        return {name.decode(): json.loads(value) for name in redis.client.keys("item:*") if (value := redis("GET", name))}

    until(job, lambda: cached() == dict(db(f"SELECT 'item:' || {key}, row_to_json(q) FROM ({query}) q")))


def stop(job):
    job.process.terminate()
    return job.finish(None)


def test_a_joined_row_rewrites_only_its_own_keys(follow, db, redis):
    query = "SELECT i.id, b.name FROM items i JOIN brands b ON b.id = brand_id"
    job = follow(tier(query=query))
    redis("SET", "item:1", "not read again", "KEEPTTL")
    db("UPDATE brands SET name = 'apex' WHERE id = 1")
    until(job, lambda: all(b"apex" in redis("GET", f"item:{id}") for id in (2, 4, 6)))
    assert redis("GET", "item:1") == b"not read again" and stop(job)["rereads"] == []


@pytest.mark.parametrize("change", [
    "ALTER TABLE items ALTER price TYPE numeric; UPDATE items SET price = 9.99 WHERE id = 1",
    "ALTER TABLE items ALTER price TYPE text; UPDATE items SET price = 'a \"b' WHERE id = 1",
    "ALTER TABLE items DROP note, ADD remark text DEFAULT 'r'; UPDATE items SET price = 0 WHERE id = 1",
    "ALTER TABLE items ALTER id TYPE bigint; INSERT INTO items VALUES (3000000000, 1, 1)",
    "ALTER TYPE state RENAME VALUE 'new' TO 'fresh'",
    "ALTER TABLE items SET UNLOGGED; UPDATE items SET price = 0; ALTER TABLE items SET LOGGED"])
def test_a_migration_is_outlasted(follow, db, redis, change):
    db("CREATE PUBLICATION preheat FOR ALL TABLES")
    job = follow(tier(query="SELECT * FROM items"))
    db(change)
    settle(job, db, redis, "SELECT * FROM items")


@pytest.fixture
def reader(preheat, db, postgres, follow):
    """A role of its own for `follow`, and a connection that sees what that role sees at each moment."""
    name = db.value("SELECT current_database()")
    db(f"CREATE ROLE {name} LOGIN REPLICATION; CREATE ROLE {name}_staff ROLE {name}; GRANT SELECT ON items TO PUBLIC;"
       "CREATE PUBLICATION preheat FOR ALL TABLES")
    preheat.env["PREHEAT_POSTGRES_URL"] = postgres.database(name, name).url

    def ask(sql):
        with contextlib.closing(postgres.database(name, name)) as fresh:
            return fresh(sql)

    ask.name = name
    return ask


@pytest.mark.parametrize("change", [
    "ALTER ROLE {role} SET search_path = other", "ALTER DATABASE {role} SET search_path = other",
    "ALTER SCHEMA other RENAME TO {role}", "ALTER TABLE other.items SET SCHEMA {role}"])
@pytest.mark.parametrize("query", ["SELECT id, price FROM items", "SELECT id, price FROM items ORDER BY price LIMIT 3"])
def test_a_name_that_comes_to_mean_another_table_is_followed_there(follow, reader, db, redis, change, query):
    db("CREATE SCHEMA other; CREATE TABLE other.items (LIKE items INCLUDING ALL); GRANT SELECT ON other.items TO PUBLIC;"
       "INSERT INTO other.items SELECT id, brand_id, price + 100 FROM items; GRANT USAGE ON SCHEMA other TO PUBLIC")
    if "SET SCHEMA" in change:
        db(f"CREATE SCHEMA AUTHORIZATION {reader.name}")
    table = db.value("SELECT 'other.items'::regclass::oid")
    job = follow(tier(query=query))
    db("UPDATE items SET price = 0 WHERE id = 1")
    settle(job, reader, redis, query)
    db(change.format(role=reader.name))
    until(job, lambda: json.loads(redis("GET", "item:1") or "{}").get("price") == 101)
    db(f"UPDATE {db.value('SELECT %s::regclass::text', table)} SET price = 7 WHERE id = 2")
    settle(job, reader, redis, query)


@pytest.mark.parametrize("grant, loss", [("", "REVOKE {role}_staff FROM {role}"),
                                         ("REVOKE {role}_staff FROM {role}; ALTER ROLE {role} BYPASSRLS", "ALTER ROLE {role} NOBYPASSRLS")])
def test_rows_that_the_role_may_see_no_longer_are_removed(follow, reader, db, redis, grant, loss):
    db(f"ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY anyone ON items USING (id = 1);"
       f"CREATE POLICY staff ON items TO {reader.name}_staff USING (true); {grant.format(role=reader.name)}")
    job = follow(tier(query="SELECT * FROM items"), postgres={"row_security": "on"})
    assert len(redis.client.keys("item:*")) == 6
    db(loss.format(role=reader.name))
    until(job, lambda: redis.client.keys("item:*") == [b"item:1"])


def test_a_setting_that_one_tier_makes_reaches_no_other(follow, db, redis):
    db("ALTER TABLE items ADD at timestamptz DEFAULT '2026-01-01Z'; CREATE FUNCTION travel() RETURNS int LANGUAGE plpgsql AS "
       "$$ BEGIN SET TIME ZONE 'Asia/Tokyo'; RETURN 1; END $$")
    job = follow(tier(query="SELECT id, price, at FROM items"), tier(name="other", key="other:{id}", query="SELECT id, travel() FROM items"),
                 postgres={"connections": 1})
    for price in range(1000, 1005):
        db("UPDATE items SET price = %s WHERE id = 1", price)
        until(job, lambda: json.loads(redis("GET", "item:1"))["price"] == price)
        assert json.loads(redis("GET", "item:1"))["at"] == "2026-01-01T00:00:00+00:00"


@pytest.mark.parametrize("cell, change", [
    ("ARRAY[ROW(id)::pair]", "ALTER TYPE pair RENAME ATTRIBUTE x TO y"), ("to_jsonb(ROW(id)::pair)", "ALTER TYPE pair RENAME ATTRIBUTE x TO y"),
    ("to_tsvector('shop', 'shoes' || ' ' || id)::text", "ALTER TEXT SEARCH CONFIGURATION shop ALTER MAPPING FOR asciiword WITH english_stem")])
def test_a_change_of_what_only_the_query_names_is_seen(follow, db, redis, cell, change):
    db("CREATE TYPE pair AS (x int); CREATE TEXT SEARCH CONFIGURATION shop (COPY = simple)")
    query = f"SELECT id, {cell} AS cell FROM items"
    job = follow(tier(query=query))
    db(change)
    settle(job, db, redis, query)


@pytest.mark.parametrize("command", ["follow", "refresh"])
def test_a_new_column_is_compared_before_any_pass_writes_it(follow, preheat, db, redis, command):
    items = tier(query="SELECT * FROM items")
    for id, row in db("SELECT id, row_to_json(items) FROM items"):
        redis("SETEX", f"item:{id}", 3600, json.dumps(row))
    db("UPDATE items SET price = 0 WHERE id = 1")
    job = follow(items) if command == "follow" else preheat.start("refresh", preheat.plan(items), "--changed", "--every", "500ms")
    until(job, lambda: json.loads(redis("GET", "item:1"))["price"] == 0)
    db("ALTER TABLE items ADD secret text DEFAULT 's'; SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots "
       "WHERE database = current_database()")

    def has_leaked():
        return any(b"secret" in (value or b"") for value in redis.each("GET", [f"item:{id}" for id in range(1, 7)]))

    # The second is for a migration that comes in the middle of a pass of refresh.
    wait_for(lambda: "writes fields that the application does not" in job.log or "columns changed" in job.log or has_leaked())
    assert not has_leaked()


def test_a_key_that_its_type_no_longer_has_stops_nothing(follow, db, redis):
    query = "SELECT state, count(*) FROM items GROUP BY 1"
    job = follow(tier(key="item:{state}", query=query))
    db("UPDATE items SET state = 'old' WHERE id = 1; ALTER TYPE state RENAME VALUE 'new' TO 'fresh'")
    settle(job, db, redis, query, "state")


@pytest.mark.parametrize("migration, changes_the_trace", [("ALTER TABLE items ADD extra int", False), ("ALTER TABLE items ALTER brand_id TYPE bigint", False),
                                               ("ALTER TABLE brands ALTER id TYPE bigint", True)])
def test_a_joined_change_that_meets_a_migration_still_removes_the_applications_key(follow, db, redis, migration, changes_the_trace):
    query = "SELECT i.id, b.name FROM items i JOIN brands b ON b.id = brand_id WHERE i.id = ANY($1)"
    job = follow(tier(query=query, hot_keys=[2]), follow={"delete_again": 0})
    redis("SETEX", "item:4", 600, '{"id":4,"name":"acme"}')
    db("UPDATE items SET price = 0 WHERE id = 4; UPDATE brands SET name = name WHERE id = 2")  # the stream describes both tables
    until(job, lambda: not redis("EXISTS", "item:4"))
    redis("SETEX", "item:4", 600, '{"id":4,"name":"acme"}')
    # The later updates tell of the new columns, so the migration is seen before the brand is traced.
    db(f"UPDATE brands SET name = 'apex' WHERE id = 1; {migration}; UPDATE items SET price = 0 WHERE id = 1; UPDATE brands SET name = name WHERE id = 2")
    settle(job, db, redis, "SELECT 2 AS id, 'apex' AS name")
    job.await_log("preparing the plan anew")
    assert changes_the_trace or "comparing the whole plan" not in job.log


def test_a_key_that_its_type_no_longer_has_leaves_no_other_of_its_batch_stale(follow, db, redis):
    job = follow(tier(key="item:{state}", query="SELECT state, count(*) FROM items GROUP BY 1"),
                 tier(name="prices", key="price:{id}", query="SELECT id, price FROM items WHERE id = ANY($1)", hot_keys=[2]))
    redis("SETEX", "price:1", 600, '{"id":1,"price":1}')
    db("UPDATE items SET state = 'old', price = 0 WHERE id = 1; ALTER TYPE state RENAME VALUE 'new' TO 'fresh'")
    until(job, lambda: not redis("EXISTS", "price:1"))


def test_a_view_that_turns_to_an_unpublished_table_is_still_followed(follow, db, redis):
    db("CREATE VIEW offers AS SELECT id, price FROM items; CREATE TABLE sale AS SELECT id, 1 AS price FROM items WHERE id < 3")
    job = follow(tier(query="SELECT * FROM offers"), follow={"reread": "50ms"})
    for change in "CREATE OR REPLACE VIEW offers AS SELECT id, price FROM sale", "UPDATE sale SET price = 2":
        db(change)
        settle(job, db, redis, "SELECT * FROM offers")
    assert "ALTER PUBLICATION preheat ADD TABLE public.sale" in job.log


def test_it_stops_when_a_column_would_leak_or_the_query_no_longer_runs(follow, db, redis):
    for id, value in db("SELECT id, row_to_json(items)::text FROM items"):
        redis("SET", f"item:{id}", value, "EX", 600)
    job = follow(tier(query="SELECT * FROM items"))
    db("ALTER TABLE items ADD secret text DEFAULT 'hush'; UPDATE items SET price = 0")
    assert "writes fields that the application does not" in job.finish(3)["error"]
    assert not any(b"hush" in redis("GET", key) for key in redis.keys())
    redis("FLUSHALL")
    job = follow(tier(query="SELECT id, note FROM items"))
    db("ALTER TABLE items DROP note")
    assert 'column "note" does not exist' in job.finish(2)["error"]


def test_a_limit_is_read_again_and_says_why(follow, preheat, db, redis):
    query = "SELECT id, price FROM items ORDER BY price DESC LIMIT 2"
    job = follow(tier(query=query), follow={"delete_again": "300ms"})
    redis("SET", "item:2", json.dumps({"id": 2, "price": 2}), "EX", 600)
    db("UPDATE items SET price = 9 WHERE id = 1; UPDATE items SET price = 0 WHERE id = 2")
    settle(job, db, redis, query)
    until(job, lambda: 'tier="items",cause="public.items"} 1' in (preheat.directory / "metrics.prom").read_text())
    watch = "[{table: public.items, columns: {id: COLUMN}}]"
    (reread,) = stop(job)["rereads"]
    assert (reread["name"], reread["cause"], reread["watch"]) == ("items", "public.items", watch) and watch in job.log


def test_other_tiers_go_on_while_one_is_read_again(follow, preheat, db, redis):
    slow = "SELECT id FROM brands, (SELECT pg_advisory_xact_lock_shared(1) OFFSET 0) held ORDER BY name LIMIT 1"
    job = follow(tier(query="SELECT id, price FROM items"), tier(name="slow", key="slow:{id}", query=slow))
    db("SELECT pg_advisory_lock(1); UPDATE brands SET name = 'a' WHERE id = 2")
    wait_for(lambda: db("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
    db("UPDATE items SET price = 0")
    settle(job, db, redis, "SELECT id, price FROM items")
    until(job, lambda: not (preheat.directory / "ready").exists())
    db("SELECT pg_advisory_unlock(1)")
    until(job, lambda: redis.client.keys("slow:*") == [b"slow:2"] and (preheat.directory / "ready").exists())


def test_a_child_that_spells_the_key_otherwise_still_finds_it(follow, db, redis):
    db("CREATE TABLE sizes (size numeric PRIMARY KEY); CREATE TABLE shoes (id int PRIMARY KEY, size numeric); INSERT INTO sizes VALUES (9.5)")
    query = "SELECT size, (SELECT count(*) FROM shoes WHERE shoes.size = sizes.size) FROM sizes"
    job = follow(tier(key="item:{size}", query=query))
    for change in "INSERT INTO shoes VALUES (1, 9.500)", "DELETE FROM sizes":
        db(change)
        settle(job, db, redis, query, "size")


def test_a_repair_rewrites_a_key_whose_rebuild_lock_is_held(follow, db, redis):
    redis("SET", "lock:1", "theirs", "EX", 600)
    redis("SET", "item:1", '{"id":1,"price":77}', "EX", 3600)
    job = follow(tier(query="SELECT id, price FROM items", write={"rebuild_lock": {"key": "lock:{id}"}, "compare": "off"}))
    settle(job, db, redis, "SELECT id, price FROM items")
    assert redis("GET", "lock:1") == b"theirs"


def test_copies_are_made_once_and_requests_never_hold_changes_up(follow, db, redis, own):
    site, old = own(contextlib.closing(Site(redis))), own(Redis())
    old("SET", "cart:1", "old", "EX", 600)
    tiers = [tier(query="SELECT id, price FROM items"), {"name": "carts", "copy": {"from": old.url}},
             {"name": "home", "request": {"url": site.url + "/", "match": "page:*"}, "refresh": {"ahead": "200ms"}}]
    job = follow(*tiers)
    assert redis("GET", "cart:1") == b"old" and redis("EXISTS", "page:/")
    redis("DEL", "page:/", "cart:1")
    until(job, lambda: redis("EXISTS", "page:/"))
    stop(job)
    site.close()
    job = follow(*tiers)
    job.await_log("wait for the next pass")
    db("UPDATE items SET price = 0")
    settle(job, db, redis, "SELECT id, price FROM items")
    assert not redis("EXISTS", "cart:1")


@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "PgBouncer"])
def test_a_plan_is_kept_only_on_a_direct_connection_and_only_reads(follow, preheat, db, redis, postgres, own, is_pooled):
    if is_pooled:
        preheat.env["PREHEAT_POSTGRES_URL"] = own(PgBouncer(postgres, "server_round_robin = 1")).url_of(db)
    query = ("SELECT id, price, current_setting('transaction_read_only') AS reads_only, current_setting('preheat.shop') AS shop, "
             "(SELECT count(*) FROM pg_prepared_statements) AS named FROM items")
    job = follow(tier(query=query), postgres={"primary_url": db.url}, params={"shop": "a"}, write={"recheck": False, "compare": "off"})
    for price in range(1000, 1004):
        db("UPDATE items SET price = %s WHERE id = 1", price)
        until(job, lambda: json.loads(redis("GET", "item:1"))["price"] == price)
    assert json.loads(redis("GET", "item:1")) == {"id": 1, "price": 1003, "reads_only": "on", "shop": "a", "named": int(not is_pooled)}
    assert stop(job)["rereads"] == []


def test_no_plan_is_kept_that_would_compare_each_row_with_each_key(follow, db, redis):
    db("CREATE TABLE codes AS SELECT n AS code, n AS id, 0 AS price FROM generate_series(1, 20000) AS n;"
       "ALTER TABLE codes ADD PRIMARY KEY (code); ANALYZE codes")
    query = "SELECT id, price, (SELECT count(*) FROM pg_prepared_statements) AS named FROM codes"
    job = follow(tier(query=query), write={"recheck": False, "compare": "off"})
    for price in range(1, 4):
        db("UPDATE codes SET price = %s WHERE id = 1", price)
        until(job, lambda: json.loads(redis("GET", "item:1"))["price"] == price)
    assert json.loads(redis("GET", "item:1"))["named"] == 0


def test_a_query_that_says_now_takes_each_new_row(follow, db, redis):
    """PostgreSQL reads 'now' when it parses a statement."""
    db("CREATE TABLE news (id int PRIMARY KEY, at timestamptz DEFAULT now()); INSERT INTO news VALUES (0)")
    job = follow(tier(query="SELECT id FROM news WHERE at <= 'now'"), follow={"delete_again": 0, "reread": "1h"})
    for id in range(1, 6):
        db("INSERT INTO news VALUES (%s)", id)
        until(job, lambda: redis("EXISTS", f"item:{id}"))


def test_a_lock_on_one_partition_holds_up_no_other(follow, db, redis, own):
    db("CREATE TABLE parts (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);"
       "CREATE TABLE new_parts PARTITION OF parts FOR VALUES FROM (0) TO (10);"
       "CREATE TABLE old_parts PARTITION OF parts FOR VALUES FROM (10) TO (20); INSERT INTO parts VALUES (1, 'a')")
    job = follow(tier(query="SELECT * FROM parts"))

    def rename(name):
        db("UPDATE parts SET name = %s WHERE id = 1", name)
        until(job, lambda: json.loads(redis("GET", "item:1"))["name"] == name)

    rename("b")
    with contextlib.closing(Database(db.url)) as other:
        other("BEGIN; LOCK old_parts")
        rename("c")
        rename("d")
