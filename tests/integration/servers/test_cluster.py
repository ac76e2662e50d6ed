"""Redis Cluster: routing, slots that move, primaries that die, and figures node by node."""

import pytest
from redis import Redis as Client
from support.harness import Background, item_keys, make_items, tier
from support.servers import Redis, Server, free_port, wait_for
from support.topologies import Cluster
from support.tour import KEYS, tour, tour_plan

PACED = {"max_keys_per_second": 1000}


@pytest.fixture
def start_cluster(preheat, own):
    def start(*arguments):
        cluster = own(Cluster(*arguments))
        preheat.env["PREHEAT_REDIS_URL"] = cluster.url
        return cluster
    return start


def errors(node, code):
    figures = node.client.info("errorstats").get(f"errorstat_{code}", "count=0")  # newer clients parse it
    return figures["count"] if isinstance(figures, dict) else int(figures.removeprefix("count="))


def test_every_command_from_the_url_of_a_replica(preheat, db, start_cluster):
    cluster = start_cluster(3, 1)
    preheat.env["PREHEAT_REDIS_URL"] = f"redis://localhost:{cluster.nodes[-1].port}"
    assert tour(preheat, db, cluster)["not_checked"] == []
    assert all(node.calls("setex") > 0 and errors(node, "MOVED") == 0 for node in cluster.primaries)


def test_it_is_detected_without_info_or_announced_hosts(preheat, db, start_cluster):
    cluster = start_cluster(3, 0, "--cluster-preferred-endpoint-type", "unknown-endpoint")
    for node in cluster.nodes:
        node("ACL", "SETUSER", "warmer", "on", ">secret", "~*", "+@all", "-info")
    preheat("run", tour_plan(preheat, db, write={"evict": "allow"}), "--redis", cluster.url.replace("//", "//warmer:secret@"))
    assert cluster.keys() == KEYS

    assert "SELECT 1 failed" in preheat("run", "plan.yaml", "--redis", cluster.url + "/1", expect=1)["error"]
    assert "redis.proxy" in preheat("run", tour_plan(preheat, db, redis={"proxy": True}), expect=1)["hint"]


def test_a_reshard_in_mid_run(preheat, db, start_cluster):
    cluster = start_cluster()
    make_items(db, 500)
    source, target = cluster.owner(cluster.slot_of("a")), cluster.owner(cluster.slot_of("b"))
    plan = preheat.plan(tier(key="{{a}}:{id}"), tier(name="hashes", key="{{a}}:hash:{id}", value={"format": "hash"}), redis=PACED)
    job = preheat.start("run", plan)
    wait_for(lambda: source.calls("setex") > 10)
    cluster.begin_move(cluster.slot_of("a"), source, target)
    wait_for(lambda: target.calls("setex") > 10)
    cluster.finish_move(cluster.slot_of("a"), source, target)
    assert job.finish().counts("written") == (1000,)
    assert errors(source, "ASK") > 0 and errors(source, "MOVED") > 0
    assert len(target.keys()) == 1000 and source.keys() == []
    preheat("verify", plan)


def test_a_slot_that_stays_in_mid_migration(preheat, db, start_cluster):
    cluster = start_cluster()
    make_items(db, 50)
    slot = cluster.slot_of("a")
    source, target = cluster.owner(slot), cluster.owner(cluster.slot_of("b"))
    keep = {"existing": "keep"}
    plan = preheat.plan(
        tier(name="strings", key="{{a}}:string:{id}", write={"recheck": True}),
        tier(name="hashes", key="{{a}}:hash:{id}", value={"format": "hash"}),
        tier(name="kept-hashes", key="{{a}}:kept:{id}", value={"format": "hash"}, write=keep),
        tier(name="marked", key="{{a}}:marked:{id}", hot_keys=list(range(1, 51)), missing={"value": "none", "ttl": "1m"}, write=keep),
        write={"compare": "off", "existing": "overwrite"})
    for i in range(1, 51, 2):  # these stay at the source, and the others are sent on with ASK
        source("SET", f"{{a}}:string:{i}", "old")
        source("HSET", f"{{a}}:hash:{i}", "leftover", 1)
        source("SETEX", f"{{a}}:marked:{i}", 60, "none")
    cluster.begin_move(slot, source, target)
    preheat("preview", plan)
    report = preheat("run", plan)
    assert report.counts("written") == (200,) and report["final_gate"]["coverage"] == 1
    assert len(source.keys()) >= 50 and len(target.keys()) >= 125 and len(cluster.keys()) == 200
    preheat("verify", plan)
    cluster.finish_move(slot, source, target)
    preheat("verify", plan)


def test_a_primary_that_dies_with_writes_its_replica_never_got(preheat, db, start_cluster):
    cluster = start_cluster(3, 1, "--cluster-node-timeout", 1500, "--cluster-replica-validity-factor", 0)
    make_items(db, 1000)
    doomed, heir = cluster.nodes[0], cluster.nodes[3]  # the URL names the one that dies
    heir("CONFIG", "SET", "masterauth", "wrong", "masteruser", "nobody")
    doomed("CLIENT", "KILL", "TYPE", "replica")
    job = preheat.start("run", preheat.plan(redis=PACED))
    wait_for(lambda: doomed.calls("setex") > 20)
    doomed.stop()
    report = job.finish()
    assert "writing them again" in report.stderr and report.counts("written") == (1000,)
    assert heir in cluster.primaries and cluster.keys() == item_keys(range(1, 1001))
    preheat("verify", "plan.yaml", "--redis", heir.url)


def test_a_primary_that_dies_with_no_replica_exits_4(preheat, db, start_cluster):
    cluster = start_cluster()
    make_items(db, 1000)
    job = preheat.start("run", preheat.plan(redis=PACED, retry={"timeout": "500ms"}))
    wait_for(lambda: cluster.nodes[1].calls("setex") > 10)
    cluster.nodes[1].stop()
    assert f":{cluster.nodes[1].port}" in job.finish(4)["error"]


def test_clusterdown_is_waited_out(preheat, db, start_cluster):
    cluster = start_cluster()
    make_items(db, 1000)
    job = preheat.start("run", preheat.plan(redis=PACED))
    wait_for(lambda: cluster.nodes[0].calls("setex") > 10)
    cluster.nodes[0]("CLUSTER", "DELSLOTS", 0)
    job.await_log("CLUSTERDOWN")
    cluster.nodes[0]("CLUSTER", "ADDSLOTS", 0)
    assert job.finish().counts("written") == (1000,) and cluster.keys() == item_keys(range(1, 1001))


def test_a_slot_that_two_nodes_disown_exits_4(preheat, db, start_cluster):
    cluster = start_cluster(2)
    make_items(db, 10)
    slot = cluster.slot_of("a")
    source, target = cluster.owner(slot), cluster.owner(cluster.slot_of("b"))
    source("CLUSTER", "SETSLOT", slot, "MIGRATING", cluster.id_of(target))  # and the target is not told
    assert "disagree" in preheat("run", preheat.plan(tier(key="{{a}}:{id}"), retry={"timeout": "300ms"}), expect=4)["error"]


def test_a_cluster_with_no_slots_says_so(preheat, db, own):
    make_items(db, 1)
    url = own(Redis("--cluster-enabled", "yes")).url
    assert "no slots" in preheat("run", preheat.plan(retry={"timeout": "100ms"}), "--redis", url, expect=4)["error"]


def test_memory_is_judged_node_by_node(preheat, db, start_cluster):
    cluster = start_cluster(3, 0, "--maxmemory", "12mb")
    make_items(db, 1500, 10000)
    crowded = cluster.owner(cluster.slot_of("a"))
    refusal = preheat("run", preheat.plan(tier(key="{{a}}:{id}")), expect=3)["error"]
    assert "cannot fit" in refusal and f":{crowded.port}" in refusal and cluster.keys() == []

    estimates = {node["address"]: node["estimated_bytes"] for node in preheat("preview", preheat.plan())["memory"]["nodes"]}
    preheat("run", "plan.yaml")
    for node in cluster.primaries:
        used = sum(node.each("MEMORY USAGE", node.keys()))
        assert estimates[f"127.0.0.1:{node.port}"] == pytest.approx(used, rel=0.1)

    crowded("CONFIG", "SET", "maxmemory", "9mb")
    for node in cluster.primaries:
        if node is not crowded:
            node("CONFIG", "SET", "maxmemory", "1gb")
    assert "memory" in preheat("run", preheat.plan(gate={"max_memory": "50%"}), expect=3)["error"]


def test_reads_on_replicas_count_in_the_hit_rate(preheat, db, start_cluster):
    cluster = start_cluster(3, 1)
    make_items(db, 100)
    owner = cluster.owner(cluster.slot_of("a"))
    replica = cluster.nodes[cluster.nodes.index(owner) + 3]
    pipeline = replica.client.pipeline(transaction=False)
    keys = [f"{{a}}:{i}" for i in range(1, 201)]
    with Background(lambda: pipeline.execute_command("READONLY").mget(keys).execute(), 0.005):
        plan = preheat.plan(tier(key="{{a}}:{id}"), gate={"window": "300ms", "min_hit_rate": "50%", "wait": "20s", "on_no_traffic": "fail"})
        assert preheat("run", plan)["final_gate"]["hit_rate"] == 0.5
    assert owner.client.info("stats")["keyspace_hits"] == 0


class NodeAt(Redis):
    """A cluster node on a loopback address of its own, as if on another machine."""

    def __init__(self, host, port, *options):
        Server.__init__(self)
        self.host, self.port, self.url = host, port, f"redis://{host}:{port}"
        self.options = ["--bind", host, "--cluster-announce-ip", host, "--cluster-enabled", "yes", *options]
        self.client = Client(host, port)
        self.start()

    def accepts(self):
        return self.client.ping()


@pytest.mark.parametrize("endpoint", ["hostname", "unknown-endpoint"])  # announced as "?" and as null
def test_nodes_that_share_a_port_and_announce_no_host_are_all_reached(preheat, db, own, endpoint):
    port = free_port()
    nodes = [own(NodeAt(f"127.0.0.{i}", port, "--cluster-preferred-endpoint-type", endpoint)) for i in (1, 2)]
    for number, node in enumerate(nodes):
        node("CLUSTER", "ADDSLOTS", *range(8192 * number, 8192 * (number + 1)))
    nodes[0]("CLUSTER", "MEET", nodes[1].host, port)
    wait_for(lambda: all(b"cluster_state:ok" in node("CLUSTER", "INFO") for node in nodes))
    preheat.env["PREHEAT_REDIS_URL"] = nodes[0].url
    nodes[0]("SET", "b", 1)
    nodes[1]("SET", "a", 1)
    assert sorted(entry["key"] for entry in preheat("discover")["keys"]) == ["a", "b"]
    preheat("audit", "--window", "1ms")
    assert nodes[0].calls("pttl") == nodes[1].calls("pttl") == 1
    make_items(db, 100)
    preheat("run", preheat.plan())
    assert sorted(nodes[0].keys() + nodes[1].keys()) == [b"a", b"b", *item_keys(range(1, 101))]


def test_nodes_that_cannot_be_told_apart_are_named(preheat, start_cluster):
    first, second = start_cluster(2, 0, "--cluster-preferred-endpoint-type", "unknown-endpoint").nodes
    first.client.config_set("cluster-announce-port", second.port)
    assert Cluster.id_of(second).decode() in preheat("audit", "--window", "1ms", expect=1)["error"]


def test_purge_finds_the_keys_that_a_reshard_moves_behind_its_scan(preheat, start_cluster):
    cluster = start_cluster()
    slot = cluster.slot_of("a")
    source, target = cluster.owner(slot), cluster.owner(cluster.slot_of("b"))
    source.client.mset({f"old:{{a}}:{n}": n for n in range(2000)})
    job = preheat.start("purge", "--match", "old:*", "--yes", "--max-keys-per-second", 2000)
    wait_for(lambda: len(source.keys()) < 2000)  # by now the empty target has been scanned to its end
    cluster.begin_move(slot, source, target)
    cluster.finish_move(slot, source, target)
    job.finish()
    assert target.calls("restore-asking") > 0 and cluster.keys() == []


def test_a_flush_from_before_a_primary_joined_is_not_the_runs(preheat, db, start_cluster):
    cluster = start_cluster()
    make_items(db, 100)
    new = cluster.add("--cluster-enabled", "yes")
    new("FLUSHALL")
    cluster.introduce([node.port for node in cluster.nodes])
    wait_for(lambda: b"cluster_state:ok" in new("CLUSTER", "INFO"))
    job = preheat.start("run", preheat.plan(tier(key="{{a}}:{id}"), rollout=[{"keys": 50, "pause": "2s"}, 100]))
    job.await_log("pausing")
    slot = cluster.slot_of("b")
    cluster.begin_move(slot, cluster.owner(slot), new)
    cluster.finish_move(slot, cluster.owner(slot), new)
    cluster.owner(cluster.slot_of("a"))("DEL", "{a}:1")  # as the application may
    assert job.finish().counts("written") == (100,)
