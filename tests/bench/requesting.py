"""A request tier, beside curl --parallel: what it costs an application's users, its speed and its memory."""

import contextlib
import http.client
import json
import random
import shutil
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterator

from bench.rig import REPLAY, Contender, Rig
from support.servers import Server, wait_for
from support.site import Request, Site

CONCURRENCY = 64
WORKERS, PAGE_SECONDS, VISITS_A_SECOND, PAGES = 4, (0.03, 0.05), 25, 1500

NGINX = """
daemon off;
master_process off;
pid pid;
events {}
http {
    access_log access.log combined buffer=64k flush=100ms;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location /p/ { default_type text/html; return 200 "<h1>$uri</h1>%s"; }
        location /files/ { root .; sendfile on; }
    }
}
"""


class Nginx(Server):
    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        (self.directory / "files").mkdir()
        (self.directory / "nginx.conf").write_text(NGINX % (self.port, "x" * 2000))
        self.launch([shutil.which("nginx") or "/usr/sbin/nginx", "-p", ".", "-e", "stderr", "-c", "nginx.conf"], self.listens)

    def listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def await_served(self, least: int) -> None:
        """Raises unless its log comes to show so many pages."""
        wait_for(lambda: (self.directory / "access.log").read_bytes().count(b'" 200 ') >= least)


def preheat(rig: Rig, url: str, count: int, **request: Any) -> Contender:
    """Requests the ids from 1 to `count`, or with 0 only `url`."""
    tier: dict[str, Any] = {"name": "pages", "request": {"url": url, "concurrency": CONCURRENCY, **request}}
    if count > 0:
        rig.write_ids(f"urls{count}.txt", count)
        tier["hot_keys"] = {"file": f"urls{count}.txt"}
    name = f"plan{len(list(rig.directory.glob('plan*')))}.yaml"
    rig.write(name, json.dumps({"ttl": {"jitter": 0.2}, "tiers": [tier]}))
    contender = rig.preheat(f"run {name} --json")
    contender.keys = 0
    return contender


def curl(rig: Rig, origin: str, count: int) -> Contender:
    """Without --parallel-immediate, it would wait to see whether it can multiplex."""
    return Contender(f"curl --no-progress-meter --fail --noproxy '*' --parallel --parallel-immediate --parallel-max {CONCURRENCY} "
                     f"'{origin}/p/[1-{count}]' > /dev/null", [rig.redis], 0)


@contextlib.contextmanager
def visitors(site: Site, waits: list[float]) -> Iterator[None]:
    """They arrive at random, however slow the site is, and each adds its wait to `waits`."""
    closed, chance = threading.Event(), random.Random(len(waits))

    def visit() -> float:
        started = time.monotonic()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", site.port)) as connection:
            connection.request("GET", "/live")
            connection.getresponse().read()
        return time.monotonic() - started

    def arrive() -> list[float]:
        visits = []
        while not closed.wait(chance.expovariate(VISITS_A_SECOND)):
            visits.append(threads.submit(visit))
        return [each.result() for each in visits]

    with ThreadPoolExecutor(256) as threads:
        arriving = threads.submit(arrive)
        try:
            yield
        finally:
            closed.set()
            waits += arriving.result()


def live_traffic(rig: Rig) -> None:
    with contextlib.closing(Site(rig.redis)) as site, ThreadPoolExecutor(WORKERS) as workers:
        def answer(_request: Request) -> None:
            """The workers sleep, so that the figures do not depend on free CPU."""
            workers.submit(time.sleep, random.uniform(*PAGE_SECONDS)).result()

        site.answer = answer
        commands = {"no warm-up": "sleep 20", "preheat": preheat(rig, site.url + "/p/{id}", PAGES, match="page:/p/*").command,
                    "curl --parallel": curl(rig, site.url, PAGES).command}
        waits: dict[str, list[float]] = {name: [] for name in commands}
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(rig.rounds):
            for name, command in commands.items():
                rig.redis("FLUSHALL")
                with visitors(site, waits[name]):
                    started = time.monotonic()
                    rig.shell(command)
                    seconds[name].append(time.monotonic() - started)
                if name != "no warm-up" and len(rig.redis.client.keys("page:/p/*")) != PAGES:
                    raise RuntimeError(f"{name} left pages cold")
    p99 = {name: statistics.quantiles(waits[name], n=100)[98] for name in commands}
    for name in commands:
        print(f"{name:52}{statistics.median(seconds[name]):7.2f} s; {len(waits[name]):,} visits: "
              f"median {statistics.median(waits[name]) * 1000:.0f} ms, 99th percentile {p99[name] * 1000:.0f} ms")
    rig.report("preheat: times the usual 99th percentile", p99["preheat"] / p99["no warm-up"], most=2)
    rig.report("curl: times the usual 99th percentile", p99["curl --parallel"] / p99["no warm-up"])


def rate(rig: Rig) -> None:
    count = max(rig.rows // 10, 1)
    with Nginx() as nginx:
        ours, peer = preheat(rig, nginx.url + "/p/{id}", count), curl(rig, nginx.url, count)
        rig.race({f"preheat run, {count:,} URLs": ours, "curl --parallel": peer})
        nginx.await_served(2 * rig.rounds * count)
    rig.report("thousands of requests a second", count / ours.median / 1000)
    rig.report("times curl's requests a second", peer.median / ours.median, least=1)


def memory(rig: Rig) -> None:
    with Nginx() as nginx:
        bodies = {}
        for name, size in (("1 KiB", 1 << 10), ("1 GiB", 1 << 30)):
            with open(nginx.directory / "files" / str(size), "wb") as file:
                file.truncate(size)
            bodies[f"a body of {name}"] = preheat(rig, f"{nginx.url}/files/{size}", 0)
        rig.race(bodies)
        small, large = bodies.values()
        rig.report("MiB more for the large body", large.peak_mib - small.peak_mib, most=1)
        # The tier remembers each key that matches, so there are as many of those as URLs.
        rig.shell(rig.peer(REPLAY).command)
        many = preheat(rig, nginx.url + "/p/{id}", rig.rows, match="product:*")
        many.keys, many.flushes = rig.rows, False
        rig.race({f"{rig.rows:,} URLs, and as many keys that match": many})
        nginx.await_served(rig.rounds * rig.rows)
    rig.report("peak MiB", many.peak_mib, most=64)
