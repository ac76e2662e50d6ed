"""What a key holds, and for how long; `preview` and `verify`."""

import calendar
import collections
import json
import os
from decimal import Decimal

import pytest
from support.harness import make_items, tier

VALUES = r"""
    true, false, NULL::int, (-32768)::int2, 9223372036854775807, 0.1::float8 + 0.2, 1e30::float4, '-0'::float8,
    'NaN'::float8, '-Infinity'::float4, 'NaN'::numeric, 12345678901234567890.12345678901234567890,
    E'q" b\\ \n\r\t\b\f\x01\x7f 漢字 🎉 \\N', '', 'ab'::char(4), 'n'::name, 'c'::"char", '\x00ff0d0a'::bytea,
    gen_uuid(), '2026-03-01'::date, '0044-03-15 BC'::date, 'infinity'::date,
    '2026-03-01 01:02:03.5'::timestamp, '2026-07-01 01:02:03+00'::timestamptz, '1800-01-01 00:00+00'::timestamptz,
    '0044-03-15 12:00+00 BC'::timestamptz, '0044-03-15 12:00 BC'::timestamp, '-infinity'::timestamptz,
    '12:00:01'::time, '12:00+02'::timetz, '1 mon 2 days 03:00'::interval, 12.5::money,
    E'{"a":\n [1, 2.50]}'::json, '{"b": 1e400, "a": null}'::jsonb, 'null'::jsonb, ARRAY[[1, NULL], [3, 4]],
    ARRAY['a b', NULL, '"'], ARRAY['2026-01-01 00:00+00'::timestamptz], 'glad'::mood, ARRAY['glad'::mood], 5::positive,
    ROW(1, 'x')::pair, int4range(1, 5), '10.0.0.1/8'::inet, point(1, 2), B'101', 26::oid, NULL::mood
"""


def exact(text):
    return json.loads(text, parse_float=Decimal)


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Kolkata", "America/New_York"])
@pytest.mark.parametrize("hot_keys", [{}, {"hot_keys": [1]}])
def test_json_equals_row_to_json_for_every_type(preheat, db, redis, timezone, hot_keys):
    db("CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN positive AS int; CREATE TYPE pair AS (a int, b text);"
       "CREATE FUNCTION gen_uuid() RETURNS uuid RETURN md5('x')::uuid")
    db(f"CREATE TABLE items AS SELECT * FROM (VALUES (1, {VALUES})) v(id, \"odd \"\"Name\")")
    name = db.value("SELECT current_database()")
    for setting in ("DateStyle = 'German'", "extra_float_digits = -3", "bytea_output = 'escape'"):
        db(f"ALTER DATABASE {name} SET {setting}")
    preheat("run", preheat.plan(tier(**hot_keys), postgres={"timezone": timezone}))
    db("SET TimeZone = %s", timezone)
    assert exact(redis("GET", "item:1")) == exact(db.value("SELECT row_to_json(items)::text FROM items"))


@pytest.mark.parametrize("hot_keys", [{}, {"hot_keys": {"query": "SELECT id FROM items"}}])
def test_any_bytes_come_back_and_run_no_command(preheat, db, redis, hot_keys):
    rows = {"漢字 🎉": b"\x00\xff\r\n", 'a"b\'c %s %n': b"%s", "x\r\nFLUSHALL\r\n": b"\r\n*1\r\n$8\r\nFLUSHALL\r\n", "\\N\t": b""}
    db("CREATE TABLE items (id text, body bytea)")
    for row in rows.items():
        db("INSERT INTO items VALUES (%s, %s)", *row)
    plan = preheat.plan(tier(value={"format": "column", "column": "body"}, **hot_keys))
    preheat("run", plan)
    assert {key.decode()[5:]: redis("GET", key) for key in redis.keys()} == rows
    assert redis.calls("flushall") == 0
    preheat("verify", plan)


def test_columns_picks_and_orders_fields(preheat, db, redis):
    preheat("run", preheat.plan(tier(query="SELECT 1 AS id, 2 AS a, 3 AS b", value={"columns": ["b", "a"]})))
    assert redis("GET", "item:1") == b'{"b":3,"a":2}'


def ttls_written(preheat, redis, *arguments):
    """The TTL arguments as Redis got them, by key, in order."""
    redis.client.config_set("slowlog-log-slower-than", 0)
    redis.client.config_set("slowlog-max-len", 100000)
    redis.client.slowlog_reset()
    preheat("run", *arguments)
    commands = [entry["command"].split() for entry in reversed(redis.client.slowlog_get(100000))]
    return {words[1]: int(words[2]) for words in commands if words[0] == b"SETEX"}


@pytest.mark.parametrize("ttl, low, high", [
    ({"base": 1000, "jitter": 0.2}, 1000, 1200), ({"base": 1000, "jitter": "50s", "spread": "both"}, 950, 1050),
    ({"base": 1000, "jitter": "10%", "spread": "down", "min": 940}, 940, 1000), ({"base": 1000, "jitter": 0}, 1000, 1000),
    ({"base": "1s", "jitter": 0.99, "spread": "down"}, 1, 1),
])
def test_ttls_are_even_over_their_range(preheat, db, redis, ttl, low, high):
    make_items(db, 3000)
    db("DELETE FROM items WHERE id % 3 = 0")
    ttls = ttls_written(preheat, redis, preheat.plan(tier(hot_keys=preheat.ids(range(1, 3001)), ttl=ttl)))
    counts = collections.Counter(ttls.values())
    assert len(ttls) == 2000 and sorted(counts) == list(range(low, high + 1))
    assert max(counts.values()) - min(counts.values()) <= 1


def test_a_seed_repeats_the_ttls(preheat, db, redis):
    make_items(db, 50)
    plan = preheat.plan()
    first, again, other = (ttls_written(preheat, redis, plan, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len({tuple(ttls_written(preheat, redis, plan).values()) for _ in range(3)}) > 1


def test_steps_are_cumulative_and_hottest_first(preheat, db, redis):
    make_items(db, 95)
    plan = preheat.plan(tier(name="hot", hot_keys=[90, 80, 70]),
                        tier(query="SELECT * FROM items WHERE id < 70 ORDER BY id DESC"), rollout=[2, "50%", {"keys": "100%"}])
    assert list(ttls_written(preheat, redis, plan)) == [b"item:%d" % i for i in [90, 80, 70, *range(69, 0, -1)]]
    assert [(s["keys_percent"], s["written"]) for s in preheat("run", plan)["steps"]] == [(2, 2), (50, 34), (100, 36)]


def test_keep_leaves_a_newer_value(preheat, db, redis):
    make_items(db, 3)
    redis.client.setex("item:2", 5000, "newer")
    assert preheat("run", preheat.plan(write={"existing": "keep", "compare": "off"})).counts("written", "kept") == (2, 1)
    assert redis("GET", "item:2") == b"newer" and redis("TTL", "item:2") > 4900


def test_preview_shows_exact_keys_and_writes_nothing(preheat, db, redis):
    make_items(db, 100)
    plan = preheat.plan(tier(key="users::{id}", hot_keys=[7, 8, 500]), tier(name="rest"), rollout=[10, 100])
    report = preheat("run", plan, "--dry-run")
    assert report.counts("planned", "keys", "missing") == (103, 102, 1)
    assert [step["keys"] for step in report["steps"]] == [10, 92]
    assert report["tiers"][0]["samples"][0]["value"] == '{"id":7,"name":"item 7"}'
    assert sum(bucket["keys"] for bucket in report["expiries"]["buckets"]) == 102
    text = preheat("preview", plan, text=True, env={"PREHEAT_REDIS_URL": ""}).stdout
    assert '"users::7"' in text and "###" in text
    assert redis.client.dbsize() == 0


def test_verify_finds_each_kind_of_fault(preheat, db, redis):
    make_items(db, 50)
    plan = preheat.plan()
    preheat("run", plan)
    redis.client.delete("item:1", "item:3")
    db("UPDATE items SET name = 'new' WHERE id = 2")
    redis("LPUSH", "item:3", "x")
    redis("EXPIRE", "item:3", 100)
    redis("PERSIST", "item:4")
    report = preheat("verify", plan, expect=3)
    assert report.counts("checked", "absent", "different", "wrong_type", "no_ttl") == (50, 1, 1, 1, 1)
    assert report["status"] == "blocked" and '"item:2" is different from its row' in report["findings"]


def test_a_sample_respects_which_tier_won(preheat, db):
    make_items(db, 400)
    plan = preheat.plan(tier(name="hot", hot_keys=list(range(1, 201)), value={"columns": ["id"]}), tier())
    preheat("run", plan)
    report = preheat("verify", plan, "--sample", 40, "--seed", 1)
    assert report["tiers"][0]["checked"] == 20 and sum(report.counts("checked", "duplicate")) == 40


@pytest.mark.parametrize("data", ["1e400", r'"\ud800"', "[" * 3000 + "]" * 3000, r'{"stamp": 1, "a": "\\\"}"}'],
                         ids=["huge", "surrogate", "deep", "decoy"])
def test_the_stamp_is_read_whatever_the_data_holds(preheat, redis, data):
    plan = preheat.plan(tier(query=f"SELECT 1 AS id, '{data}'::json AS v", logical_expiry={"grace": "1m", "field": "stamp"}),
                        write={"existing": "overwrite", "compare": "off"})
    preheat("run", plan)
    preheat("verify", plan)
    assert preheat("refresh", plan).counts("written", "kept") == (0, 1)
    for stored, written in [('{ "st\\u0061mp" : 9e12 , "data": %s}', 0), ('{"stamp": 1, "data": %s}', 1),
                            ('{"stamp": 9e12, "data": %s', 1), ('{"data": [%s, {"stamp": 9e12}]}', 1)]:
        redis("SET", "item:1", stored % data)
        assert preheat("refresh", plan).counts("written") == (written,), stored


@pytest.mark.parametrize("kind, sign, is_bad", [("bigint", "", True), ("numeric", "-", True), ("float8", "", False)])
def test_a_score_that_redis_would_round_is_a_bad_row(preheat, redis, kind, sign, is_bad):
    query = f"SELECT 7 AS id, 'm' || g AS name, {sign}(9007199254740990 + g)::{kind} AS rank FROM generate_series(1, 9) g"
    plan = preheat.plan(tier(query=query, value={"format": "zset", "member": "name", "score": "rank"}))
    report = preheat("run", plan, expect=int(is_bad))
    assert redis("ZCARD", "item:7") == (0 if is_bad else 9)
    assert not is_bad or all(word in report["error"] for word in ('"item:7"', "2^53"))


@pytest.mark.skipif(not os.path.exists("/usr/share/zoneinfo/right/UTC"), reason="needs the zones that count leap seconds")
def test_leap_seconds_in_the_jobs_time_zone_move_no_time(preheat, redis):
    timed = tier(query="SELECT 1 AS id, timestamptz '2026-03-01 12:00:00Z' AS at", cache="go-redis-cache")
    preheat("run", preheat.plan(timed), env={"TZ": "right/UTC"})
    assert b"\xd6\xff" + calendar.timegm((2026, 3, 1, 12, 0, 0)).to_bytes(4, "big") in redis("GET", "item:1")
