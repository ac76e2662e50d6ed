"""gate.scope: plan, judged by what an application counts for itself."""

import itertools
import signal

import pytest
import redis as redis_py
from redis.crc import key_slot
from support.harness import Background, is_sanitized, item_keys, make_items, reading, tier
from support.servers import Redis, wait_for
from support.topologies import Certificates, Cluster, SentinelGroup

# A window with too few reads, as on a busy machine, is measured again.
GATE = {"scope": "plan", "window": "200ms", "min_lookups": 300, "on_no_traffic": "fail", "wait": "1m"}
SESSIONS = [f"session:{{s}}:{i}" for i in range(400)]


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 100)


class Shop:
    """Each round reads 20 items and 400 sessions. `warm` of the items are rows of the table."""

    def __init__(self, servers, warm, fills=True):
        self.warm, self.fills, self.hits, self.reads = warm, fills, 0, 0
        self.hot, self.cold = itertools.cycle(range(1, 101)), itertools.count(1000)
        self.ranges = [(0, 16383, servers)] if isinstance(servers, Redis) else [
            (first, last, servers.owner(first)) for first, last, *_ in servers.primaries[0]("CLUSTER", "SLOTS")]

    def send(self, commands):
        answers = {}
        for first, last, node in self.ranges:
            own = [command for command in commands if first <= key_slot(command[1].encode()) <= last]
            pipeline = node.client.pipeline(transaction=False)
            for command in own:
                pipeline.execute_command(*command)
            answers.update(zip((command[1] for command in own), pipeline.execute()))
        return answers

    def __call__(self):
        keys = [f"item:{next(self.hot if i * self.warm % 20 < self.warm else self.cold)}" for i in range(20)]
        answers = self.send([("GET", key) for key in keys] + [("MGET", *SESSIONS)])
        missed = [key for key in keys if answers[key] is None]
        self.reads, self.hits = self.reads + 20, self.hits + 20 - len(missed)
        if self.fills:
            self.send([("SETEX", key, 60, "filled") for key in missed])


def measure(preheat, application, *tiers, gate=None, expect=0, **fields):
    with Background(application):
        fields = {"write": {"compare": "warn"}, **fields}  # the shop caches any id, and no real value
        return preheat("run", preheat.plan(*tiers, gate={**GATE, **(gate or {})}, **fields), expect=expect)


@pytest.mark.parametrize("is_cluster", [False, True])
def test_the_rate_is_the_applications_own(preheat, redis, own, is_cluster):
    servers = own(Cluster()) if is_cluster else redis
    preheat.env["PREHEAT_REDIS_URL"] = servers.url
    preheat("run", preheat.plan())
    cold = itertools.count(1000)
    for warm, fills in [(2, True), (10, False), (19, True)]:
        shop = Shop(servers, warm, fills)
        shop.cold = cold
        gate = measure(preheat, shop)["final_gate"]
        assert shop.hits / shop.reads == pytest.approx(warm / 20)
        assert gate["scope"] == "plan" and gate["hit_rate"] == pytest.approx(shop.hits / shop.reads, abs=0.03)


def test_sessions_that_hit_do_not_hide_a_cold_application(preheat, redis):
    redis.client.mset(dict.fromkeys(SESSIONS, 1))
    shop = Shop(redis, warm=1)
    floor = {"min_hit_rate": "90%", "wait": "0s", "min_lookups": 20, "window": "400ms"}
    server = measure(preheat, shop, gate={**floor, "scope": "server"})["final_gate"]
    assert server["scope"] == "server" and server["hit_rate"] > 0.94
    report = measure(preheat, shop, gate=floor, expect=3)
    assert report["final_gate"]["hit_rate"] < 0.1 and "on the plan's keys" in report["error"]


def test_sessions_that_miss_do_not_block_a_warm_application(preheat, redis):
    redis.client.mset(dict.fromkeys(SESSIONS[:100], 1))
    shop = Shop(redis, warm=20, fills=False)
    floor = {"min_hit_rate": "90%", "wait": "0s", "min_lookups": 20, "window": "400ms"}
    assert measure(preheat, shop, gate={**floor, "scope": "server"}, expect=3)["final_gate"]["hit_rate"] < 0.3
    assert measure(preheat, shop, gate=floor)["final_gate"]["hit_rate"] == 1


def test_deletes_expiries_scripts_and_other_clients(preheat, redis):
    other_database, sibling = redis_py.Redis(port=redis.port, db=1), redis_py.Redis(port=redis.port, client_name="preheat")
    answers, fresh = [], itertools.count(1000)

    def application():
        new, brief = f"item:{next(fresh)}", f"item:{next(fresh)}"
        batch = redis.client.pipeline(transaction=True)
        batch.mget(new, new, "item:1", "item:2").set(new, 'a "value"\n\\').get(new)
        batch.delete("item:toggled").eval("return redis.call('GET', KEYS[1])", 1, "item:toggled")
        batch.set("item:toggled", 1).get("item:toggled").set(brief, 1, px=1)
        several, _, filled, _, deleted, _, toggled, _ = batch.execute()
        other_database.mget(item_keys(range(500, 520)))
        sibling.mget(item_keys(range(500, 520)))
        sibling.eval("return redis.call('GET', KEYS[1])", 1, "item:500")
        answers.extend([*several, filled, deleted, toggled, redis("GET", "item:expiring")])
        if answers[-1] is None:
            redis("SET", "item:expiring", 1, "PX", 3)

    preheat("run", preheat.plan())
    gate = measure(preheat, application, gate={"min_lookups": 80, "window": "400ms"})["final_gate"]
    assert gate["hit_rate"] == pytest.approx(1 - answers.count(None) / len(answers), abs=0.06)


def test_copies_count_and_the_sample_stops_at_20000_reads(preheat, redis):
    keys = [f"item:{i}:{copy}" for i in range(1, 201) for copy in (1, 2, 3)] * 10
    gate = measure(preheat, lambda: redis.client.mget(keys), tier(copies=2), gate={"window": "400ms", "min_lookups": 10000})["final_gate"]
    assert gate["hit_rate"] == pytest.approx(0.5, abs=0.03) and gate["lookups"] <= 20000


def test_reads_on_a_replica_over_tls(preheat, own):
    certificates = own(Certificates())
    group = own(SentinelGroup(tls=certificates))
    preheat.env["PREHEAT_REDIS_URL"] = "rediss://localhost"
    settings = {"sentinel": group.settings, "tls": {"ca_file": certificates.ca}}
    # Reads really miss while the replica lags, so it gets the keys first, and the measured run keeps them.
    preheat("run", preheat.plan(redis=settings))
    wait_for(lambda: group.nodes[1].keys() == item_keys(range(1, 101)))
    with reading(group.nodes[1], item_keys(range(1, 201))):
        plan = preheat.plan(redis=settings, gate={**GATE, "min_hit_rate": 0.45}, write={"existing": "keep"})
        assert preheat("run", plan)["final_gate"]["hit_rate"] == pytest.approx(0.5, abs=0.03)


def test_traffic_on_other_keys_alone_is_a_finding(preheat, redis):
    gate = {"scope": "plan", "window": "300ms"}
    with reading(redis, [f"shop:item:{i}" for i in range(300)] + [f"cart:{i}" for i in range(100)]):
        report = preheat("run", preheat.plan(gate=gate), expect=3)
        assert 'clients read "shop:item:*", "cart:*"' in report["error"] and redis.keys() == []
        report = preheat("run", preheat.plan(gate={**gate, "on_no_traffic": "pass"}))
        assert any('"shop:item:*"' in warning for warning in report["warnings"])


def test_a_server_that_cannot_be_sampled_gets_no_write(preheat, redis):
    redis("ACL", "SETUSER", "default", "-monitor")
    report = preheat("run", preheat.plan(gate=GATE), expect=1)
    assert "denies MONITOR" in report["error"] and "+monitor" in report["hint"]
    assert "a proxy gives no MONITOR" in preheat("run", preheat.plan(gate=GATE, redis={"proxy": True}), expect=2)["error"]
    assert redis.keys() == []


def test_a_backlog_ends_the_sample_and_is_not_stored(preheat, redis):
    def monitors():
        return [client for client in redis.client.client_list() if "O" in client["flags"]]

    job = preheat.start("run", preheat.plan(gate={**GATE, "window": "10m"}))
    wait_for(lambda: redis("GET", "item:1") or redis.calls("pttl") > 1)  # the read is probed once the sample runs
    before = job.peak_kib()
    job.process.send_signal(signal.SIGSTOP)
    redis("SET", "item:2", b"x" * (12 << 20))
    assert monitors()
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: redis("SET", "item:2", b"x" * (12 << 20)) and not monitors())
    assert job.process.poll() is None and (is_sanitized() or job.peak_kib() - before < 4 << 10)


def test_an_integer_id_does_not_take_longer_keys(preheat, redis):
    preheat("run", preheat.plan())
    keys = [f"item:{i}{end}" for i in range(1, 51) for end in ("", ":reviews")]
    assert measure(preheat, lambda: redis("MGET", *keys))["final_gate"]["hit_rate"] == 1
