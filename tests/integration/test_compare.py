"""write.compare, against values that Python's own json, pickle and zlib wrote."""

import json
import pickle
import zlib
from xml.etree import ElementTree

import pytest
from support.harness import make_items, rows_read, tier
from support.servers import Redis
from support.topologies import Cluster, Twemproxy

BLOCK = {"compare": "block"}
LISTED = list(range(1, 41))


def row(i):
    return {"id": i, "name": f"item {i}"}


def fill(redis, encode=json.dumps, key="item:{}", ids=range(1, 21)):
    redis("MSET", *(word for i in ids for word in (key.format(i), encode(row(i)))))


def compare(preheat, *tiers, command="preview", expect=0, arguments=(), **fields):
    plan = preheat.plan(*(tiers or [tier(hot_keys=LISTED)]), **{"write": BLOCK, **fields})
    return preheat(command, plan, *arguments, expect=expect)["tiers"][-1].get("compare")


def fill_with_sessions(redis):
    redis("EVAL", "for i=1,30000 do redis.call('SET','session:'..i,'x') end", 0)


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 100)


@pytest.mark.parametrize("encode, key, finding, named, hint", [
    (lambda r: json.dumps({**r, "tags": []}), "item:{}", "incompatible", "tags", "tags"),
    (lambda r: json.dumps({**r, "id": str(r["id"])}), "item:{}", "incompatible", "id", "node-pg"),
    (pickle.dumps, "item:{}", "incompatible", "pickle", "format: pickle"),
    (pickle.dumps, ":1:item:{}", "misnamed", "item:", "cache: django"),
    (json.dumps, "item_{}", "misnamed", "item:", 'key: "item_{id}"'),
    (json.dumps, "items:{}", "misnamed", "item:", 'key: "items:{id}"'),
    (json.dumps, "shop:item:{}", "misnamed", "item:", 'key: "shop:item:{id}"'),
])
def test_a_wrong_plan_is_blocked_before_any_tier_is_written(preheat, redis, encode, key, finding, named, hint):
    fill(redis, encode, key)
    for wrong in (tier(hot_keys=LISTED), tier()):
        found = compare(preheat, tier(name="first", key="first:{id}"), wrong, command="run", expect=3)
        assert found["finding"] == finding and named in found["reason"] and hint in found["hint"], found
        assert redis("DBSIZE") == 20 and redis.calls("setex") == 0


def test_the_finding_is_printed_with_the_tiers_and_above_the_filters(preheat, redis):
    fill(redis)
    plan = preheat.plan(tier(hot_keys=LISTED), write=BLOCK, blooms=[{"key": "bf", "query": "SELECT id FROM items"}])
    _, tiers, filters, *_ = preheat("run", plan, text=True).stdout.split("\n\n")
    assert tiers.startswith("  tier ") and tiers.splitlines()[-1].startswith("  compare ")
    assert filters.startswith("  Bloom filter ") and "compare" not in filters


def test_a_plural_in_the_plan_is_misnamed(preheat, redis):
    fill(redis)
    assert 'key: "item:{id}"' in compare(preheat, tier(key="items:{id}"), expect=3)["hint"]


def test_hashes_over_strings(preheat, redis):
    fill(redis)
    found = compare(preheat, tier(value={"format": "hash"}), command="refresh", expect=3)
    assert "string in Redis and a hash" in found["reason"] and found["hint"] == "remove value.format"


def test_the_default_warns_and_off_reads_nothing(preheat, redis):
    fill(redis, pickle.dumps)
    assert compare(preheat, write={"compare": "off"}) is None and redis.calls("scan") == redis.calls("get") == 0
    report = preheat("run", preheat.plan())
    assert report.counts("written") == (100,) and "format: pickle" in report["warnings"][0]


def test_a_right_plan_passes_among_markers_changes_and_an_odd_key(preheat, redis, db):
    fill(redis, lambda r: json.dumps(r, sort_keys=True, indent=1))
    assert compare(preheat)["finding"] == "same"
    db("UPDATE items SET name = CASE WHEN id < 4 THEN NULL ELSE 'renamed' END WHERE id < 9")
    redis("MSET", "item:9", zlib.compress(json.dumps(row(9)).encode()), "item:10", pickle.dumps(row(10)),
          "item:count", "100", *(word for i in range(21, 50) for word in (f"item:{i}", "null" if i % 2 else "__NULL__")))
    found = compare(preheat, command="run")
    assert found["finding"] == "changed"
    assert {name: count for name, count in found["keys"].items() if count} == {"same": 11, "changed": 8, "incompatible": 1}


def test_a_wider_plan_goes_on_with_a_warning(preheat, redis, db):
    fill(redis)
    db("ALTER TABLE items ADD secret text DEFAULT 's'")
    report = preheat("run", preheat.plan(write=BLOCK))
    assert report["tiers"][0]["compare"]["fields"] == ["secret"] and "secret" in report["warnings"][0]


def test_a_field_that_is_mostly_null_still_shows_its_fault(preheat, redis, db):
    db("ALTER TABLE items ADD stock int; UPDATE items SET stock = 5 WHERE id < 5")
    fill(redis, lambda r: json.dumps({**r, "stock": "5" if r["id"] < 5 else None}), ids=LISTED)
    assert compare(preheat, expect=3)["fields"] == ["stock"]


def test_an_earlier_wrong_run_does_not_hide_the_application(preheat, redis):
    compare(preheat, command="run")
    fill(redis, pickle.dumps, ids=range(41, 49))
    assert compare(preheat, expect=3)["keys"]["incompatible"] == 8


def test_keys_of_another_kind_are_not_misnamed(preheat, redis):
    fill(redis, lambda r: r["id"] * 3, "views:item:{}")
    fill(redis, lambda r: json.dumps({"id": r["id"], "stars": 4}), "review:item:{}")
    assert compare(preheat)["finding"] == "unknown"


def test_a_few_keys_in_a_large_keyspace_are_found_by_one_query(preheat, redis, db):
    db("CREATE EXTENSION pg_stat_statements")
    fill_with_sessions(redis)
    fill(redis, pickle.dumps, ids=[1, 2, 3])
    report = preheat("run", preheat.plan())
    assert report["tiers"][0]["compare"]["keys"]["incompatible"] == 3
    assert rows_read(db) == 100 and redis.calls("scan") <= 10 and report.counts("written") == (100,)


def test_keys_far_from_a_query_s_first_rows(preheat, redis, db):
    db("INSERT INTO items SELECT g, 'item ' || g FROM generate_series(101, 30000) g; ANALYZE items")
    fill(redis, ids=range(29001, 29021))
    report = preheat("run", preheat.plan(write=BLOCK))
    assert report["tiers"][0]["compare"]["keys"]["same"] == 20 and redis("DBSIZE") == 30000


def test_huge_values_are_not_read(preheat, redis):
    fill(redis, lambda r: "x" * 2_000_000, ids=[1, 2])
    assert "too large" in compare(preheat)["reason"] and redis.calls("get") == 0


def test_own_reads_are_not_traffic(preheat, redis):
    fill(redis)
    report = preheat("run", preheat.plan())
    assert redis.client.info("stats")["keyspace_hits"] >= 20
    assert report["tiers"][0]["compare"]["sampled"] == 20
    assert report["final_gate"]["lookups"] == 0 and not any("serving traffic" in it for it in report["warnings"])


def test_denied_reads_are_unknown(preheat, redis):
    fill(redis, pickle.dumps)
    redis("ACL", "SETUSER", "default", "-get", "-scan", "-type", "-memory")
    found = compare(preheat, command="run")
    assert found["finding"] == "unknown" and "denies" in found["reason"]


def test_through_a_proxy(preheat, own):
    proxy = own(Twemproxy())
    preheat.env["PREHEAT_REDIS_URL"] = proxy.url
    compare(preheat, command="run", redis={"proxy": True})
    assert compare(preheat, redis={"proxy": True})["keys"]["same"] == 40
    found = compare(preheat, tier(value={"format": "hash"}), redis={"proxy": True}, expect=3)
    assert "not a hash" in found["reason"] and not any(node.calls("type") for node in proxy.nodes)


def test_on_a_cluster(preheat, own):
    preheat.env["PREHEAT_REDIS_URL"] = own(Cluster()).url
    compare(preheat, command="run")
    assert compare(preheat, tier(value={"format": "pickle"}), expect=3)["keys"]["incompatible"] == 40


def test_collections_copies_and_envelopes_match_their_own_run(preheat):
    grouped = "SELECT id % 10 AS id, id AS n, name FROM items"
    plan = preheat.plan(
        tier(name="copies", copies=2, logical_expiry={"grace": "1h"}),
        tier(name="hash", key="h:{id}", value={"format": "hash"}),
        tier(name="zset", key="z:{id}", query=grouped, value={"format": "zset", "member": "name", "score": "n"}),
        tier(name="many", key="m:{id}", query=grouped + " ORDER BY n", value={"rows": "many"}),
        tier(name="hashed", key="d:{id|md5}"), write=BLOCK)
    assert {it["compare"]["finding"] for it in preheat("run", plan)["tiers"]} == {"unknown"}
    assert [it["compare"]["finding"] for it in preheat("run", plan)["tiers"]] == ["same"] * 5


def test_compare_with_another_redis(preheat, redis, own):
    old = own(Redis())
    fill(old, pickle.dumps)
    assert compare(preheat, command="run", expect=3, arguments=["--compare-with", old.url])["sampled"] == 20
    assert redis("DBSIZE") == 0
    compare(preheat, expect=2, arguments=["--compare-with", "http://nowhere"])
    url = old.url
    old.stop()
    report = preheat("run", "plan.yaml", "--compare-with", url)
    assert report["tiers"][0]["compare"]["finding"] == "unknown" and "--compare-with" in report["not_checked"][0]


def test_refresh_warns_of_a_missing_field(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "tags": []}))
    assert compare(preheat, command="refresh", write={"compare": "warn"})["fields"] == ["tags"]


def test_a_shard_compares_only_with_block(preheat, redis):
    fill(redis, pickle.dumps)
    assert compare(preheat, command="run", arguments=["--shard", "1/2"], expect=3)["finding"] == "incompatible"
    assert compare(preheat, command="run", arguments=["--shard", "1/2"], write={"compare": "warn"})["sampled"] == 0


def test_a_blocked_refresh_stays_blocked(preheat, redis):
    fill(redis, pickle.dumps)
    job = preheat.start("refresh", preheat.plan(write=BLOCK), "--every", "100ms")
    job.await_log("blocked before the first write", 2)
    assert redis.calls("setex") == 0


def test_every_report_has_the_finding(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "name": "private", "tags": []}))
    text = preheat("run", preheat.plan(write=BLOCK), "--junit", "j.xml", "--metrics", "m.prom", text=True, expect=3)
    assert "incompatible (20 of 20 keys)" in text.stdout and "private" not in text.stdout + text.stderr
    assert 'finding="incompatible"} 1' in (preheat.directory / "m.prom").read_text()
    failed = ElementTree.parse(preheat.directory / "j.xml").find(".//testcase[failure]")
    assert failed.get("name").startswith("tier ") and "tags" in failed.find("failure").get("message")
