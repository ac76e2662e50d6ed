"""What `follow` does to the key of a changed row."""

import json
import sys
from pathlib import Path

import pytest
from support.harness import item_keys, make_items, tier
from support.servers import Postgres, wait_for

BLOOM_SCRIPT = (Path(__file__).parents[3] / "plans/bloom.lua").read_text()
BEACON = {"name": "beacon", "key": "beacon:{id}", "query": "SELECT * FROM beacon", "value": {"format": "column", "column": "n"}}
ENCODER = """import base64, json, sys
for line in sys.stdin:
    print(json.dumps({"value_base64": base64.b64encode(json.loads(line)["row"]["name"].upper().encode()).decode()}), flush=True)
"""


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture(autouse=True)
def no_slot_is_left(preheat, db):
    """A database with an active slot cannot be dropped."""
    yield
    preheat.close()
    wait_for(lambda: not db("SELECT FROM pg_replication_slots WHERE active"))


class Follower:
    """A running `follow`, whose plan ends with a tier that shows how far it has come."""

    def __init__(self, preheat, db, redis, tiers, fields):
        self.db, self.redis, self.n = db, redis, 0
        db("CREATE TABLE beacon (id int PRIMARY KEY, n int); INSERT INTO beacon VALUES (1, 0)")
        db("CREATE PUBLICATION preheat FOR ALL TABLES")
        self.job = preheat.start("follow", preheat.plan(*tiers, BEACON, **fields))
        self.until(lambda: redis("EXISTS", "beacon:1"))
        self.change("SELECT")

    def until(self, condition):
        wait_for(lambda: self.job.process.poll() is not None or condition())
        assert self.job.process.poll() is None, self.job.log

    def change(self, sql):
        """The second signal is in a later batch, so all of the change's batch has been applied."""
        self.db(sql)
        for _ in range(2):
            self.n += 1
            self.db("UPDATE beacon SET n = %s", self.n)
            self.until(lambda: self.redis("GET", "beacon:1") == b"%d" % self.n)


@pytest.fixture
def follow(preheat, db, redis):
    make_items(db, 10)
    return lambda *tiers, **fields: Follower(preheat, db, redis, tiers, fields)


def name_in(redis, key):
    value = redis("GET", key)
    return value and json.loads(value)["name"]


def test_a_list_keeps_its_own_keys_and_removes_the_applications(follow, redis):
    follower = follow(tier(hot_keys=[1, 2, 3, 11], missing={"value": "none", "ttl": "1m"}),
                      tier(name="bare", key="bare:{id}", hot_keys=[1, 2], write={"existing": "keep"}),
                      tier(name="many", key="many:{id}", hot_keys=[1, 2], value={"rows": "many"}))
    assert redis("GET", "item:11") == b"none"
    redis.client.mset({"item:4": "theirs", "item:5": "theirs", "item:6": "theirs"})
    follower.change("UPDATE items SET name = 'new' WHERE id IN (1, 4); DELETE FROM items WHERE id IN (2, 5);"
                    "INSERT INTO items VALUES (11, 'born'), (12, 'unlisted'); UPDATE items SET id = 13 WHERE id = 3")
    assert [name_in(redis, key) for key in ("item:1", "bare:1", "item:11")] == ["new", "new", "born"]
    assert redis.client.mget("item:2", "item:3", "many:2", "item:6") == [b"none", b"none", b"[]", b"theirs"]
    assert redis("EXISTS", "item:4", "item:5", "item:12", "item:13", "bare:2") == 0
    assert redis("TTL", "item:2") <= 120 < redis("TTL", "item:11")


def test_a_list_is_followed_with_each_of_its_values(follow, db, redis):
    db("CREATE TABLE pages (locale text, id int, name text, PRIMARY KEY (locale, id));"
       "INSERT INTO pages SELECT l, n, 'old' FROM unnest('{en,de,fr}'::text[]) l, generate_series(1, 2) n")
    follower = follow(tier(key="p:{locale}:{id}", hot_keys={"query": "SELECT 1", "each": {"locale": ["en", "de"]}},
                           query="SELECT * FROM pages WHERE (locale, id) IN (SELECT * FROM unnest($1::text[], $2::int[]))"))
    follower.change("UPDATE pages SET name = 'new'")
    assert {key: name_in(redis, key) for key in redis.client.keys("p:*")} == {b"p:en:1": "new", b"p:de:1": "new"}


def test_a_query_tier_follows_its_condition_and_survives_bad_rows(follow, redis):
    follower = follow(tier(query="SELECT * FROM items WHERE name <> 'hidden'", write={"max_value_size": 100}),
                      tier(name="many", key="many:{id}", value={"rows": "many"}))
    follower.change("UPDATE items SET name = 'hidden' WHERE id = 1; DELETE FROM items WHERE id = 2;"
                    "UPDATE items SET name = repeat('x', 200) WHERE id = 3; INSERT INTO items VALUES (11, 'born')")
    assert [key for key in redis.keys() if key.startswith(b"item:")] == item_keys(range(4, 12))
    assert redis("EXISTS", "many:2") == 0 and 'bad row for key "item:3"' in follower.job.log
    follower.change("UPDATE items SET name = 'back' WHERE id IN (1, 3)")
    assert [name_in(redis, f"item:{i}") for i in (1, 3, 11)] == ["back", "back", "born"]


def test_the_first_tier_that_has_a_key_wins(follow, db, redis):
    db("CREATE TABLE offers (id int PRIMARY KEY, name text); INSERT INTO offers VALUES (1, 'offer'), (2, 'offer')")
    follower = follow(tier(name="offers", query="SELECT * FROM offers"), tier())
    follower.change("UPDATE items SET name = 'new' WHERE id = 1; DELETE FROM offers WHERE id = 2;"
                    "INSERT INTO offers VALUES (3, 'offer'); INSERT INTO items VALUES (5000000000, 'wide')")
    assert [name_in(redis, f"item:{i}") for i in (1, 2, 3, 5000000000)] == ["offer", "item 2", "offer", "wide"]


def test_keys_of_any_shape_are_read_by_the_tiers_query(follow, preheat, db, redis):
    db("CREATE TABLE lines (shop text, day date, n int, tags int[], name text, PRIMARY KEY (shop, day, n));"
       "ALTER TABLE lines REPLICA IDENTITY FULL; INSERT INTO lines VALUES ('Z', '2020-01-01', 0, '{0}', 'BOB')")
    ordered = "SELECT * FROM lines ORDER BY n DESC"
    names = {"format": "list", "member": "name"}
    follower = follow(
        tier(name="day", key="day:{shop}:{day}", query=ordered, value=names),
        tier(name="shop", key="shop:{shop|lower}", query=ordered, value=names),
        tier(name="tags", key="tags:{tags}", query=ordered, value=names),
        tier(name="all", key="all", query=ordered, value=names, watch=["lines"]),
        tier(name="spelled", key="by:{name|lower}", hot_keys=["bob"], watch=["lines"],
             query="SELECT name, n FROM lines WHERE lower(name) = ANY($1)"),
        tier(name="encoded", value={"command": [sys.executable, preheat.write("encoder.py", ENCODER)]}))
    follower.change("""INSERT INTO lines VALUES ('a"b', '2024-01-01', 1, '{1,2}', 'p'), ('a"b', '2024-01-01', 3, '{1,2}', 'q'),
                       ('A"b', '2024-01-02', 2, '{3}', 'r'); UPDATE lines SET n = -1 WHERE n = 0;
                       UPDATE items SET name = 'new' WHERE id = 1""")
    follower.change("UPDATE lines SET name = 's' WHERE n = 2")
    assert {key: b" ".join(redis("LRANGE", key, 0, -1)) for key in ('day:a"b:2024-01-01', 'shop:a"b', "tags:{1,2}", "all")} == {
        'day:a"b:2024-01-01': b"q p", 'shop:a"b': b"q s p", "tags:{1,2}": b"q p", "all": b"q s p BOB"}
    assert json.loads(redis("GET", "by:bob"))["n"] == -1 and redis("GET", "item:1") == b"NEW"


def test_a_query_tier_reads_only_the_changed_row(follow, db, redis):
    db("INSERT INTO items SELECT g, 'x' FROM generate_series(11, 3000) g; ANALYZE items")
    db("CREATE FUNCTION seen(id bigint) RETURNS bigint STABLE LANGUAGE plpgsql AS $$ BEGIN "
       "IF id <> 7 AND EXISTS (SELECT FROM items i WHERE i.id = 7 AND name = 'new') THEN RAISE 'read row %', id; END IF; "
       "RETURN id; END $$")
    follower = follow(tier(query="SELECT id, name, seen(id) FROM items ORDER BY id"))
    follower.change("UPDATE items SET name = 'new' WHERE id = 7")
    assert name_in(redis, "item:7") == "new"


def test_copies_are_written_removed_and_published(follow, redis):
    follower = follow(tier(copies=2, write={"publish": "news"}))
    listener = redis.client.pubsub()
    listener.subscribe("news")
    assert listener.get_message(timeout=30)["type"] == "subscribe"
    follower.change("UPDATE items SET name = 'new' WHERE id = 1; DELETE FROM items WHERE id = 2")
    assert [name_in(redis, f"item:{key}") for key in ("1:1", "1:2", "2:1", "2:2")] == ["new", "new", None, None]
    assert sorted(listener.get_message(timeout=30)["data"] for _ in range(4)) == [
        b"item:1:1", b"item:1:2", b"item:2:1", b"item:2:2"]


def test_on_change_delete_writes_nothing(preheat, db, redis):
    make_items(db, 3)
    db("CREATE PUBLICATION preheat FOR ALL TABLES")
    preheat.start("follow", preheat.plan(tier(), follow={"on_change": "delete"}))
    wait_for(lambda: len(redis.keys()) == 3)
    db("INSERT INTO items VALUES (4, 'born'); UPDATE items SET name = 'new' WHERE id = 1")
    wait_for(lambda: redis.keys() == item_keys([2, 3]))


def test_the_second_pass_undoes_a_stale_fill_and_leaves_no_key_cold(follow, redis):
    follower = follow(tier(hot_keys=[1]), follow={"delete_again": "1s"})

    def fill_in_time():
        """Under load, the second pass may come before the fill."""
        follower.change("UPDATE items SET name = 'new' WHERE id IN (1, 2)")
        redis.client.mset({"item:1": '{"name": "stale"}', "item:2": '{"name": "stale"}'})
        return wait_for(lambda: name_in(redis, "item:1") == "new" and not redis("EXISTS", "item:2"), 5)

    wait_for(fill_in_time)


def test_a_filter_gets_the_ids_that_its_query_gives(follow, redis):
    follower = follow(tier(), blooms=[{"key": "bf", "query": "SELECT id FROM items WHERE name <> 'hidden'",
                                       "error_rate": 0.0001}])

    def passes(*ids):
        return [redis("EVAL", BLOOM_SCRIPT, 1, "bf", "check", i) for i in ids]

    assert passes(1, 11, 12) == [1, 0, 0]
    follower.change("INSERT INTO items VALUES (11, 'born'), (12, 'hidden')")
    assert passes(1, 11, 12) == [1, 1, 0]
    redis("DEL", "bf")
    follower.change("INSERT INTO items VALUES (13, 'born')")
    assert passes(13) == [1]


def test_a_full_redis_loses_the_old_value_rather_than_serving_it(follow, redis):
    redis("CONFIG", "SET", "maxmemory", redis.client.info("memory")["used_memory"] + (4 << 20))
    follower = follow(tier(write={"max_value_size": "16MB"}))
    follower.db("UPDATE items SET name = repeat('x', 5000000) WHERE id = 1")
    follower.until(lambda: not redis("EXISTS", "item:1"))
    follower.change("UPDATE items SET name = 'new' WHERE id = 2")
    assert name_in(redis, "item:2") == "new" and "removing changed keys" in follower.job.log


@pytest.mark.parametrize("key, name", [("item:{id}", "item:1"), ("item:{id}:{name}", "item:1:one")])
def test_a_change_reads_only_its_own_group_of_a_grouped_subquery(follow, db, redis, key, name):
    """The vote for no item changes no key, and fails any query that sums all groups."""
    db("CREATE TABLE votes AS SELECT g % 25000 AS item_id, 1 AS weight FROM generate_series(1, 50000) g; CREATE INDEX ON votes (item_id);"
       "ALTER TABLE votes REPLICA IDENTITY FULL; UPDATE items SET name = 'one' WHERE id = 1; ALTER TABLE items REPLICA IDENTITY FULL; ANALYZE")
    follower = follow(tier(key=key, query="SELECT id, name, score FROM items LEFT JOIN "
                                          "(SELECT item_id, sum(6 / weight) AS score FROM votes GROUP BY 1) v ON item_id = id"))
    follower.change("INSERT INTO votes VALUES (NULL, 0), (1, 2)")
    assert json.loads(redis("GET", name)) == {"id": 1, "name": "one", "score": 15}
