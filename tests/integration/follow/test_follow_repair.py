"""What `follow` does, at a start and after a gap, with keys that no list or query names."""

import hashlib
import json

import pytest
from support.harness import make_items, tier
from support.servers import Postgres, wait_for
from support.topologies import Cluster

FEATURED = tier(query="SELECT * FROM items WHERE id <= 5")


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture(autouse=True)
def items(preheat, db):
    """A database with an active slot cannot be dropped."""
    make_items(db, 20)
    db("ALTER TABLE items REPLICA IDENTITY FULL; CREATE PUBLICATION preheat FOR ALL TABLES")
    yield
    preheat.close()
    wait_for(lambda: not db("SELECT FROM pg_replication_slots WHERE active"))


def start(preheat, plan):
    ready = preheat.directory / "ready"
    job = preheat.start("follow", plan, "--ready-file", ready)
    wait_for(lambda: ready.exists() or job.process.poll() is not None)
    assert ready.exists(), job.log
    return job


def stop(job):
    job.process.terminate()
    return job.finish(expect=None)


def follow(preheat, plan):
    return stop(start(preheat, plan))


def cache(redis, key, id, name=None):
    redis.client.setex(key, 3000, json.dumps({"name": name or f"item {id}", "id": id}))


def keys(redis):
    return {key.decode() for key in redis.keys()}


def named(prefix, *ids):
    return {f"{prefix}:{id}" for id in ids}


def test_a_list_tier_judges_every_key_of_its_template(preheat, db, redis):
    db("UPDATE items SET name = repeat('x', 200) WHERE id = 10")
    for id, name in [(1, "old"), (6, None), (7, "old"), (10, None), (98, None)]:
        cache(redis, f"item:{id}", id, name)
    redis.client.setex("item:8", 60, "null")  # Its row has come since.
    redis.client.setex("item:99", 60, "null")
    others = {"item:7:reviews", "item:007", "item:latest", "item:99999999999999999999", "items"}
    redis.client.mset(dict.fromkeys(others, "x"))
    redis("RPUSH", "item:97", "x")
    report = follow(preheat, preheat.plan(tier(hot_keys=[1, 2]), write={"max_value_size": 100}))
    assert keys(redis) == named("item", 1, 2, 6, 97, 99) | others
    assert json.loads(redis("GET", "item:1"))["name"] == "item 1" and redis("TTL", "item:6") <= 3000
    assert report["repairs"] == {"count": 1, "written": 2, "changed": 1, "removed": 4, "unjudged": 0}


def test_keys_outside_a_query_outlast_a_first_start_but_not_a_gap(preheat, db, redis):
    plan = preheat.plan(FEATURED)
    for id in (6, 7, 99):
        cache(redis, f"item:{id}", id)
    report = follow(preheat, plan)
    assert keys(redis) == named("item", *range(1, 8)) and report["repairs"]["unjudged"] == 2
    assert any("cannot check 2 keys" in warning for warning in report["warnings"])
    db("DELETE FROM items WHERE id = 5; UPDATE items SET name = 'new' WHERE id = 6")
    redis.client.setex("item:98", 60, "null")
    redis.client.setex("item:8", 3000, "null")
    redis("RPUSH", "item:97", "x")
    follow(preheat, plan)
    assert keys(redis) == named("item", 1, 2, 3, 4, 97, 98)


def test_a_list_tier_with_the_same_key_spares_those_that_are_right(preheat, db, redis):
    plan = preheat.plan(FEATURED, tier(name="rest", hot_keys=[20]))
    follow(preheat, plan)
    cache(redis, "item:6", 6)
    cache(redis, "item:7", 7, "old")
    follow(preheat, plan)
    assert keys(redis) == named("item", 1, 2, 3, 4, 5, 6, 20)


def test_a_named_slot_leaves_no_gap_unless_redis_has_restarted(preheat, db, redis):
    plan = preheat.plan(FEATURED, follow={"slot": "repair"})
    try:
        follow(preheat, plan)
        cache(redis, "item:6", 6)
        follow(preheat, plan)
        assert "item:6" in keys(redis)
        redis("SAVE")
        redis.stop()
        redis.start()
        assert "item:6" in keys(redis)
        follow(preheat, plan)
        assert keys(redis) == named("item", 1, 2, 3, 4, 5)
    finally:
        wait_for(lambda: not db("SELECT 1 FROM pg_replication_slots WHERE active"))
        db("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


def test_truncate_empties_the_tiers_but_a_first_start_suspects_the_database(preheat, db, redis):
    plan = preheat.plan(FEATURED, tier(name="hot", key="hot:{id}", hot_keys=[1, 2], copies=2))
    job = start(preheat, plan)
    cache(redis, "item:6", 6)
    cache(redis, "hot:6:2", 6)
    db("TRUNCATE items")
    wait_for(lambda: not keys(redis))
    stop(job)
    follow(preheat, plan)
    redis("FLUSHALL")
    cache(redis, "item:6", 6)
    preheat("follow", plan, expect=3)
    assert keys(redis) == {"item:6"}


def test_names_that_are_hard_to_take_apart(preheat, db, redis):
    db("CREATE TABLE days AS SELECT date '2024-01-01' + g AS day, 'n' || g AS slug FROM generate_series(0, 3) g;"
       "ALTER TABLE days REPLICA IDENTITY FULL")
    by_slug = "SELECT slug FROM days WHERE slug = ANY($1)"
    plan = preheat.plan(
        tier(name="days", key="day:{day}", hot_keys=["2024-01-01"], query="SELECT day FROM days WHERE day = ANY($1)"),
        tier(name="slugs", key="slug:{slug}", hot_keys=["n0"], query=by_slug, write={"rebuild_lock": {"key": "slug:{slug}.lock"}}),
        tier(name="hashed", key="md5:{slug|md5}", hot_keys=["n0"], query=by_slug),
        write={"compare": "off", "existing": "overwrite"})
    n0, n1 = ("md5:" + hashlib.md5(slug).hexdigest() for slug in (b"n0", b"n1"))
    right = {"day:2024-01-02": '{"day":"2024-01-02"}', "slug:n1": '{"slug":"n1"}'}
    others = ["day:latest", "day:2024-13-01", "day:Jan 2 2024", "slug:n1:reviews", "slug:n2.lock", "md5:short", b"slug:\xff", "slug:\0"]
    stale = ["day:2024-01-03", "day:2030-01-01", "slug:n2", "slug:gone"]
    redis.client.mset({**right, **dict.fromkeys([*others, *stale, n1], '{"slug":"x","day":"x"}')})
    assert follow(preheat, plan)["repairs"]["unjudged"] == 1
    assert [redis("EXISTS", *names) for names in (right, others, stale, [n0, n1])] == [2, len(others), 0, 2]
    follow(preheat, plan)
    assert [redis("EXISTS", *names) for names in (right, others, [n0], [n1])] == [2, len(others), 1, 0]


def test_a_key_with_no_row_goes_only_if_its_value_is_like_the_tiers(preheat, db, redis):
    db("CREATE TABLE teas AS SELECT slug, 1 AS price, '[1, 2]'::jsonb AS notes FROM unnest('{green,gone}'::text[]) slug;"
       "ALTER TABLE teas REPLICA IDENTITY FULL")
    kinds = {name: {"value": name} for name in ("json", "hash", "msgpack", "php", "pickle", "marshal")}
    kinds |= {name: {"cache": name} for name in ("django", "flask", "rails", "laravel", "symfony", "keyv", "aspnet")}
    kinds |= {"java": {"value": {"format": "java"}}, "camel": {"value": {"names": "PascalCase", "compress": "gzip"}},
              "many": {"value": {"rows": "many"}}, "stamped": {"logical_expiry": {}},
              "column": {"value": {"format": "column", "column": "notes"}},
              "set": {"value": {"format": "set", "member": "price"}}, "marked": {"missing": {"value": "none"}}}

    def plan(*slugs):
        listed = {"hot_keys": list(slugs), "query": "SELECT * FROM teas WHERE slug = ANY($1)"}
        return preheat.plan(*(tier(name=name, key=name + "-{slug}", **listed, **fields) for name, fields in kinds.items()),
                            tier(name="all", key="all:{slug}", query="SELECT * FROM teas"), write={"compare": "off"})

    preheat("run", plan("green", "gone"))
    db("DELETE FROM teas WHERE slug = 'gone'")
    green = {key for key in keys(redis) if key.endswith("green")}
    assert len(green) == len(kinds) + 1
    others = {key.replace("green", "total"): "42" for key in green}
    others |= {"json-stats": '{"price": 1, "visits": 7, "orders": 2}', "many-top": '["green"]', "all:motd": "hello"}
    for key, value in {**others, "json-older": '{"slug": "older", "price": 1}'}.items():
        redis("SETEX", key, 3000, value)
    redis("HSET", "hash-stats", "visits", 7)
    redis("EXPIRE", "hash-stats", 3000)
    for _ in ("a first start", "a gap"):
        follow(preheat, plan("green"))
        assert keys(redis) == {*green, *others, "hash-stats"}


def test_every_primary_of_a_cluster_is_searched(preheat, own):
    cluster = own(Cluster())
    preheat.env["PREHEAT_REDIS_URL"] = cluster.url
    for id in range(11, 61):
        cache(cluster.owner(cluster.slot_of(f"item:{id}")), f"item:{id}", id)
    assert follow(preheat, preheat.plan(tier(hot_keys=[1]), write={"compare": "off"}))["repairs"]["removed"] == 40
    assert keys(cluster) == named("item", 1, *range(11, 21))


def test_behind_a_proxy_only_named_keys_are_repaired(preheat, redis):
    for id in (1, 6, 99):
        cache(redis, f"item:{id}", id, "old")
    report = follow(preheat, preheat.plan(tier(hot_keys=[1, 99]), redis={"proxy": True}, write={"compare": "off", "evict": "allow"}))
    assert redis.calls("scan") == 0 and keys(redis) == named("item", 1, 6)
    assert any("rules out SCAN" in warning for warning in report["warnings"])


def test_a_start_leaves_what_has_neither_a_row_nor_a_ttl_and_a_held_lock(preheat, db, redis):
    db("CREATE TABLE users (login text PRIMARY KEY, name text); INSERT INTO users SELECT 'u' || g, 'Ann' FROM generate_series(1, 9) g")
    for number in range(1, 10):
        redis("SETEX", f"user:u{number}", 3000, "Ann")
    users = {"name": "users", "key": "user:{login}", "query": "SELECT * FROM users", "value": {"format": "column", "column": "name"}}
    carts = tier(key="cart:{id}", value="hash")
    redis("HSET", "cart:900", "id", 900, "name", "a guest's")
    redis("SET", "user:next_id", 41)
    redis("SETEX", "user:import-lock", 30, "token")
    redis("SETEX", "user:bob", 3000, "Bob")  # his row is gone
    plan = preheat.plan(users, carts)
    report = follow(preheat, plan)
    assert 'removed "user:bob"' in report.stderr and '"cart:900"' in " ".join(report["warnings"])
    follow(preheat, plan)  # a gap
    assert keys(redis) == {"cart:900", "user:next_id", "user:import-lock", *named("user", *(f"u{n}" for n in range(1, 10))), *named("cart", *range(1, 21))}
    follow(preheat, preheat.plan(users, {**carts, "write": {"existing": "overwrite"}}))
    assert redis.client.exists("cart:900", "user:next_id") == 1


def test_keep_leaves_a_counter_with_no_ttl_through_a_start_and_a_change(preheat, db, redis):
    db("CREATE TABLE stock (id int PRIMARY KEY, units int); INSERT INTO stock VALUES (1, 101), (2, 101), (3, 101)")
    redis.client.mset({"stock:1": 0, "stock:2": 0})
    stock = {"name": "stock", "key": "stock:{id}", "query": "SELECT * FROM stock", "value": {"format": "column", "column": "units"}}
    start(preheat, preheat.plan(stock, write={"existing": "keep"}))
    db("DELETE FROM stock WHERE id = 2; UPDATE stock SET units = 100")
    wait_for(lambda: redis("GET", "stock:3") == b"100")
    assert redis.client.mget("stock:1", "stock:2") == [b"0", b"0"] and redis("TTL", "stock:1") == -1


def test_another_plan_with_the_same_name_has_its_own_first_start(preheat, redis):
    follow(preheat, preheat.plan(tier(key="other:{id}")))
    cache(redis, "item:6", 6)
    assert follow(preheat, preheat.plan(FEATURED))["repairs"]["removed"] == 0 and redis("EXISTS", "item:6")


def test_the_record_of_version_1_still_means_a_gap(preheat, redis):
    redis("SET", "preheat:follow:plan", "9f2c4e01ab34cd56")
    for _ in range(2):
        cache(redis, "item:6", 6)
        follow(preheat, preheat.plan(FEATURED))
        assert keys(redis) == named("item", *range(1, 6)) and not redis("EXISTS", "preheat:follow:plan")


@pytest.mark.parametrize("is_late", [False, True], ids=["at the start", "later"])
def test_truncate_removes_keys_whose_ids_have_colons(preheat, db, redis, is_late):
    db("CREATE TABLE pages (id text PRIMARY KEY, name text); INSERT INTO pages VALUES ('home', 'x')")
    rows = "INSERT INTO pages VALUES ('en:a', 'x'), ('en:b:c', 'x')"
    if not is_late:
        db(rows)
    start(preheat, preheat.plan(tier(key="page:{id}", query="SELECT * FROM pages")))
    if is_late:
        db(rows)
    wait_for(lambda: keys(redis) == named("page", "home", "en:a", "en:b:c"))
    cache(redis, "page:en:theirs", "en:theirs")
    db("TRUNCATE pages")
    wait_for(lambda: not keys(redis))


@pytest.mark.parametrize("listed", [False, True], ids=["query", "list"])
def test_ids_with_colons_that_went_while_follow_was_stopped(preheat, db, redis, listed):
    db("CREATE TABLE pages (id text PRIMARY KEY, name text); INSERT INTO pages VALUES ('home', 'x'), ('en:a', 'x')")
    source = {"hot_keys": ["home"], "query": "SELECT * FROM pages WHERE id = ANY($1)"} if listed else {"query": "SELECT * FROM pages"}
    plan = preheat.plan(tier(key="page:{id}", **source))
    follow(preheat, plan)
    cache(redis, "page:en:a", "en:a")
    redis("SETEX", "page:home:comments", 3000, '[{"text": "Nice"}]')
    db("TRUNCATE pages; INSERT INTO pages VALUES ('home', 'x')")
    follow(preheat, plan)
    assert keys(redis) == named("page", "home", "home:comments")
