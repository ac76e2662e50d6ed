"""Collections that are too large for one command, and values that are large beside the job's memory."""


import pytest
from support.harness import PEAK, is_sanitized, tier
from support.interceptor import Interceptor
from support.servers import wait_for
from support.topologies import Cluster, Twemproxy

VALUES = {
    "hash": {"format": "hash", "field": "name", "column": "rank"}, "list": {"format": "list", "member": "name"},
    "set": {"format": "set", "member": "name"}, "zset": {"format": "zset", "member": "name", "score": "rank"},
}
ROWS, NAMES = 6001, 4500


def large(shape, rows=ROWS, **fields):
    """Later rows repeat the names of earlier ones, so some steps add no member."""
    query = f"SELECT 1 AS id, 'm' || g % {NAMES} AS name, g AS rank FROM generate_series(1, {rows}) g"
    return tier(**{"query": query, "value": VALUES[shape], **fields})


def assert_whole(node, shape, key):
    rows = [(b"m%d" % (g % NAMES), g) for g in range(1, ROWS + 1)]
    if shape == "list":
        assert node.client.lrange(key, 0, -1) == [name for name, _ in rows]
    elif shape == "set":
        assert node.client.smembers(key) == set(dict(rows))
    else:
        pairs = node.client.hgetall(key).items() if shape == "hash" else node.client.zrange(key, 0, -1, withscores=True)
        assert {name: int(rank) for name, rank in pairs} == dict(rows)
    assert node("TTL", key) > 3000 and node.client.keys("preheat:building:*") == []


def log_every_command(node):
    node.client.config_set("slowlog-log-slower-than", 0)
    node.client.config_set("slowlog-max-len", 10000)


def logged(node):
    """Each command's first words, and how many it had. The log keeps 31 and counts the rest."""
    for entry in node("SLOWLOG", "GET", 10000):
        words = entry[3]
        yield words, 31 + int(words[31].split(b"(")[1].split()[0]) if len(words) == 32 else len(words)


@pytest.mark.parametrize("existing", ["overwrite", "keep"])
@pytest.mark.parametrize("shape", VALUES)
def test_a_large_collection_is_written_in_bounded_commands(preheat, redis, shape, existing):
    log_every_command(redis)
    redis("SADD", "item:1:1", "old")
    listener = redis.client.pubsub()
    listener.subscribe("news")
    assert listener.get_message(timeout=5)["type"] == "subscribe"
    plan = preheat.plan(large(shape, copies=2), write={"existing": existing, "publish": "news", "compare": "off"})
    written = [b"item:1:2"] if existing == "keep" else [b"item:1:1", b"item:1:2"]
    assert preheat("run", plan).counts("written", "redis_keys") == (1, len(written))
    assert max(count for _, count in logged(redis)) < 3999
    assert [listener.get_message(timeout=5)["data"] for _ in written] == written
    for key in written:
        assert_whole(redis, shape, key)
    if existing == "keep":
        assert redis.client.smembers("item:1:1") == {b"old"}


def test_the_old_value_is_freed_in_the_background(preheat, redis):
    plan = preheat.plan(large("set"))
    for _ in range(2):
        preheat("run", plan)
    wait_for(lambda: redis.client.info()["lazyfreed_objects"] == 1)


def test_a_kept_collection_gets_a_new_ttl_without_a_build(preheat, redis):
    plan = preheat.plan(large("set"), write={"existing": "keep"})
    preheat("run", plan)
    redis("EXPIRE", "item:1", 30)
    adds = redis.calls("sadd")
    preheat("refresh", plan)
    assert redis("TTL", "item:1") > 3000 and redis.calls("sadd") == adds


@pytest.mark.parametrize("topology", [Cluster, Twemproxy])
def test_keys_with_any_braces_on_several_servers(preheat, own, topology):
    group = own(topology())
    keys = {"plain": "plain", "{{tag}}a": "{tag}a", "a}}b": "a}b", "{{}}c": "{}c", "d{{e": "d{e"}
    for node in group.nodes:
        log_every_command(node)
    plan = preheat.plan(*(large("list", name=f"t{i}", key=key) for i, key in enumerate(keys)),
                        redis={"proxy": topology is Twemproxy}, write={"evict": "allow"})
    for command in ("run", "run", "verify"):
        preheat(command, plan, "--redis", group.url)
    assert group.keys() == sorted(key.encode() for key in keys.values())
    for node in group.nodes:
        assert max(count for _, count in logged(node)) < 3999
        for key in node.keys():
            assert_whole(node, "list", key)


@pytest.mark.parametrize("fault", ["lost reply", "eviction"])
@pytest.mark.parametrize("shape, at", [("list", 1), ("list", 3), ("list", 8), ("zset", 11), ("zset", 14)])
def test_a_fault_in_a_step_or_in_the_swap_leaves_the_whole_value(preheat, redis, own, shape, at, fault):
    requests = []

    def interfere(data):
        requests.append(data)
        if len(requests) == at and fault == "eviction":
            redis.each("DEL", redis.client.keys("preheat:building:*"))
        return len(requests) == at and fault == "lost reply"

    report = preheat("run", preheat.plan(large(shape)), "--redis", own(Interceptor(redis, b"preheat:building:", interfere)).url)
    assert report.counts("written", "redis_keys") == (1, 1) and len(requests) >= at
    assert_whole(redis, shape, "item:1")


def test_a_build_that_is_always_evicted_leaves_the_old_value(preheat, redis, own):
    redis("RPUSH", "item:1", "old")
    ttls = []

    def evict(_):
        keys = redis.client.keys("preheat:building:*")
        ttls.extend(redis.each("TTL", keys))
        redis.each("DEL", keys)

    plan = preheat.plan(large("list"), write={"existing": "overwrite", "compare": "off"})
    report = preheat("run", plan, "--redis", own(Interceptor(redis, b"preheat:building:", evict)).url, expect=3)
    assert "evicted or deleted" in report["error"] and redis.client.lrange("item:1", 0, -1) == [b"old"]
    assert len(ttls) == 3 and all(0 < ttl <= 120 for ttl in ttls)


@pytest.mark.parametrize("behind_proxy", [False, True])
def test_recheck_unlinks_a_collection(preheat, redis, own, behind_proxy):
    server = own(Twemproxy(1)) if behind_proxy else redis
    node = server.nodes[0] if behind_proxy else redis
    query = "SELECT g % 2 AS id, CASE g % 2 WHEN 0 THEN g ELSE random() END AS name FROM generate_series(1, 2000) g"
    plan = preheat.plan(large("set", query=query), write={"evict": "allow"}, redis={"proxy": behind_proxy})
    assert preheat("run", plan, "--redis", server.url).counts("invalidated") == (1,)
    assert node.keys() == [b"item:0"]
    wait_for(lambda: node.client.info()["lazyfreed_objects"] == 1, seconds=5)


def test_purge_unlinks_a_collection_through_a_proxy(preheat, own):
    proxy = own(Twemproxy(1))
    plan = preheat.plan(large("set"), redis={"proxy": True}, write={"evict": "allow"})
    preheat("run", plan, "--redis", proxy.url)
    preheat("purge", plan, "--yes", "--redis", proxy.url)
    assert proxy.keys() == []
    wait_for(lambda: proxy.nodes[0].client.info()["lazyfreed_objects"] == 1, seconds=5)


@pytest.mark.parametrize("existing", ["overwrite", "keep"])
@pytest.mark.parametrize("members", [2, 20000])
def test_a_full_redis_refuses_collections_through_a_proxy(preheat, own, existing, members):
    proxy = own(Twemproxy(1))
    proxy.nodes[0].client.config_set("maxmemory", "5mb")
    query = f"SELECT g / {members} AS id, g AS name, repeat('x', 500) AS rank FROM generate_series(0, 19999) g"
    plan = preheat.plan(large("hash", query=query), write={"existing": existing, "max_value_size": "20MB", "evict": "allow"}, redis={"proxy": True})
    assert "refused key" in preheat("run", plan, "--redis", proxy.url, expect=1)["error"]
    assert "errorstat_OOM" in proxy.nodes[0].client.info("errorstats")  # twemproxy puts its own words in its place
    assert proxy.nodes[0].client.info()["used_memory"] < 6 << 20
    assert proxy.nodes[0].client.keys("preheat:building:*") == []


SIZE = 40_000_000  # above the size from which malloc always gives memory back


def run_with_peak(preheat, plan, expect=0):
    report = preheat("run", plan, expect=expect, wrapper=["/usr/bin/python3", "-Sc", PEAK])
    return report, int(report.stderr.split()[-1]) * 1024


@pytest.mark.parametrize("source", ["list", "query", "staged"])
def test_the_memory_that_one_large_value_takes(preheat, redis, source):
    redis.client.config_set("maxmemory", "1gb")

    def plan(size, **write):
        query = f"SELECT id, repeat('x', CASE id WHEN 2 THEN {size} ELSE 1 END) AS v FROM generate_series(1, 3) id"
        fields = {"query": query + " WHERE id = ANY($1)", "hot_keys": [1, 2, 3]} if source == "list" else {"query": query}
        return preheat.plan(tier(**fields), write=write, rollout=[50, 100] if source == "staged" else [100])

    _, base = run_with_peak(preheat, plan(1))
    report, refused = run_with_peak(preheat, plan(SIZE), expect=1)
    assert "over write.max_value_size" in report["error"]
    _, written = run_with_peak(preheat, plan(SIZE, max_value_size="50MB"))
    assert redis("GET", "item:2") == b'{"id":2,"v":"' + b"x" * SIZE + b'"}'
    if not is_sanitized():
        assert refused - base < 2.1 * SIZE  # libpq holds a row twice
        assert written - base < 3.1 * SIZE
