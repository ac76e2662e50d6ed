"""The benchmark's servers and data, and how a contender is timed."""

import contextlib
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional, Sequence

from support.servers import Postgres, Redis, postgres_program

REPLAY = "redis-cli --pipe < replay.resp"

# About 208 bytes a row as JSON.
PRODUCTS = """
CREATE TABLE products AS
SELECT n::bigint AS id, format('Product %%s %%s', n, substr(md5(n::text), 1, 8)) AS name,
       round(mod(n, 50000) / 100.0, 2)::numeric(10, 2) AS price, mod(n, 977) AS stock, mod(n, 7) > 0 AS active,
       '2026-01-01Z'::timestamptz + make_interval(secs => 7 * n) AS updated_at,
       concat_ws(' ', md5(n::text), md5((n + 1)::text)) AS description
FROM generate_series(1, %s) AS n
"""


def commands_sql(source: str) -> str:
    """A query whose output is a SETEX for each row of `source`, in wire format; psql adds the last newline."""
    words = " || ".join(rf"E'\r\n$' || octet_length({word}) || E'\r\n' || {word}" for word in ("key", "ttl", "body"))
    return (rf"SELECT E'*4\r\n$5\r\nSETEX' || {words} || E'\r' FROM ("
            "SELECT 'product:' || id AS key, (3600 + floor(720 * random()))::int::text AS ttl, "
            f"row_to_json(p)::text AS body FROM {source} OFFSET 0) AS rendered;")


@dataclass
class Contender:
    command: str
    servers: Sequence[Redis]
    keys: int  # how many they must hold afterwards
    flushes: bool = True
    may_lack: int = 0
    seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0
    output: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class Rig:
    def __init__(self, stack: contextlib.ExitStack, rows: int, rounds: int, minutes: float) -> None:
        self.own, self.rows, self.rounds, self.missed = stack.enter_context, rows, rounds, False
        self.minutes = minutes
        self.directory = Path(self.own(tempfile.TemporaryDirectory(prefix="preheat-")))
        self.redis = self.own(Redis())
        self.db = self.own(Postgres("shared_buffers=1GB")).admin
        self.db(PRODUCTS, rows)
        self.db("ALTER TABLE products ADD PRIMARY KEY (id)")
        self.db("VACUUM ANALYZE products")
        self.db("CHECKPOINT")
        self.psql = f"{postgres_program('psql')} -XAtq -v FETCH_COUNT=5000 {self.db.url}"
        self.write_ids("ids.txt", rows)
        self.write("query.sql", commands_sql("products AS p"))
        self.shell(f"{self.psql} -f query.sql > replay.resp")
        print(f"{rows:,} rows; Redis {self.redis.client.info()['redis_version']}; "
              f"PostgreSQL {self.db.value('SHOW server_version')}; {os.cpu_count()} cores; medians of {rounds}")

    def write(self, name: str, text: str) -> None:
        (self.directory / name).write_text(text)

    def write_ids(self, name: str, count: int) -> None:
        self.write(name, "".join(f"{n}\n" for n in random.Random(1).sample(range(1, count + 1), count)))

    def shell(self, command: str) -> str:
        return subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=self.directory, check=True,
                              stdout=subprocess.PIPE, text=True).stdout

    def peer(self, command: str, flushes: bool = True) -> Contender:
        return Contender(command.replace("redis-cli", f"redis-cli -p {self.redis.port}"), [self.redis], self.rows, flushes)

    def preheat(self, arguments: str, url: Optional[str] = None, servers: Sequence[Redis] = (),
                keys: Optional[int] = None, flushes: bool = True, program: Optional[str] = None) -> Contender:
        command = (f"/usr/bin/time -f %M -o peak {shlex.quote(program or os.environ['PREHEAT'])} {arguments} --quiet "
                   f"--redis {url or self.redis.url} --postgres {self.db.url}")
        return Contender(command, servers or [self.redis], keys or self.rows, flushes)

    def plan(self, ids: Optional[str] = None, tier: Optional[dict[str, Any]] = None, **fields: Any) -> str:
        """A plan with default settings, but for those that are given. JSON is YAML too."""
        source: dict[str, Any] = {"query": "SELECT * FROM products"}
        if ids is not None:
            source = {"hot_keys": {"file": ids}, "query": "SELECT * FROM products WHERE id = ANY($1)"}
        name = f"plan{len(list(self.directory.glob('plan*')))}.yaml"
        self.write(name, json.dumps({"ttl": {"base": "1h", "jitter": 0.2}, **fields,
                                     "tiers": [{"name": "products", "key": "product:{id}", **source, **(tier or {})}]}))
        return name

    def race(self, contenders: dict[str, Contender]) -> None:
        """Contenders take turns, so that a slow minute of the machine falls on all of them."""
        for _ in range(self.rounds):
            for name, contender in contenders.items():
                for server in contender.servers if contender.flushes else ():
                    server("FLUSHALL")
                started = time.monotonic()
                contender.output = self.shell(contender.command)
                contender.seconds.append(time.monotonic() - started)
                held = sum(server.client.dbsize() - len(server.client.keys("preheat:*")) for server in contender.servers)
                if not 0 <= contender.keys - held <= contender.may_lack:
                    raise RuntimeError(f"{name} left {held} keys, not {contender.keys}")
                if "-o peak" in contender.command:
                    contender.peak_mib = max(contender.peak_mib, int((self.directory / "peak").read_text()) / 1024)
        for name, contender in contenders.items():
            memory = f"{contender.peak_mib:6.1f} MiB" if contender.peak_mib else ""
            print(f"{name:52}{contender.median:7.2f} s ({min(contender.seconds):.2f} to {max(contender.seconds):.2f}){memory}")

    def report(self, what: str, figure: float, most: Optional[float] = None, least: Optional[float] = None) -> None:
        met = (most is None or figure <= most) and (least is None or figure >= least)
        self.missed |= not met
        target = f"at most {most:.4g}" if most is not None else f"at least {least}" if least is not None else ""
        print(f"  {what:50}{figure:7.2f}   {target}{'' if met else '   MISSED'}", flush=True)

    def report_memory(self, name: str, contender: Contender) -> None:
        self.report(f"{name}: peak MiB", contender.peak_mib, most=24 + 24 * contender.keys / 2**20)
