"""Ranking an access log, beside the shell pipeline that does the same."""

import itertools
import json
import random

from bench.rig import Rig

LINES_A_ROW = 10
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


def write_log(rig: Rig) -> None:
    """Heat follows Zipf's law. Every fifth request is for another page, with a product as its referrer."""
    chance = random.Random(1)
    ids = chance.sample(range(1, rig.rows + 1), rig.rows)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, rig.rows + 1)))
    with open(rig.directory / "access.log", "w") as log:
        for _ in range(LINES_A_ROW):
            for n, product in enumerate(chance.choices(ids, cum_weights=weights, k=rig.rows)):
                path, referrer = ("/cart", f"/products/{product}") if n % 5 == 0 else (f"/products/{product}", "/")
                log.write(f'192.0.2.{n % 250} - - [10/Oct/2026:13:55:36 +0000] "GET {path} HTTP/1.1" 200 {n % 9000} '
                          f'"https://shop.example{referrer}" "{AGENT}"\n')


def ranking(rig: Rig) -> None:
    write_log(rig)
    top = max(rig.rows // 100, 1)
    selection = {"pattern": '"GET /products/{id}', "top": top}
    plan = rig.plan("ids.txt", tier={"hot_keys": {"file": "access.log", **selection}})
    ours = rig.preheat(f"run {plan} --json", keys=top)
    peer = rig.peer("export LC_ALL=C; grep -o '\"GET /products/[0-9]*' access.log | sort | uniq -c | sort -rn > ranked.txt", flushes=False)
    peer.keys = top
    rig.race({f"preheat run, the top {top:,} of {rig.rows * LINES_A_ROW:,} lines": ours, "grep -o | sort | uniq -c | sort -rn": peer})
    counts = {line.rpartition("/")[2]: int(line.split()[0]) for line in (rig.directory / "ranked.txt").read_text().splitlines()}
    # The two may break a tie at the last place differently, so the counts are compared.
    warmed = sorted((counts.get(key.decode().partition(":")[2], 0) for key in rig.redis.keys()), reverse=True)
    if warmed != list(counts.values())[:top] or json.loads(ours.output)["totals"]["written"] != top:
        raise RuntimeError("preheat warmed other keys than the pipeline's top")
    rig.report("times the pipeline's time", ours.median / peer.median, most=0.5)
    rig.report(f"peak MiB, for {len(counts):,} distinct entries", ours.peak_mib, most=24 + 200 * len(counts) / 2**20)
    (rig.directory / "access.log").unlink()
