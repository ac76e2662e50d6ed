"""Replays the same new traffic on a flushed cache and on a warmed one, and prints a table for each application."""

import argparse
import os
import subprocess
import time
from pathlib import Path

from applications.sites import HERE, Django, MediaWiki, Redmine, Site
from applications.traffic import Cost, replay, visits
from support.servers import Postgres, Redis

SITES: dict[str, type[Site]] = {"mediawiki": MediaWiki, "redmine": Redmine, "django": Django}
LOGGED_VISITS, NEW_VISITS = 250, 100


def warm(site: Site, plan: Path) -> float:
    """The seconds that the plan takes."""
    began = time.monotonic()
    subprocess.run([os.environ["PREHEAT"], "run", "--quiet", plan], check=True, stdout=subprocess.DEVNULL,
                   env={**os.environ, "APP_URL": site.url, "PREHEAT_REDIS_URL": site.redis.url})
    return time.monotonic() - began


def print_row(cache: str, warm_up: str, cost: Cost) -> None:
    print(f"| {cache} | {warm_up} | {cost.hit_rate:.1%} | {cost.queries:,} | {cost.median_ms:.1f} ms | {cost.p95_ms:.1f} ms |",
          flush=True)


def measure(name: str, site: Site) -> None:
    site.start()
    replay(site.port, visits(site.paths, LOGGED_VISITS, seed=1), site.redis, site.db)
    logs = site.keep_log()
    new = visits(site.paths, NEW_VISITS, seed=2)
    print(f"\n{name}\n\n| Cache | Warm-up | Hit rate | Queries | Median | 95th percentile |\n|---|---|---|---|---|---|")
    site.redis("FLUSHALL")
    print_row("Flushed", "", replay(site.port, new, site.redis, site.db))
    for plan in sorted(HERE.glob(f"{name}-*.yaml")):
        site.redis("FLUSHALL")
        (logs / plan.name).write_text(plan.read_text())
        seconds = warm(site, logs / plan.name)
        print_row(f"Warmed from the {plan.stem.split('-')[1]}", f"{seconds:.1f} s", replay(site.port, new, site.redis, site.db))


def main() -> None:
    parser = argparse.ArgumentParser("tests/applications/run", description=__doc__)
    parser.add_argument("--only", choices=SITES, help="measure one application")
    only = parser.parse_args().only
    with Postgres("shared_preload_libraries=pg_stat_statements") as postgres:
        for name in [only] if only else SITES:
            postgres.admin(f"CREATE DATABASE {name}")
            with Redis() as redis, SITES[name](redis, postgres.database(name)) as site:
                measure(name, site)


main()
