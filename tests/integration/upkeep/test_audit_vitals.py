"""What `audit` says of each primary's health, and `audit --rdb`."""

import contextlib
import gzip
import itertools
import os
import pathlib
import random
import shutil
import signal
import tempfile

import pytest
from redis import Redis as Client
from support.harness import Background, Preheat
from support.servers import REDIS_SERVER, Redis, wait_for
from support.topologies import Cluster

QUICK = ("--window", "10ms")


@pytest.fixture
def preheat(tmp_path, own, redis):
    return own(contextlib.closing(Preheat(tmp_path, redis.url)))


def advised(report):
    return {entry["topic"] for entry in report["advice"] if entry["advice"]}


def test_risks_get_advice_until_they_are_mended(preheat, redis, own):
    redis.client.set("key", 1)
    assert advised(preheat("audit", *QUICK)) >= {"persistence", "replication"}
    own(Redis("--replicaof", "127.0.0.1", redis.port))
    wait_for(lambda: redis.client.info().get("slave0", {}).get("state") == "online")
    redis.client.config_set("appendonly", "yes")
    report = preheat("audit", *QUICK)
    (primary,) = report["primaries"]
    assert primary["persistence"]["aof"] is True and primary["replication"]["online"] == 1
    info = redis.client.info()
    assert primary["fragmentation"]["ratio"] == pytest.approx(info["used_memory_rss"] / info["used_memory"], rel=0.5)
    assert not advised(report) & {"persistence", "replication", "fragmentation", "network", "memory growth"}


def test_a_failed_snapshot_and_a_slow_command_are_named(preheat, redis):
    if "latency-tracking" not in redis.client.config_get("latency-tracking"):
        pytest.skip("this server keeps no percentiles")
    spin = ("local function now() local t = redis.call('TIME') return t[1] * 1e6 + t[2] end "
            "local stop = now() + ARGV[1] while now() < stop do end")
    for microseconds in [0] * 97 + [20000] * 3:
        redis("EVAL", spin, 0, microseconds)
    os.mkdir(os.path.join(redis.client.config_get("dir")["dir"], "dump.rdb"))
    redis("BGSAVE")
    wait_for(lambda: redis.client.info()["rdb_last_bgsave_status"] == "err")
    report = preheat("audit", *QUICK)
    (primary,) = report["primaries"]
    p99 = redis.client.info("latencystats")["latency_percentiles_usec_eval"]["p99"] / 1e6
    assert primary["commands"][0] == {"command": "eval", "calls": 100, "p99_seconds": pytest.approx(p99, abs=1e-4)}
    assert primary["persistence"]["snapshot_failed"] is True and advised(report) >= {"persistence", "command p99"}
    assert "the last snapshot failed" in preheat("audit", *QUICK, text=True).stdout


def test_what_info_does_not_give_is_unknown(preheat, redis):
    redis("ACL", "SETUSER", "default", "-info")
    report = preheat("audit", *QUICK)
    (primary,) = report["primaries"]
    for part in ("persistence", "replication", "fragmentation", "network"):
        assert set(primary[part].values()) == {None}
    assert primary["growth"]["alarm"] is None
    assert {(a["finding"], a["advice"]) for a in report["advice"] if "primary" in a} == {("unknown", None)}


def test_every_primary_is_reported(offline, own):
    cluster = own(Cluster())
    report = offline("audit", *QUICK, "--redis", cluster.url)
    assert sorted(p["address"] for p in report["primaries"]) == sorted(f"127.0.0.1:{n.port}" for n in cluster.nodes)


def test_growth_alarms_but_a_busy_or_idle_cache_does_not(preheat, redis):
    (idle,) = preheat("audit", *QUICK)["primaries"]
    assert idle["growth"]["alarm"] is False and idle["network"]["out_bytes_per_second"] < 20000
    chance = random.Random(1)

    def rewrite():
        redis.client.mset({f"key:{chance.randrange(100)}": "x" * chance.randrange(100000) for _ in range(10)})

    for _ in range(100):
        rewrite()
    with Background(rewrite, 0.002):
        (busy,) = preheat("audit", "--window", "50ms")["primaries"]
    assert busy["growth"]["alarm"] is False and busy["network"]["in_bytes_per_second"] > 100000

    numbers = itertools.count()
    with Background(lambda: redis("SETRANGE", f"more:{next(numbers)}", 50000, "x"), 0.005):
        # A loaded machine can make the writer uneven for one watch.
        wait_for(lambda: "memory growth" in advised(preheat("audit", "--window", "80ms")))


@pytest.fixture
def scratch(own):
    """A TMPDIR that is short enough for a socket."""
    return pathlib.Path(own(tempfile.TemporaryDirectory()))


@pytest.fixture
def dump(offline, redis, scratch):
    offline.env.update(TMPDIR=str(scratch), PATH=os.path.dirname(shutil.which(REDIS_SERVER)))
    redis("EVAL", "for i = 1, 500 do redis.call('SET', 'item:' .. i, i, 'EX', 3000) end "
          "redis.call('SELECT', 3) redis.call('MSET', 'a', 1, 'b', 2)", 0)
    path = offline.directory / "a dump.rdb"

    def save():
        redis("SAVE")
        shutil.copy(os.path.join(redis.client.config_get("dir")["dir"], "dump.rdb"), path)
        return path

    return save


def servers_in(directory):
    found = []
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += [process] * os.readlink(process / "cwd").startswith(str(directory))
    return found


def test_a_dump_is_audited_and_left_alone(offline, redis, dump, scratch):
    redis.client.set("brief", 1, px=500)
    path = dump()
    wait_for(lambda: not redis.client.exists("brief"))
    before = path.read_bytes(), path.stat().st_mtime_ns
    report = offline("audit", "--rdb", path.name, "--max-expiries-per-second", 100, expect=3,
                     env={"PREHEAT_REDIS_URL": redis.url})
    assert report["scanned"] == 500 and redis.calls("scan") == 0
    assert report["dump"]["keys_in_other_databases"] == 2 and "--database 3" in report["warnings"][0]
    assert report["dump"]["expired_keys"] == (1 if "rdb_last_load_keys_expired" in redis.client.info() else None)
    assert not {"memory", "evictions", "hit_rate", "latency", "slow_log", "primaries"} & set(report)
    assert not {"memory", "latency", "persistence"} & {entry["topic"] for entry in report["advice"]}
    text = offline("audit", "--rdb", path, "--database", 3, text=True).stdout
    assert "scanned 2 keys" in text and "expired before now" in text and "latency" not in text
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before
    assert not list(scratch.iterdir()) and not servers_in(scratch)


def test_what_cannot_be_loaded_is_named(offline, dump, scratch):
    path = dump()
    whole = path.read_bytes()
    for content, code, words in [(b"", 2, "not a Redis dump"), (gzip.compress(whole), 2, "not a Redis dump"),
                                 (b"REDIS0999" + whole[9:], 1, "REDIS0999, which is too new"),
                                 (b"VALKEY999" + whole[9:], 1, "too new"), (whole[:2000], 1, "cut short")]:
        report = offline("audit", "--rdb", offline.write("bad.rdb", content), expect=code)
        assert words in report["error"] + report["hint"]
    assert "No such file" in offline("audit", "--rdb", "absent.rdb", expect=2)["error"]
    assert "not a plain file" in offline("audit", "--rdb", ".", expect=2)["error"]
    assert "neither is on PATH" in offline("audit", "--rdb", path, env={"PATH": str(scratch)}, expect=1)["error"]
    assert "--window" in offline("audit", "--rdb", path, *QUICK, expect=2)["error"]
    assert "needs --rdb" in offline("audit", "--database", 1, expect=2)["error"]
    assert not list(scratch.iterdir()) and not servers_in(scratch)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_server_is_private_and_goes_with_preheat(offline, dump, scratch, stop):
    programs = offline.directory / "bin"
    programs.mkdir()
    (programs / "valkey-server").symlink_to(shutil.which(REDIS_SERVER))
    job = offline.start("audit", "--rdb", dump(), "--max-keys-per-second", 5, env={"PATH": str(programs)})
    wait_for(lambda: list(scratch.glob("*/socket")))
    (directory,) = scratch.iterdir()
    assert directory.stat().st_mode & 0o777 == 0o700 and len(servers_in(scratch)) == 1
    with Client(unix_socket_path=str(directory / "socket")) as client:
        wait_for(lambda: client.info()["loading"] == 0)
        assert client.info()["tcp_port"] == 0
    job.process.send_signal(stop)
    job.finish(-stop if stop == signal.SIGKILL else 128 + stop)
    wait_for(lambda: not list(scratch.iterdir()) and not servers_in(scratch))
