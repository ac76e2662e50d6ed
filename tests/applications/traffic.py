"""Visitors, and what they cost. Every figure comes from Redis, PostgreSQL or the clock, and none from preheat."""

import http.client
import random
import time
from typing import NamedTuple, Sequence

from support.servers import Database, Redis


class Cost(NamedTuple):
    hit_rate: float
    queries: int
    median_ms: float
    p95_ms: float


def visits(paths: Sequence[str], count: int, seed: int) -> list[str]:
    """Zipf's law: the nth most popular page gets 1/n of the first one's visits. Every seed has the same favourites."""
    ranked = random.Random(0).sample(paths, len(paths))
    return random.Random(seed).choices(ranked, [1 / (rank + 1) for rank in range(len(ranked))], k=count)


def visit(port: int, path: str) -> float:
    """The seconds that a page takes."""
    began = time.perf_counter()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path, headers={"Accept": "text/html", "Accept-Encoding": "gzip", "User-Agent": "visitor"})
    answer = connection.getresponse()
    body = answer.read()
    connection.close()
    if answer.status != 200:
        raise RuntimeError(f"{path} gave status {answer.status}: {body[:2000]!r}")
    return time.perf_counter() - began


def replay(port: int, paths: Sequence[str], redis: Redis, db: Database) -> Cost:
    redis("CONFIG", "RESETSTAT")
    db("CREATE EXTENSION IF NOT EXISTS pg_stat_statements; SELECT pg_stat_statements_reset()")
    seconds = sorted(visit(port, path) for path in paths)
    stats = redis.client.info("stats")
    queries = db.value("SELECT coalesce(sum(calls), 0) FROM pg_stat_statements "
                       "WHERE query ~* '\\mSELECT\\M' AND query !~ 'pg_stat_statements' "
                       "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")
    return Cost(stats["keyspace_hits"] / (stats["keyspace_hits"] + stats["keyspace_misses"]), int(queries),
                1000 * seconds[len(seconds) // 2], 1000 * seconds[len(seconds) * 95 // 100])
