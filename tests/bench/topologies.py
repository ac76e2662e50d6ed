"""The same plans into a cluster, over TLS, and over a slow link."""

import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Optional, Sequence

import redis

from bench.rig import Rig
from support.servers import Redis, Server
from support.topologies import Certificates, Cluster, TlsRedis

ROUND_TRIP_MICROSECONDS = 2000


class Relay(Server):
    """A link to `target` whose round trip takes `microseconds` longer."""

    def __init__(self, target: Redis, microseconds: int) -> None:
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}"
        build = Path(os.environ["PREHEAT"]).resolve().parents[1]
        subprocess.run(["ninja", "-C", build, "tests/relay"], check=True, stdout=subprocess.DEVNULL)
        self.launch([f"{build}/tests/relay", str(self.port), str(target.port), str(microseconds // 2)], self.accepts)

    def round_trip_ms(self) -> float:
        samples = []
        with redis.Redis("127.0.0.1", self.port) as client:
            for _ in range(51):
                started = time.monotonic()
                client.ping()
                samples.append(time.monotonic() - started)
        return statistics.median(samples) * 1000


def compare(rig: Rig, label: str, url: str, servers: Sequence[Redis], baseline: str, baseline_url: str,
            most: Optional[float] = None, **plan_fields: Any) -> None:
    """Races a query tier and a list tier into `url` against the same into the rig's own server."""
    lists = {"query": None, "list": "ids.txt"}
    contenders = {}
    for kind, ids in lists.items():
        contenders[f"{kind}, {baseline}"] = rig.preheat(f"run {rig.plan(ids)}", baseline_url)
        contenders[f"{kind}, {label}"] = rig.preheat(f"run {rig.plan(ids, **plan_fields)}", url, servers)
    rig.race(contenders)
    for kind in lists:
        ours = contenders[f"{kind}, {label}"]
        rig.report(f"{kind}: times the time with {baseline}", ours.median / contenders[f"{kind}, {baseline}"].median, most=most)
        rig.report_memory(f"{kind}, {label}", ours)


def cluster(rig: Rig) -> None:
    with Cluster() as servers:
        compare(rig, "three primaries", servers.url, servers.primaries, "one server", rig.redis.url)


def tls(rig: Rig) -> None:
    with Certificates() as certificates, TlsRedis(certificates) as server:
        compare(rig, "TLS", server.url, [server], "plain TCP", rig.redis.url, redis={"tls": {"ca_file": certificates.ca}})


def latency(rig: Rig) -> None:
    with Relay(rig.redis, 0) as near, Relay(rig.redis, ROUND_TRIP_MICROSECONDS) as far:
        compare(rig, "2 ms round trip", far.url, [rig.redis], "no delay", near.url, most=1.25)
        rig.report("round trip in ms, with no delay", near.round_trip_ms())
        rig.report("round trip in ms, delayed", far.round_trip_ms(), least=ROUND_TRIP_MICROSECONDS / 1000)
