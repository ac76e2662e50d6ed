"""The record in Redis, by which a run is not its own witness; and keys that may be the only copy."""

import json
import pickle
import signal

import pytest
from support.harness import Background, make_items, tier
from support.servers import Postgres, Redis, wait_for

ROWS = 600  # more than the record has fingerprints for
LISTED = list(range(1, ROWS + 1))
REQUIRE = {"compare": "require"}


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, ROWS)
    db("ALTER TABLE items ADD price int DEFAULT 500")


def compact(row):
    """The very bytes of the plan."""
    return json.dumps(row, separators=(",", ":"))


def cache(redis, ids, encode=json.dumps, **fields):
    for i in ids:
        redis("SET", f"item:{i}", encode({"id": i, "name": f"item {i}", "price": 500, **fields}), "EX", 600)


def run(preheat, *tiers, command="run", arguments=(), expect=0, **fields):
    return preheat(command, preheat.plan(*tiers, **fields), *arguments, expect=expect)


def test_a_first_run_is_unproved_and_does_not_prove_the_second(preheat, redis):
    outcome = preheat("run", preheat.plan(), "--termination-log", "end.txt", text=True)
    assert "unproved" in outcome.stdout.splitlines()[0] and "unproved" in (preheat.directory / "end.txt").read_text()
    assert run(preheat)["proof"] == "unproved"
    assert "require" in run(preheat, write=REQUIRE, expect=3)["error"]
    (record,) = redis("KEYS", "preheat:*")
    assert redis("TTL", record) >= max(redis.each("TTL", redis.keys())) - 1 and redis("STRLEN", record) < 3000


def test_require_stops_on_an_empty_redis_and_passes_with_a_few_keys(preheat, redis):
    run(preheat, write=REQUIRE, expect=3)
    assert redis("DBSIZE") == 0
    cache(redis, [1, 2, 3])
    outcome = preheat("run", preheat.plan(write=REQUIRE), text=True)
    assert "same (3 of 3 keys)" in outcome.stdout and "unproved" not in outcome.stdout


@pytest.mark.parametrize("command", ["run", "refresh"])
def test_a_plan_is_edited_and_run_again(preheat, db, command):
    for edit in [{}, {"query": "SELECT id, name FROM items"}, {"query": "SELECT id, name, price / 100 AS price FROM items"},
                 {}, {"value": {"format": "pickle"}}, {"value": {"format": "hash"}}, {"value": {"compress": "zlib"}},
                 {"key": "items:{id}"}, {"cache": "django"}, {"key": "v2:item:{id}", "hot_keys": LISTED}]:
        assert run(preheat, tier(**edit), command=command)["proof"] == "unproved", edit
        db("UPDATE items SET price = price + 1")


def test_a_run_s_markers_are_its_own_too(preheat):
    run(preheat, tier(hot_keys=list(range(300, 2000)), missing={"value": "gone"}, max_missing="100%"))
    assert run(preheat, tier(value={"format": "column", "column": "name"}))["proof"] == "unproved"


def test_the_url_is_edited_to_another_database(preheat, redis):
    run(preheat)
    assert run(preheat, arguments=["--redis", redis.url + "/1"])["proof"] == "unproved"


def test_a_plan_is_mended_after_it_overwrote_the_application(preheat, redis):
    cache(redis, range(1, 51), pickle.dumps)
    run(preheat, write={"compare": "warn"})
    run(preheat, tier(value={"format": "pickle"}))
    assert pickle.loads(redis("GET", "item:1"))["price"] == 500


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_plan_is_edited_after_a_job_was_stopped(preheat, redis, stop):
    # Without recheck, a stop removes nothing. Each job has its own name, and so its own lock.
    job = preheat.start("run", preheat.plan(name="stopped", write={"recheck": False}), "--max-keys-per-second", 300)
    wait_for(lambda: len(redis.keys()) > 20)
    job.process.send_signal(stop)
    job.finish(expect=None)
    assert 20 < len(redis.keys()) < ROWS
    assert run(preheat, tier(value={"format": "pickle"}))["proof"] == "unproved"


def test_shards_do_not_prove_each_other(preheat, redis):
    for edit in [{}, {"value": {"format": "pickle"}}]:
        plan = preheat.plan(tier(**edit))
        jobs = [preheat.start("run", plan, "--shard", f"{i}/3") for i in range(2)]
        assert [job.finish()["proof"] for job in jobs] == ["unproved"] * 2
        assert preheat("run", plan, "--shard", "2/3")["proof"] == "unproved"
    assert len(redis.keys()) == ROWS


def test_a_proved_plan_stays_proved_after_every_price_has_changed(preheat, redis, db):
    cache(redis, range(1, 51))
    assert run(preheat, tier(hot_keys=LISTED[:10]))["proof"] == "proved"
    db("UPDATE items SET price = 600")
    assert run(preheat, tier(hot_keys=LISTED), write=REQUIRE, ttl={"base": "2h"})["proof"] == "proved"
    assert json.loads(redis("GET", "item:40"))["price"] == 600
    # Its keys are as good as the application's, so they speak against an edit.
    assert "price" in run(preheat, tier(query="SELECT id, name FROM items"), expect=3)["error"]


@pytest.mark.parametrize("is_proved", [False, True])
@pytest.mark.parametrize("writes", [{"encode": pickle.dumps}, {"encode": compact, "price": "500"}], ids=["format", "type"])
def test_a_few_incompatible_keys_are_found_among_those_of_a_run(preheat, redis, is_proved, writes):
    cache(redis, range(1, 11) if is_proved else [])
    run(preheat)
    cache(redis, range(500, 505), **writes)
    found = run(preheat, expect=3)["tiers"][0]["compare"]
    assert (found["finding"], found["keys"]["incompatible"]) == ("incompatible", 5)


@pytest.mark.parametrize("encode, ids", [(compact, range(1, 6)), (json.dumps, range(500, 505))],
                         ids=["by fingerprint", "by spelling"])
def test_an_unproved_run_does_not_hide_the_application_s_data(preheat, redis, encode, ids):
    wrong = tier(query="SELECT id, name, price / 100 AS price FROM items ORDER BY id")
    run(preheat, wrong)
    cache(redis, ids, encode)
    assert "price differs in 5" in run(preheat, wrong, expect=3)["error"]
    assert run(preheat)["proof"] == "proved"


def test_a_busy_cache_raises_no_alarm(preheat, redis, db, postgres):
    writer, turns = postgres.database(db.url.rpartition("/")[2]), iter(range(10**9))

    def application():
        changed = next(turns) * 7 % ROWS + 1
        writer("UPDATE items SET price = price + 1 WHERE id = %s", changed)
        redis("DEL", f"item:{changed}")
        read = changed * 3 % ROWS + 1
        cache(redis, [read], price=writer.value("SELECT price FROM items WHERE id = %s", read))

    cache(redis, range(1, 51))
    with Background(application, 0.002):
        for command in ("run", "refresh", "run"):
            assert run(preheat, command=command)["proof"] == "proved"
    writer.close()


def test_follow_keeps_the_record_too(offline, redis, own):
    db = own(Postgres("wal_level=logical")).admin
    make_items(db, 20)
    db("CREATE PUBLICATION preheat FOR ALL TABLES")
    servers, ready = ["--redis", redis.url, "--postgres", db.url], offline.directory / "ready"
    redis("SET", "item:1", '{"id": 1, "name": "the only copy"}')
    assert "has no TTL" in offline("follow", offline.plan(), *servers, expect=3)["error"]
    redis("DEL", "item:1")
    job = offline.start("follow", "plan.yaml", *servers, "--ready-file", ready)
    wait_for(ready.exists)
    db("UPDATE items SET name = 'new'")
    wait_for(lambda: all(b"new" in (value or b"") for value in redis.each("GET", redis.keys())))
    job.process.terminate()
    assert job.finish(expect=None)["proof"] == "unproved"
    assert run(offline, tier(value={"format": "pickle"}), arguments=servers)["proof"] == "unproved"


def test_tiers_with_one_template_do_not_contradict_each_other(preheat):
    tiers = tier(name="hot", hot_keys=[1], value={"format": "hash"}), tier()
    for arguments in ([], ["--shard", "0/2"], ["--shard", "1/2"], []):
        assert run(preheat, *tiers, arguments=arguments)["proof"] == "unproved"


def test_a_key_of_another_kind_that_fits_the_template_is_no_alarm(preheat, redis):
    for i in range(1, 21):
        redis("SET", f"item:item {i}:reviews", "[4, 5]", "EX", 600)
    for _ in range(2):
        run(preheat, tier(key="item:{name}", hot_keys=["item 1"], query="SELECT * FROM items WHERE name = ANY($1)"))


def test_a_damaged_record_is_no_record(preheat, redis):
    run(preheat)
    (record,) = redis("KEYS", "preheat:*")
    for damaged in (redis("GET", record)[:30], b"preheat1" + b"\xff" * 40, b""):
        redis("SET", record, damaged)
        assert run(preheat)["tiers"][0]["compare"]["finding"] == "same"


STOCK = tier(key="stock:{id}", query="SELECT id, 101 AS stock FROM items", value={"format": "column", "column": "stock"})


@pytest.mark.parametrize("compare", [{}, {"compare": "warn"}, {"compare": "off"}], ids=str)
def test_keys_without_a_ttl_stop_until_the_plan_says_what_to_do(preheat, redis, compare):
    redis("MSET", *(word for i in range(1, 21) for word in (f"stock:{i}", 101 if i > 1 else 0)))
    for command in ("run", "refresh"):
        outcome = run(preheat, STOCK, command=command, write=compare, expect=3)
        assert "has no TTL" in outcome["error"] and "existing: keep" in outcome["hint"] and redis("DBSIZE") == 20
    run(preheat, STOCK, write={**compare, "existing": "keep"})
    assert redis("GET", "stock:1") == b"0"
    run(preheat, STOCK, write={**compare, "existing": "overwrite"})
    assert redis("GET", "stock:1") == b"101"


def test_ttls_are_looked_for_where_the_job_writes(preheat, redis, own):
    other = own(Redis())
    other("SET", "stock:1", 101)
    run(preheat, STOCK, arguments=["--compare-with", other.url])
    redis("SET", "stock:1", 0)
    assert "has no TTL" in run(preheat, STOCK, arguments=["--compare-with", other.url], expect=3)["error"]


def test_keys_without_a_ttl_that_the_plan_leaves_or_wrote_do_not_stop(preheat, redis):
    redis("MSET", "item:9999", "a guest's", "item:next_id", 7)
    for grace in ("forever", "forever", "1h"):
        run(preheat, tier(logical_expiry={"grace": grace}))
    assert redis("GET", "item:9999") == b"a guest's"


def test_a_second_copy_stops_once_the_application_has_moved(offline, redis, own):
    old = own(Redis())
    for i in range(50):
        old("HSET", f"cart:{i}", "tea", 1)

    def copy(expect=0, **write):
        plan = {"write": write, "tiers": [{"name": "carts", "copy": {"from": old.url}}]}
        return offline("run", offline.write("plan.yaml", json.dumps(plan)), "--redis", redis.url, expect=expect)

    copy()
    copy()
    redis("HSET", "cart:7", "tea", 2)
    assert '"cart:7" has another value' in copy(expect=3)["error"]
    copy(existing="keep")
    assert redis("HGET", "cart:7", "tea") == b"2"
    copy(existing="overwrite")
    assert redis("HGET", "cart:7", "tea") == b"1"


def test_a_rerun_is_no_alarm_once_a_hashs_null_fields_are_filled(preheat, db):
    db("CREATE TABLE notes AS SELECT g AS id, NULL::text AS note FROM generate_series(1, 400) g")
    plan = preheat.plan(tier(query="SELECT * FROM notes", value="hash"))
    preheat("run", plan, "--shard", "0/2")  # a shard leaves no fingerprints
    db("UPDATE notes SET note = 'filled'")
    assert preheat("run", plan).counts("written") == (400,)


WRONG = tier(query="SELECT id, name, price / 100 AS price FROM items ORDER BY id")


def test_the_application_s_keys_count_beyond_the_first_of_an_unproved_run(preheat, redis, db):
    run(preheat, WRONG)
    db("UPDATE items SET price = 600")
    for arguments in (["--shard", "0/2"], ["--shard", "1/2"], [], []):
        assert run(preheat, WRONG, arguments=arguments)["proof"] == "unproved"
    cache(redis, range(300, ROWS + 1), compact, price=600)
    assert "price differs" in run(preheat, WRONG, expect=3)["error"]
    assert json.loads(redis("GET", "item:400"))["price"] == 600


def test_a_hash_with_a_field_that_no_run_wrote_is_the_application_s(preheat, redis):
    run(preheat, tier(value="hash"))
    redis("DEL", *redis.keys())
    for i in range(300, 320):
        redis("HSET", f"item:{i}", "id", i, "name", f"item {i}", "extra", "x")
        redis("EXPIRE", f"item:{i}", 600)
    assert "extra" in run(preheat, tier(query="SELECT id, name FROM items", value="hash"), expect=3)["error"]


@pytest.mark.parametrize("prefix", ["session:", "stock:"])
def test_one_key_without_a_ttl_is_found_among_many_that_have_one(preheat, redis, prefix):
    redis("EVAL", "for i = 1, 40000 do redis.call('SET', ARGV[1] .. i, 101, 'EX', 600) end", 0, prefix)
    redis("SET", "stock:500", 0)
    assert '"stock:500" has no TTL' in run(preheat, STOCK, expect=3)["error"]
    assert redis("GET", "stock:500") == b"0"


@pytest.mark.parametrize("command", [["run"], ["refresh", "--changed"]], ids=" ".join)
def test_stale_keys_with_no_record_need_one_run_that_only_warns(preheat, redis, db, command):
    cache(redis, LISTED, compact, price=400)
    hint = preheat(*command, preheat.plan(), expect=3)["hint"]
    assert "just stale" in hint and "run once with write: {compare: warn}, then take that out" in hint
    preheat(*command, preheat.plan(write={"compare": "warn"}))
    db("UPDATE items SET price = 600")
    preheat(*command, preheat.plan())


def test_white_space_and_comments_are_no_edit(preheat, redis, db):
    cache(redis, range(1, 51))
    run(preheat, tier(query="SELECT id,name,price FROM items WHERE name <> 'a b'"))
    db("UPDATE items SET price = 600")
    run(preheat, tier(query="SELECT id,name,price FROM items WHERE name <> 'a  b'"), expect=3)
    spaced = "SELECT id, name, /* cents */ price\n  FROM items WHERE name<>'a b' -- all"
    assert run(preheat, tier(query=spaced))["proof"] == "proved"


@pytest.mark.parametrize("odd", ['{"error":"not found"}', "oops"])
def test_one_odd_key_stops_a_plan_only_where_it_is_alone(preheat, redis, odd):
    redis("SET", "item:6", odd, "EX", 600)
    run(preheat, expect=3)
    redis("DEL", "item:6")
    run(preheat)
    redis("SET", "item:6", odd, "EX", 600)
    assert run(preheat)["proof"] == "unproved"


def test_a_column_that_is_new_on_every_read_may_differ(preheat, redis):
    cache(redis, range(1, 51), luck=0.5)
    lucky = tier(query="SELECT *, random() AS luck FROM items")
    assert run(preheat, lucky)["proof"] == "proved"
    run(preheat, lucky, command="verify")
    run(preheat, lucky, command="verify", arguments=["--exact"], expect=3)


@pytest.mark.parametrize("value", ["json", "hash", {"format": "column", "column": "price"},
                                   {"format": "zset", "member": "name", "score": "price"}], ids=str)
def test_verify_honours_may_differ(preheat, db, value):
    items, write = tier(value=value), {"may_differ": ["price"]}
    run(preheat, items)
    db("UPDATE items SET price = 600")
    run(preheat, items, command="verify", write=write)
    run(preheat, items, command="verify", write=write, arguments=["--exact"], expect=3)
    run(preheat, items, command="verify", write={"may_differ": ["id"]}, expect=3)


@pytest.mark.parametrize("command, prefix, ttl", [("run", "", []), ("run", "", ["EX", 600]), ("run", "app:", ["EX", 600]),
                                                  ("verify", "", [])], ids=["no TTL", "data", "misnamed", "verify"])
def test_a_stop_does_not_show_a_session_s_key(preheat, redis, db, command, prefix, ttl):
    ids = [row[0] for row in db("SELECT md5(id::text) FROM items WHERE id <= 20")]
    for sid in ids:
        redis("SET", f"{prefix}session:{sid}", json.dumps({"sid": sid, "price": 500 if prefix else 1}), *ttl)
    sessions = tier(key="session:{sid}", query="SELECT md5(id::text) AS sid, price FROM items WHERE id <= 20")
    outcome = run(preheat, sessions, command=command, arguments=["--termination-log", "end.txt"], expect=3)
    told = outcome["error"] + outcome["hint"] + (preheat.directory / "end.txt").read_text()
    assert "session:*" in told and not any(sid in told for sid in ids)
