"""write.compare, against values that Python's own json, pickle and zlib wrote."""

import gzip
import json
import pickle
import zlib
from xml.etree import ElementTree

import pytest
import yaml
from redis.cluster import RedisCluster
from support.harness import make_items, rows_read, tier
from support.servers import Redis
from support.topologies import Cluster, Twemproxy

WARN = {"compare": "warn"}
LISTED = list(range(1, 41))


def row(i):
    return {"id": i, "name": f"item {i}"}


def fill(redis, encode=json.dumps, key="item:{}", ids=range(1, 21)):
    pipeline = redis.client.pipeline(transaction=False)
    for i in ids:
        pipeline.set(key.format(i), encode(row(i)), ex=600)
    pipeline.execute()


def compare(preheat, *tiers, command="preview", expect=0, arguments=(), **fields):
    plan = preheat.plan(*(tiers or [tier(hot_keys=LISTED)]), **fields)
    return preheat(command, plan, *arguments, expect=expect)["tiers"][-1].get("compare")


def fill_with_sessions(redis):
    redis("EVAL", "for i=1,30000 do redis.call('SET','session:'..i,'x','EX',600) end", 0)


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
    plan = preheat.plan(tier(hot_keys=LISTED), blooms=[{"key": "bf", "query": "SELECT id FROM items"}])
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


def test_warn_goes_on_and_off_reads_no_value(preheat, redis):
    fill(redis, pickle.dumps)
    redis("CONFIG", "RESETSTAT")
    assert compare(preheat, write={"compare": "off"}) is None and redis.calls("get") == 1  # of the record
    assert compare(preheat, write={"compare": "off", "existing": "overwrite"}) is None and redis.calls("scan") == 1
    report = preheat("run", preheat.plan(write=WARN))
    assert report.counts("written") == (100,) and "format: pickle" in report["warnings"][0]


def test_a_right_plan_passes_among_markers_changes_and_an_odd_key(preheat, redis, db):
    fill(redis, lambda r: json.dumps(r, sort_keys=True, indent=1))
    assert compare(preheat)["finding"] == "same"
    db("UPDATE items SET name = CASE WHEN id < 4 THEN NULL ELSE 'renamed' END WHERE id < 9")
    fill(redis, lambda r: zlib.compress(json.dumps(r).encode()), ids=[9])
    fill(redis, pickle.dumps, ids=[10])
    fill(redis, lambda r: "null" if r["id"] % 2 else "__NULL__", ids=range(21, 50))
    redis("SET", "item:count", "100")
    found = compare(preheat, command="run")
    assert (found["finding"], found["proof"]) == ("changed", "proved")
    assert {name: count for name, count in found["keys"].items() if count} == {"same": 11, "changed": 8, "incompatible": 1}


def hinted(outcome):
    """The setting that the hint ends with."""
    return yaml.safe_load(outcome["hint"].rpartition("set write: ")[2])


def test_a_wider_plan_stops_and_its_cell_stays_private(preheat, redis, db):
    fill(redis)
    db("ALTER TABLE items ADD password_hash text DEFAULT 'pbkdf2$secret'")
    outcome = preheat("run", preheat.plan(), expect=3)
    assert outcome["tiers"][0]["compare"]["finding"] == "wider" and redis.calls("setex") == 0
    assert "pbkdf2" not in outcome.stdout + outcome.stderr
    assert hinted(outcome) == {"may_differ": ["password_hash"]}
    assert preheat("run", preheat.plan(write=hinted(outcome)))["proof"] == "proved"


def test_may_differ_lets_a_field_be_dropped_but_not_change_its_type(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "viewCount": 3}))
    assert compare(preheat, write={"may_differ": ["view_count"]})["finding"] == "same"
    fill(redis, lambda r: json.dumps({**r, "id": str(r["id"])}))
    assert compare(preheat, write={"may_differ": ["id"]}, expect=3)["finding"] == "incompatible"


def test_a_field_that_differs_in_most_keys_stops(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "price": r["id"] * 100}))
    wrong = tier(query="SELECT *, id * 100 / 100 AS price FROM items")
    outcome = preheat("run", preheat.plan(wrong), expect=3)
    assert "price differs in 20" in outcome["error"] and redis.calls("setex") == 0
    assert preheat("run", preheat.plan(wrong, write=hinted(outcome)))["proof"] == "proved"


def test_rows_that_have_changed_in_different_fields_go_on(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "a": int(r["id"] % 3 == 0), "b": int(r["id"] % 3 == 1)}))
    found = compare(preheat, tier(query="SELECT *, 0 AS a, 0 AS b FROM items"))
    assert found["keys"]["changed"] > 10 and found["proof"] == "proved"


def test_one_stale_key_neither_stops_nor_proves(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "name": "older"}), ids=[1])
    assert compare(preheat, command="run")["proof"] == "unproved"


def test_a_whole_table_where_the_application_keeps_twenty_rows(preheat, redis):
    redis("SET", "top", json.dumps([row(i) for i in range(1, 21)]), "EX", 600)
    top = tier(key="top", value={"rows": "many"})
    assert "20 in Redis and 100 in the plan" in compare(preheat, top, command="run", expect=3)["reason"]
    assert compare(preheat, {**top, "query": top["query"] + " LIMIT 20"})["proof"] == "proved"


@pytest.mark.parametrize("value, add, may_differ", [
    ({"format": "set", "member": "name"}, lambda i: ["SADD", f"g:{i}", "other"], "name"),
    ({"format": "list", "member": "name"}, lambda i: ["RPUSH", f"g:{i}", "other"], "name"),
    ({"format": "zset", "member": "name", "score": "n"}, lambda i: ["ZADD", f"g:{i}", 9, f"item {i}"], "n"),
    ({"format": "hash", "field": "name", "column": "n"}, lambda i: ["HSET", f"g:{i}", "private", 1], "name"),
])
def test_collections_that_differ_in_most_keys_stop(preheat, redis, value, add, may_differ):
    for i in range(1, 6):
        redis(*add(i))
        redis("EXPIRE", f"g:{i}", 600)
    grouped = tier(key="g:{id}", query="SELECT *, 1 AS n FROM items", value=value)
    outcome = preheat("run", preheat.plan(grouped), expect=3)
    assert hinted(outcome) == {"may_differ": [may_differ]} and "private" not in outcome.stdout + outcome.stderr
    preheat("run", preheat.plan(grouped, write=hinted(outcome)))


def test_most_keys_have_no_row(preheat, redis, db):
    fill(redis, ids=LISTED)
    db("DELETE FROM items WHERE id BETWEEN 5 AND 40")
    for wrong in (tier(hot_keys=LISTED, missing={"value": "null"}, max_missing="100%"), tier()):
        outcome = preheat("run", preheat.plan(wrong), expect=3)
        assert "36 of 40 keys have no row" in outcome["error"] and redis.calls("setex") == 0
    assert "36 of 40 keys" in preheat("run", preheat.plan(tier(hot_keys=[99])), expect=3)["error"]


def test_a_plan_for_some_of_the_cached_rows_goes_on(preheat, redis):
    fill(redis, ids=range(1, 101))
    for narrow in (tier(query="SELECT * FROM items ORDER BY id LIMIT 10"),
                   tier(hot_keys=list(range(1, 11)), query="SELECT * FROM items WHERE id = ANY($1) AND id < 11")):
        assert compare(preheat, narrow)["proof"] == "proved"


@pytest.mark.parametrize("encode, compress, code", [
    (lambda text: text, "zlib", 3), (gzip.compress, "zlib", 3), (zlib.compress, "none", 3), (zlib.compress, "zlib", 0)])
def test_compression_counts(preheat, redis, encode, compress, code):
    fill(redis, lambda r: encode(json.dumps(r).encode()))
    found = compare(preheat, tier(value={"compress": compress}), expect=code)
    assert code == 0 or ("compression" in found["reason"] and "compress" in found["hint"])


def test_an_application_that_compresses_only_some_values_reads_both(preheat, redis):
    fill(redis)
    fill(redis, lambda r: zlib.compress(json.dumps(r).encode()), ids=[1, 2])
    assert compare(preheat, tier(value={"compress": "zlib"}))["finding"] == "same"


@pytest.mark.parametrize("live, planned", [("v1:item:{}", "v2:item:{id}"), ("item:{}", "v2:item:{id}"),
                                           (":1:item:{}", ":2:item:{id}")])
def test_a_new_key_version_is_not_told_to_overwrite_the_live_keys(preheat, redis, live, planned):
    fill(redis, key=live)
    outcome = preheat("run", preheat.plan(tier(key=planned)), expect=3)
    assert "set key" not in outcome["hint"] and "set cache" not in outcome["hint"]
    assert "write: {compare: warn}" in outcome["hint"] and "follow" in outcome["hint"]


def test_keys_in_another_database_are_misnamed(preheat, redis):
    redis("EVAL", "redis.call('SELECT',2) redis.call('SET','item:1','x') redis.call('SET','item:2','y')", 0)
    assert compare(preheat)["proof"] == "unproved"
    fill(redis)
    redis("SWAPDB", 0, 3)
    found = compare(preheat, command="run", expect=3)
    assert found["finding"] == "misnamed" and "URL with /3" in found["hint"] and redis("DBSIZE") == 0


def test_a_field_that_is_mostly_null_still_shows_its_fault(preheat, redis, db):
    db("ALTER TABLE items ADD stock int; UPDATE items SET stock = 5 WHERE id < 5")
    fill(redis, lambda r: json.dumps({**r, "stock": "5" if r["id"] < 5 else None}), ids=LISTED)
    assert compare(preheat, expect=3)["fields"] == ["stock"]


def test_an_earlier_wrong_run_does_not_hide_the_application(preheat, redis):
    fill(redis, lambda r: json.dumps(r, separators=(",", ":")), ids=LISTED)  # as a run that left no record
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
    report = preheat("run", preheat.plan(write=WARN))
    assert report["tiers"][0]["compare"]["keys"]["incompatible"] == 3
    assert rows_read(db) == 100 and redis.calls("scan") <= 10 and report.counts("written") == (100,)


def test_keys_far_from_a_query_s_first_rows(preheat, redis, db):
    db("INSERT INTO items SELECT g, 'item ' || g FROM generate_series(101, 30000) g; ANALYZE items")
    fill(redis, ids=range(29001, 29021))
    report = preheat("run", preheat.plan())
    assert report["tiers"][0]["compare"]["keys"]["same"] == 20 and len(redis.keys()) == 30000


def test_lists_far_from_a_split_tier_s_sample(preheat, redis, db):
    db("INSERT INTO items SELECT g, 'item ' || g FROM generate_series(101, 60000) g;"
       "ALTER TABLE items ADD post int; UPDATE items SET post = id / 3; CREATE INDEX ON items (post); ANALYZE items")
    lists = tier(key="post:{post}", query="SELECT * FROM items ORDER BY post, id", split_by="post", value={"rows": "many"})
    for post in range(7001, 7012):
        redis("SET", f"post:{post}", json.dumps([{**row(i), "post": post} for i in (3 * post, 3 * post + 2)]), "EX", 600)
    assert "members differ in 11" in compare(preheat, lists, command="run", expect=3)["reason"]


def test_huge_values_are_not_read(preheat, redis):
    fill(redis, lambda r: "x" * 2_000_000, ids=[1, 2])
    assert "too large" in compare(preheat)["reason"] and redis.calls("get") == 1  # of the record


def test_huge_members_behind_many_small_ones_are_not_read(preheat, redis):
    redis.client.zadd("item:1", {**{f"m{i}": i for i in range(900)}, b"x" * (4 << 20): 1000})
    redis("EXPIRE", "item:1", 600)
    ranks = tier(query="SELECT id, name, id AS n FROM items", value={"format": "zset", "member": "name", "score": "n"})
    assert "too large" in compare(preheat, ranks)["reason"] and redis.calls("zrange") == 0


def test_own_reads_are_not_traffic(preheat, redis):
    fill(redis)
    report = preheat("run", preheat.plan())
    assert redis.client.info("stats")["keyspace_hits"] >= 20
    assert report["tiers"][0]["compare"]["sampled"] == 20
    assert report["final_gate"]["lookups"] == 0 and not any("serving traffic" in it for it in report["warnings"])


def test_keys_that_may_not_be_read_stop(preheat, redis):
    redis("ACL", "SETUSER", "warmer", "on", "nopass", "~*", *"+info +eval +set +incrby +pexpire +del +setex +pttl".split())
    preheat.env["PREHEAT_REDIS_URL"] = redis.url.replace("//", "//warmer:x@")
    assert compare(preheat)["proof"] == "unproved"
    fill(redis, pickle.dumps)
    found = compare(preheat, command="run", expect=3)
    assert found["finding"] == "unknown" and "denies" in found["reason"] and redis.calls("setex") == 0
    assert compare(preheat, command="run", write=WARN)["proof"] == "unproved"


def test_through_a_proxy(preheat, own):
    proxy = own(Twemproxy())
    preheat.env["PREHEAT_REDIS_URL"] = proxy.url
    fields = {"redis": {"proxy": True}, "write": {"evict": "allow"}}
    hashes = tier(hot_keys=LISTED, value={"format": "hash"})
    for edited in (hashes, tier(hot_keys=LISTED)):
        assert compare(preheat, edited, command="run", **fields)["proof"] == "unproved"
    for node in proxy.nodes:
        node("FLUSHALL")
        fill(node)
    assert compare(preheat, **fields)["keys"]["same"] == 20
    found = compare(preheat, hashes, expect=3, **fields)
    assert "not a hash" in found["reason"] and not any(node.calls("type") for node in proxy.nodes)


def test_on_a_cluster(preheat, own):
    cluster = own(Cluster())
    preheat.env["PREHEAT_REDIS_URL"] = cluster.url
    for edited in (tier(value={"format": "pickle"}), tier()):
        assert compare(preheat, edited, command="run")["proof"] == "unproved"
    client = RedisCluster.from_url(cluster.url)
    for i in LISTED:
        client.set(f"item:{i}", pickle.dumps(row(i)), ex=600)
    assert compare(preheat, expect=3)["keys"]["incompatible"] == 40


def test_collections_copies_and_envelopes_match_what_a_run_wrote(preheat, redis):
    grouped = "SELECT id % 10 AS id, id AS n, name FROM items"
    plan = preheat.plan(
        tier(name="copies", copies=2, logical_expiry={"grace": "1h"}),
        tier(name="hash", key="h:{id}", value={"format": "hash"}),
        tier(name="zset", key="z:{id}", query=grouped, value={"format": "zset", "member": "name", "score": "n"}),
        tier(name="many", key="m:{id}", query=grouped + " ORDER BY n", value={"rows": "many"}),
        tier(name="hashed", key="d:{id|md5}"))
    for _ in range(2):
        assert {it["compare"]["finding"] for it in preheat("run", plan)["tiers"]} == {"unknown"}
    redis("DEL", *redis("KEYS", "preheat:*"))  # as the first release left them
    assert [it["compare"]["finding"] for it in preheat("run", plan)["tiers"]] == ["same"] * 5


def test_compare_with_another_redis(preheat, redis, own):
    old = own(Redis())
    fill(old, pickle.dumps)
    assert compare(preheat, command="run", expect=3, arguments=["--compare-with", old.url])["sampled"] == 20
    assert redis("DBSIZE") == 0
    compare(preheat, expect=2, arguments=["--compare-with", "http://nowhere"])
    url = old.url
    old.stop()
    outcome = preheat("run", "plan.yaml", env={"PREHEAT_COMPARE_URL": url}, expect=3)
    assert "--compare-with" in outcome["error"] and hinted(outcome) == WARN and redis("DBSIZE") == 0
    report = preheat("run", preheat.plan(write=WARN), "--compare-with", url)
    assert report["tiers"][0]["compare"]["finding"] == "unknown" and "--compare-with" in report["not_checked"][0]


def test_refresh_warns_of_a_missing_field(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "tags": []}))
    assert compare(preheat, command="refresh", write=WARN)["fields"] == ["tags"]


def test_a_shard_compares_too(preheat, redis):
    fill(redis, pickle.dumps)
    assert compare(preheat, command="run", arguments=["--shard", "1/2"], expect=3)["finding"] == "incompatible"


def test_a_shard_s_comparison_is_no_traffic_to_another_s_gate(preheat, redis):
    fill(redis, ids=range(1, 101))
    gate = {"min_hit_rate": "50%", "window": "1s", "on_no_traffic": "pass"}
    job = preheat.start("run", preheat.plan(gate=gate), "--shard", "0/2")
    job.await_log("measuring the live hit rate")
    preheat("run", preheat.plan(file="other.yaml", name="plan"), "--shard", "1/2")
    report = job.finish()
    assert report["steps"][0]["gate"]["lookups"] < 5 and report["final_gate"]["lookups"] < 5


def test_a_blocked_refresh_stays_blocked(preheat, redis):
    fill(redis, pickle.dumps)
    job = preheat.start("refresh", preheat.plan(), "--every", "100ms")
    job.await_log("blocked before the first write", 2)
    assert redis.calls("setex") == 0


def test_every_report_has_the_finding(preheat, redis):
    fill(redis, lambda r: json.dumps({**r, "name": "private", "tags": []}))
    text = preheat("run", preheat.plan(), "--junit", "j.xml", "--metrics", "m.prom", text=True, expect=3)
    assert "incompatible (20 of 20 keys)" in text.stdout and "private" not in text.stdout + text.stderr
    assert 'finding="incompatible"} 1' in (preheat.directory / "m.prom").read_text()
    failed = ElementTree.parse(preheat.directory / "j.xml").find(".//testcase[failure]")
    assert failed.get("name").startswith("tier ") and "tags" in failed.find("failure").get("message")


@pytest.mark.parametrize("command", ["run", "preview", "verify"])
def test_cells_appear_only_on_stdout_and_only_with_values(preheat, redis, db, command):
    fill(redis, lambda r: json.dumps({**r, "email": "cached@shop.example"}))
    db("ALTER TABLE items ADD email int DEFAULT 424242")
    files = {"--junit": "j.xml", "--metrics": "m.prom", "--termination-log": "end.txt"}
    options = [word for pair in files.items() for word in pair]
    for values, text in [([], True), ([], False), (["--values"], True), (["--values"], False)]:
        outcome = preheat(command, preheat.plan(write={"compare": "block"}), *options, *values, text=text, expect=3)
        elsewhere = outcome.stderr + "".join((preheat.directory / name).read_text() for name in files.values())
        assert "email" in outcome.stdout and "cached@" not in elsewhere and "424242" not in elsewhere
        assert ("cached@" in outcome.stdout) == bool(values)
