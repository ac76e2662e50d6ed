"""`audit` on six patterns, one of them with a cliff, and on keys that share no pattern."""

import dataclasses
import json
import os
import shlex
import time

from bench.rig import Rig

BATCH = 20000
CLIFF = "product:*"
SPREAD = " call('EXPIRE', key, 36000 + i * 7919 % 36000)"
# Each pattern has its share of the keys, and Lua for the name and the value of key number i.
PATTERNS = {
    "session:*": (0.35, "'session:' .. redis.sha1hex(i)", "call('SET', key, string.rep('s', 40 + i % 200))" + SPREAD),
    CLIFF: (0.25, "'product:' .. i", "call('SET', key, string.rep('p', 200), 'PXAT', ARGV[1] * 1000 + 500)"),
    "cart:*:items": (0.2, "'cart:' .. i .. ':items'", "call('HSET', key, 'sku', i, 'count', 2)" + SPREAD),
    "page:*": (0.1, "'page:' .. i", "call('SET', key, string.rep('h', i % 997 == 0 and 100000 or 100))" + SPREAD),
    "tags:*": (0.09, "'tags:' .. i", "call('SADD', key, 'new', 'sale')" + SPREAD),
    "queue:*": (0.01, "'queue:' .. i", "call('RPUSH', key, 'job')"),
}
# Three random words. The first has few values, so that many patterns live long enough to gather expiries.
NO_PATTERN = ("string.gsub(redis.sha1hex(i), '%d', function(digit) return string.char(103 + digit) end)"
              ":gsub('^(..)(..)', '%1:%2:')")


def write(rig: Rig, count: int, name: str, value: str) -> int:
    """Returns the memory that Redis gives for these keys, with every element measured."""
    moment = int(time.time()) + 30000
    script = (f"local call, bytes = redis.call, 0 for i = tonumber(ARGV[2]), tonumber(ARGV[3]) do local key = {name} "
              f"{value} bytes = bytes + call('MEMORY', 'USAGE', key, 'SAMPLES', 0) end return bytes")
    return sum(rig.redis("EVAL", script, 0, moment, first, min(first + BATCH - 1, count))
               for first in range(1, count + 1, BATCH))


def six_patterns(rig: Rig) -> None:
    rig.redis("FLUSHALL")
    counts = {glob: int(share * rig.rows) for glob, (share, _, _) in PATTERNS.items()}
    sizes = {glob: write(rig, counts[glob], name, value) for glob, (_, name, value) in PATTERNS.items()}
    total = sum(counts.values())
    ours = rig.preheat("audit --json", keys=total, flushes=False)
    peer = dataclasses.replace(rig.peer("redis-cli --scan | sed 's/^/TTL /' | redis-cli | wc -l", flushes=False), keys=total)
    contenders = {"preheat audit": ours, "redis-cli --scan into TTL": peer}
    if baseline := os.environ.get("PREHEAT_BENCH_BASELINE"):
        command = ours.command.replace(shlex.quote(os.environ["PREHEAT"]), shlex.quote(os.path.abspath(baseline)), 1)
        contenders["the baseline's audit"] = dataclasses.replace(ours, command=command, seconds=[])
    rig.race(contenders)
    report = json.loads(ours.output)
    found = {row["pattern"]: row for row in report["patterns"]}
    if not report["scanned"] == int(peer.output) == total or {glob: row["keys"] for glob, row in found.items()} != counts:
        raise RuntimeError("a scan missed keys, or a pattern's count is wrong")
    advice = [(glob, given["advice"]) for glob, row in found.items() for given in row["advice"]]
    if [glob for glob, _ in advice] != [CLIFF] or f"respread --match '{CLIFF}'" not in advice[0][1]:
        raise RuntimeError(f"the advice is not for the cliff of {CLIFF} alone: {advice}")
    rig.report("worst error in a pattern's memory, %", max(abs(found[glob]["bytes"] / sizes[glob] - 1) for glob in sizes) * 100, most=10)
    rig.report("times as fast", peer.median / ours.median, least=3)
    if baseline:
        rig.report("times the baseline's time", ours.median / contenders["the baseline's audit"].median, most=1.2)
    rig.report("peak MiB", ours.peak_mib, most=48)


def no_pattern(rig: Rig) -> None:
    rig.redis("FLUSHALL")
    write(rig, rig.rows, NO_PATTERN, "call('SET', key, 'v')" + SPREAD)
    ours = rig.preheat("audit --json", flushes=False)
    rig.race({"preheat audit, with no common pattern": ours})
    report = json.loads(ours.output)
    if sum(row["keys"] for row in [*report["patterns"], report["other_patterns"]]) != rig.rows:
        raise RuntimeError("the patterns do not add up to the keys")
    rig.report("no common pattern: peak MiB", ours.peak_mib, most=64)


def audit(rig: Rig) -> None:
    six_patterns(rig)
    no_pattern(rig)
