"""The commands that work on a cache that is full already."""

import json

from bench.rig import REPLAY, Rig


def fill(rig: Rig) -> None:
    rig.redis("FLUSHALL")
    rig.shell(rig.peer(REPLAY).command)


def refresh(rig: Rig) -> None:
    for name, ids in (("query", None), ("list", "ids.txt")):
        plan = rig.plan(ids)
        run, again = rig.preheat(f"run {plan}"), rig.preheat(f"refresh {plan} --json", flushes=False)
        rig.race({f"{name}, run": run, f"{name}, refresh with nothing due": again})
        rig.report(f"{name}: keys written", json.loads(again.output)["totals"]["written"], most=0)
        rig.report(f"{name}: times the run's time", again.median / run.median, most=1)


def discover(rig: Rig) -> None:
    rig.redis.client.config_set("maxmemory-policy", "allkeys-lfu")
    fill(rig)
    ours, peer = rig.preheat("discover", flushes=False), rig.peer("redis-cli --hotkeys", flushes=False)
    rig.race({"preheat discover": ours, "redis-cli --hotkeys": peer})
    rig.redis.client.config_set("maxmemory-policy", "noeviction")
    rig.report("times as fast", peer.median / ours.median, least=1)
    rig.report("peak MiB", ours.peak_mib)
