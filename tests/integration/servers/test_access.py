"""Users, passwords, kinds of address, and servers that deny commands."""

import os
from pathlib import Path

import pytest
from support.acl import PASSWORD, as_user, documented_rules
from support.harness import make_items, tier
from support.servers import Redis, wait_for
from support.tour import KEYS, tour, tour_plan


def collection(kind, **value):
    return {"tiers": [tier(value={"format": kind, **value})]}


LISTED = {"hot_keys": [1, 2, 3]}
COLLECTIONS = {"hash": collection("hash"), "list": collection("list", member="name"),
               "set": collection("set", member="name"), "zset": collection("zset", member="name", score="id")}
LARGE = {"hash": {"field": "name", "column": "id"}, "list": {"member": "name"}, "set": {"member": "name"},
         "zset": {"member": "name", "score": "id"}}
MANY_ROWS = "SELECT 1 AS id, generate_series(1, 4000) AS name"
FILTER = {"blooms": [{"key": "item:filter", "query": "SELECT id FROM items", "backend": "bitmap"}]}
KEEP = {"write": {"existing": "keep"}}
# For each row of the manual's tables: a call and a plan that need it.
COMMANDS = {
    "preview": (["preview"], {}),
    "run": (["run"], {}),
    "verify": (["verify"], {}),
    "refresh": (["refresh"], {}),
    "purge": (["purge", "--yes"], {}),
    "purge --match": (["purge", "--match", "item:*", "--yes"], {}),
    "learn": (["learn"], {}),
    "discover": (["discover"], {}),
    "audit": (["audit", "--window", "1ms"], {}),
    "respread": (["respread", "--match", "item:*", "--yes"], {}),
    "drill": (["drill", "--scenario", "stampede", "--duration", "100ms", "--clients", 2], {"tiers": [tier(**LISTED)]}),
}
ADDITIONS = {
    **{f"Writing a {kind}": (["run"], plan) for kind, plan in COLLECTIONS.items()},
    **{f"Writing a large {kind}": (["run"], {"tiers": [tier(query=MANY_ROWS, value={"format": kind, **value})]})
       for kind, value in LARGE.items()},
    **{f"verify of a {kind}": (["verify"], plan) for kind, plan in COLLECTIONS.items()},
    "Writing with cache: aspnet": (["run"], {"cache": "aspnet"}),
    "verify with cache: aspnet": (["verify"], {"cache": "aspnet"}),
    "existing: keep": (["run"], {**KEEP, "tiers": [tier(**LISTED, missing={"value": "none", "ttl": "1m"})]}),
    "--shard": (["run", "--shard", "0/2"], {}),
    "gate.scope: plan": (["run"], {"gate": {"scope": "plan", "window": "10ms"}}),
    "publish: NAME": (["run"], {"write": {"publish": "NAME"}}),
    "Writing a bitmap filter": (["run"], FILTER),
    "purge --match --over": (["purge", "--match", "item:*", "--yes", "--over", "1m"], {}),
    "discover under an LFU policy": (["discover"], {}),
}
COPYING = ["copy, by dump", "copy of a stream, by type"]
COMPARISON = "[A wider sample for the comparison](compare.md#what-it-reads), which goes on without them"


def test_each_documented_acl_has_a_case():
    assert set(documented_rules()) == {*COMMANDS, *ADDITIONS, *COPYING, COMPARISON, "follow"}  # see test_follow.py


@pytest.mark.parametrize("row", [*COMMANDS, *ADDITIONS])
def test_the_documented_acl_is_enough_and_nothing_in_it_is_spare(preheat, db, redis, row):
    (command, *options), fields = {**COMMANDS, **ADDITIONS}[row]
    make_items(db, 5)
    redis.client.config_set("maxmemory", "1gb")
    redis.client.config_set("maxmemory-policy", "allkeys-lfu" if "LFU" in row else "noeviction")
    plan, rules = preheat.plan(**fields), documented_rules()
    preheat("run", plan)
    warm = {key: (max(redis("PTTL", key), 0), redis("DUMP", key)) for key in redis.keys()}

    def is_enough(granted):
        redis("FLUSHALL")
        for key, (ttl, dump) in warm.items():
            redis("RESTORE", key, ttl, dump)
        if command in ("run", "refresh"):
            redis("DEL", "item:1")
            redis("EXPIRE", "item:2", 60)
        url = as_user(redis, "~item:*", "~preheat:*", *granted)
        report = preheat(command, plan, *options, "--redis", url, expect=None)
        locks = [key for key in redis.client.scan_iter() if b"lock:" in key]
        return report.code == 0 and report["not_checked"] == [] and locks == []

    whole = rules["purge --match" if row.startswith("purge --match") else command] | rules[row]
    assert is_enough(whole), preheat.jobs[-1].log
    assert [rule for rule in rules[row] if is_enough(whole - {rule})] == []


@pytest.mark.parametrize("row", COPYING)
def test_the_documented_acl_of_a_copy_is_enough_and_nothing_in_it_is_spare(offline, redis, row):
    rules = documented_rules()
    redis("XADD", "item:1", "*", "a", 1)
    redis("XGROUP", "CREATE", "item:1", "group", 0)
    redis("XREADGROUP", "GROUP", "group", "worker", "STREAMS", "item:1", ">")
    redis("XDEL", "item:1", redis.client.xrange("item:1")[0][0])
    redis("EXPIRE", "item:1", 600)
    plan = offline.plan({"name": "old", "copy": {"from": redis.url}})

    def is_enough(granted):
        url = as_user(redis, "~item:*", "~preheat:*", "+select", *rules["run"], *granted)
        return offline("run", plan, "--redis", url + "/1", expect=None).code == 0

    assert is_enough(rules[row]), offline.jobs[-1].log
    assert [rule for rule in rules[row] if is_enough(rules[row] - {rule})] == []


def test_the_comparison_tries_just_the_documented_commands(preheat, db, redis):
    make_items(db, 5)
    plan, rules = preheat.plan(), documented_rules()
    preheat("run", plan)

    def denied(granted, plan=plan):
        redis("ACL", "LOG", "RESET")
        preheat("run", plan, "--redis", as_user(redis, "~item:*", "~preheat:*", *granted))
        return {"+" + entry["object"] for entry in redis.client.acl_log(100)}

    whole = rules["run"] | rules[COMPARISON]
    assert denied(whole) == denied(whole, preheat.plan(write={"compare": "off", "existing": "overwrite"}, file="off.yaml"))
    assert [rule for rule in rules[COMPARISON] if rule not in denied(whole - {rule})] == []


def test_a_denial_inside_a_script_stops_the_run_before_it_writes(preheat, db, redis):
    make_items(db, 10)
    report = preheat("run", preheat.plan(), "--redis", as_user(redis, "~*", "+@all", "-pexpire"), expect=1)
    assert "ACL" in report["hint"] and redis.keys() == []


def test_a_password_from_a_file(preheat, db, redis):
    make_items(db, 10)
    as_user(redis, "~*", "+@all")
    plan = preheat.plan(redis={"password_file": preheat.write("secret", PASSWORD + "\r\n")})
    for userinfo in ("warmer@", "warmer:@", "warmer:stale@"):
        preheat("run", plan, "--redis", redis.url.replace("//", "//" + userinfo))
    assert len(redis.keys()) == 10
    preheat.write("secret", "wrong")
    assert "wrong user or password" in preheat("run", plan, "--redis", redis.url.replace("//", "//warmer@"), expect=1)["error"]
    assert "absent" in preheat("run", preheat.plan(redis={"password_file": "absent"}), expect=2)["error"]


def test_a_password_file_is_read_for_each_connection(preheat, db, redis):
    make_items(db, 10)
    as_user(redis, "~*", "+@all")
    plan = preheat.plan(redis={"password_file": preheat.write("secret", PASSWORD)})
    job = preheat.start("refresh", plan, "--every", "100ms", "--verbose", "--redis", redis.url.replace("//", "//warmer@"))
    wait_for(lambda: len(redis.keys()) == 10)
    preheat.write("secret", "")
    redis("ACL", "SETUSER", "warmer", "resetpass", ">rotated")
    redis("CLIENT", "KILL", "USER", "warmer")
    job.await_log("holds no password")
    preheat.write("secret", "rotated")
    redis("DEL", "item:1")
    wait_for(lambda: redis("EXISTS", "item:1") or job.process.poll() is not None)
    assert job.process.poll() is None, job.log


def test_a_password_from_a_pipe_is_read_once(preheat, db, redis):
    make_items(db, 10)
    as_user(redis, "~*", "+@all")
    source, sink = os.pipe()
    os.write(sink, PASSWORD.encode())
    os.close(sink)
    with open(source) as stdin:
        preheat("run", preheat.plan(redis={"password_file": "/dev/stdin"}), "--redis", redis.url.replace("//", "//warmer@"), stdin=stdin)
    assert len(redis.keys()) == 10


def test_a_key_outside_the_users_patterns_is_named(preheat, db, redis):
    make_items(db, 10)
    report = preheat("run", preheat.plan(), "--redis", as_user(redis, "~preheat:*", "+@all"), expect=1)
    assert '"item:1"' in report["error"] and "ACL" in report["hint"]


def test_every_command_over_ipv6(preheat, db, own):
    if "0" * 31 + "1" not in Path("/proc/net/if_inet6").read_text():
        pytest.skip("this machine has no IPv6 loopback")
    server = own(Redis("--bind", "127.0.0.1", "::1"))
    preheat.env["PREHEAT_REDIS_URL"] = f"redis://[::1]:{server.port}"
    tour(preheat, db, server)


def test_every_command_over_a_unix_socket(preheat, db, own):
    server = own(Redis("--unixsocket", "redis.sock", db=2))
    preheat.env["PREHEAT_REDIS_URL"] = as_user(server, "~*", "+@all").replace("redis:", "unix:").replace(
        f"127.0.0.1:{server.port}", f"{server.directory}/redis.sock?db=2")
    tour(preheat, db, server)


def test_a_replica_is_refused_for_writing_and_serves_for_reading(preheat, db, redis, own):
    make_items(db, 10)
    replica = own(Redis("--replicaof", "127.0.0.1", redis.port))
    assert "read-only replica" in preheat("run", preheat.plan(), "--redis", replica.url, expect=1)["error"]
    preheat("run", "plan.yaml")
    wait_for(lambda: len(replica.keys()) == 10)
    preheat("verify", "plan.yaml", "--redis", replica.url)


@pytest.mark.parametrize("by", ["acl", "renaming"])
def test_every_command_on_a_managed_service(preheat, db, own, by):
    absent = ["config", "client", "memory", "object"]
    if by == "acl":
        server = own(Redis("--maxmemory", "1gb"))
        preheat.env["PREHEAT_REDIS_URL"] = as_user(server, "~*", "+@all", *(f"-{name}" for name in absent))
    else:
        server = own(Redis("--maxmemory", "1gb", *(word for name in absent for word in ("--rename-command", name, f"hidden-{name}"))))
        preheat.env["PREHEAT_REDIS_URL"] = server.url
    report = tour(preheat, db, server, has_object=False)
    assert report["not_checked"] == [] and report["final_gate"]["lookups"] == 0


def test_without_info_it_says_what_it_could_not_check(preheat, db, redis):
    preheat.env["PREHEAT_REDIS_URL"] = as_user(redis, "~*", "+@all", "-@dangerous")
    report = preheat("run", tour_plan(preheat, db, write={"evict": "allow"}))
    assert redis.keys() == KEYS and report["final_gate"]["coverage"] == 1
    for check in ("live hit rate", "fits in memory", "restarts"):
        assert any(check in line for line in report["not_checked"]) and check in report.stderr
    for gate in ({"min_hit_rate": 0.5}, {"max_clients": 100}):
        assert "cannot be measured: Redis denies INFO" in preheat("run", preheat.plan(gate=gate), expect=1)["error"]


@pytest.mark.parametrize("call, fields", [
    (["run"], {**LISTED, "write": {"rebuild_lock": {"key": "item:lock:{id}", "ttl": "1m"}}}),
    (["refresh"], {"logical_expiry": {"grace": "1m"}}), (["refresh", "--changed"], {})])
def test_what_needs_no_more_than_its_command_s_acl(preheat, db, redis, call, fields):
    make_items(db, 5)
    url = as_user(redis, "~item:*", "~preheat:*", *documented_rules()[call[0]])
    for _ in range(2):
        assert preheat(*call, preheat.plan(tier(**fields)), "--redis", url)["not_checked"] == []
