"""How closely rate limits are kept, and how soon a signal ends the job."""

import os
import signal
import subprocess
import time
from typing import Callable

from bench.rig import Rig
from support.servers import wait_for

PACED_SECONDS = 4
SAMPLE_SECONDS = 0.25


def start(rig: Rig, plan: str) -> "subprocess.Popen[bytes]":
    rig.redis("FLUSHALL")
    return subprocess.Popen([os.environ["PREHEAT"], "run", plan, "--quiet", "--redis", rig.redis.url,
                             "--postgres", rig.db.url], cwd=rig.directory, stderr=subprocess.DEVNULL)


def pace(rig: Rig) -> None:
    rate = rig.rows // 20
    count = rate * PACED_SECONDS
    rig.write_ids("paced.txt", count)
    query = {"query": f"SELECT * FROM products WHERE id <= {count}"}
    for name, plan in {
        "keys, query tier": rig.plan(tier=query, redis={"max_keys_per_second": rate}),
        "keys, list": rig.plan("paced.txt", redis={"max_keys_per_second": rate}),
        "rows, query tier": rig.plan(tier=query, postgres={"max_rows_per_second": rate}),
        "rows, list": rig.plan("paced.txt", postgres={"max_rows_per_second": rate}),
    }.items():
        job = start(rig, plan)
        wait_for(lambda: bool(rig.redis.client.dbsize() > 1))
        samples = []
        while (held := rig.redis.client.dbsize()) < count and job.poll() is None:
            samples.append((time.monotonic(), held))
            time.sleep(SAMPLE_SECONDS)
        if job.wait() != 0:
            raise RuntimeError(f"{name} failed")
        rates = [(n - m) / (t - s) for (s, m), (t, n) in [(samples[0], samples[-1]), *zip(samples, samples[1:])]]
        rig.report(f"{name}: % off {rate:,} a second", abs(rates[0] / rate - 1) * 100, most=5)
        rig.report(f"{name}: % off in the worst 250 ms", max(abs(each / rate - 1) for each in rates) * 100)


def stopping(rig: Rig) -> None:
    slow = rig.plan(tier={"query": "SELECT 1 AS id FROM pg_sleep(600)"})

    def is_sleeping() -> bool:
        return bool(rig.db("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))

    def is_writing() -> bool:
        return bool(rig.redis.client.dbsize() > rig.rows // 10)

    cases: dict[str, tuple[str, Callable[[], object], bool]] = {
        "at full speed": (rig.plan(), is_writing, False),
        "in a slow query": (slow, is_sleeping, False),
        "in a gate's window": (rig.plan(gate={"min_hit_rate": 0.5, "window": "10m"}), rig.redis.client.dbsize, False),
        "with Redis frozen": (rig.plan(), is_writing, True),
    }
    for name, (plan, is_ready, freezes) in cases.items():
        job = start(rig, plan)
        wait_for(is_ready)
        rig.redis.signal(signal.SIGSTOP if freezes else signal.SIGCONT)
        started = time.monotonic()
        job.terminate()
        code = job.wait()
        rig.report(f"seconds from SIGTERM to exit {code}, {name}", time.monotonic() - started, most=2)
        rig.redis.signal(signal.SIGCONT)
    wait_for(lambda: len(rig.redis.client.client_list()) == 1)
