"""`follow` beside pg_recvlogical: a backlog, the delay at a steady rate, and one huge transaction."""

import contextlib
import os
import re
import shlex
import signal
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, Optional

from bench.rig import PRODUCTS, Rig
from support.servers import Postgres, postgres_program, wait_for

PATIENCE = 600
ROWS_A_COMMIT = 1000
RATE, RATE_SECONDS = 5000, 10
SETTLE_SECONDS = 2  # longer than follow.delete_again
# Each change carries the time just before its commit, and goes to a row of its own, so that none is coalesced.
STAMPED_CHANGE = ("UPDATE {table} SET description = 'stamp=' || extract(epoch FROM clock_timestamp()) || '=' "
                  "WHERE id = (SELECT mod(nextval('turn'), {rows}) + 1)")
PRODUCTS_A_BRAND = 200
JOINED_TABLES = """
CREATE EXTENSION pg_stat_statements;
CREATE TABLE brands AS SELECT n AS id, 'Brand ' || n AS name FROM generate_series(0, {brands} - 1) AS n;
CREATE TABLE reviews AS SELECT id, {rows} + 1 - id AS product_id, mod(id, 5) AS stars, 'Fine' AS description FROM products;
ALTER TABLE products ADD brand_id int; ALTER TABLE products ALTER brand_id TYPE int USING mod(id, {brands});
ALTER TABLE brands ADD PRIMARY KEY (id); ALTER TABLE reviews ADD PRIMARY KEY (id);
CREATE INDEX ON products (brand_id); CREATE INDEX ON reviews (product_id)
"""
JOINED = ("SELECT p.*, b.name AS brand, r.* FROM products p JOIN brands b ON b.id = p.brand_id, LATERAL "
          "(SELECT sum(stars) AS stars, max(description) AS review FROM reviews WHERE product_id = p.id) r")
STAMP = re.compile(rb"stamp=([\d.]+)=")
COUNT_WITH = ("local count = 0 for id = tonumber(ARGV[2]), tonumber(ARGV[3]) do "
              "if string.find(redis.call('GET', 'product:' .. id) or '', ARGV[1], 1, true) then count = count + 1 end "
              "end return count")


class Stage:
    """The rig's table on a server of its own, since logical WAL would slow the other cases."""

    def __init__(self, rig: Rig, server: Postgres, ids: Optional[str]) -> None:
        self.rig, self.db, self.plan = rig, server.admin, rig.plan(ids)
        self.changed_table = "products"
        self.receive = [postgres_program("pg_recvlogical"), "-d", self.db.url, "--slot", "peer", "--start", "--no-loop",
                        "--fsync-interval", "0", "-o", "proto_version=1", "-o", "publication_names=preheat"]
        self.db(PRODUCTS, rig.rows)
        self.db("ALTER TABLE products ADD PRIMARY KEY (id); CREATE SEQUENCE turn")
        self.db("CREATE PUBLICATION preheat FOR TABLE products WITH (publish_via_partition_root)")
        self.db("VACUUM ANALYZE products")

    def command(self, *arguments: str) -> list[str]:
        return [os.environ["PREHEAT"], *arguments, "--redis", self.rig.redis.url, "--postgres", self.db.url, "--quiet"]

    @contextlib.contextmanager
    def running(self, command: list[str], stdout: Optional[int] = None) -> Iterator["subprocess.Popen[bytes]"]:
        with subprocess.Popen(command, cwd=self.rig.directory, stdout=stdout) as process:
            try:
                yield process
            finally:
                process.terminate()

    @contextlib.contextmanager
    def follower(self) -> Iterator[int]:
        """Gives the process id, once the cache is warm."""
        ready = self.rig.directory / "ready"
        ready.unlink(missing_ok=True)
        self.rig.redis("FLUSHALL")
        with self.running(self.command("follow", self.plan, "--ready-file", "ready")) as process:
            wait_for(lambda: ready.exists() or process.poll() is not None, PATIENCE)
            if process.poll() is not None:
                raise RuntimeError(f"follow exited with {process.returncode}")
            yield process.pid

    @contextlib.contextmanager
    def peer_slot(self) -> Iterator[None]:
        self.db("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
        yield
        wait_for(lambda: not self.db.value("SELECT active FROM pg_replication_slots WHERE slot_name = 'peer'"))
        self.db("SELECT pg_drop_replication_slot('peer')")

    def change_all(self, rows_a_commit: int) -> str:
        """Gives the text that every value must then hold."""
        mark = f"{time.time_ns():064}"
        for first in range(1, self.rig.rows + 1, rows_a_commit):
            self.db("UPDATE products SET description = %s WHERE id >= %s AND id < %s", mark, first, first + rows_a_commit)
        return mark

    def keys_with(self, mark: str, first: int, last: int) -> int:
        return sum(self.rig.redis("EVAL", COUNT_WITH, 0, mark, start, min(start + 9999, last))
                   for start in range(first, last + 1, 10000))

    def writes(self) -> int:
        return int(self.rig.redis.client.info("persistence")["rdb_changes_since_last_save"])

    def await_all(self, mark: str, writes_before: int) -> float:
        """Gives the moment when Redis held every change. A full count is slow, so it waits for enough writes first."""
        rows = self.rig.rows
        wait_for(lambda: self.writes() - writes_before >= rows and self.keys_with(mark, rows, rows), PATIENCE)
        moment, writes = time.monotonic(), self.writes()
        wait_for(lambda: self.keys_with(mark, 1, rows) == rows, PATIENCE)
        # More writes than a few renewals of the lock mean that follow was still at work during the count.
        return moment if self.writes() - writes <= 4 else time.monotonic()

    def seconds(self, command: list[str]) -> float:
        started = time.monotonic()
        self.rig.shell(shlex.join(command))
        return time.monotonic() - started

    def steady_changes(self) -> int:
        count = min(RATE * RATE_SECONDS, self.rig.rows) // 2 * 2
        self.rig.write("change.sql", STAMPED_CHANGE.format(table=self.changed_table, rows=self.rig.rows))
        report = self.rig.shell(f"{postgres_program('pgbench')} -n -M prepared -c 2 -t {count // 2} -R {RATE} "
                                f"-f change.sql {self.db.url}")
        rate = float(re.findall(r"tps = ([\d.]+)", report)[0])
        self.rig.report("changes a second", rate, least=0.95 * RATE)
        return count


def backlog(stage: Stage) -> None:
    """The stream's sender is frozen while the rows change, so follow's time holds no warm-up and no head start."""
    rig, db = stage.rig, stage.db
    ours, received, runs = [], [], []
    for _ in range(rig.rounds):
        with stage.peer_slot():
            with stage.follower():
                sender = db.value("SELECT active_pid FROM pg_replication_slots WHERE temporary")
                os.kill(sender, signal.SIGSTOP)
                try:
                    mark = stage.change_all(ROWS_A_COMMIT)
                    end, writes = db.value("SELECT pg_current_wal_flush_lsn()"), stage.writes()
                    db("SELECT count(description) FROM products")  # The first reader would pay for the hint bits.
                finally:
                    started = time.monotonic()
                    os.kill(sender, signal.SIGCONT)
                ours.append(stage.await_all(mark, writes) - started)
            received.append(stage.seconds([*stage.receive, "--endpos", end, "-f", "/dev/null"]))
        rig.redis("FLUSHALL")
        runs.append(stage.seconds(stage.command("run", rig.plan("ids.txt"))))
        db("VACUUM products")
    for name, seconds in (("follow, backlog", ours), ("pg_recvlogical", received), ("run, shuffled list", runs)):
        print(f"{name:52}{statistics.median(seconds):7.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    rig.report("times the time of both", statistics.median(ours) / (statistics.median(received) + statistics.median(runs)), most=1)


def delays_to_redis(stage: Stage) -> list[float]:
    """Redis announces each write; MONITOR would slow it down. Only a key's first one counts, as delete_again repeats it."""
    redis, heard = stage.rig.redis, []
    with stage.follower(), socket.create_connection(("127.0.0.1", redis.port)) as events, ThreadPoolExecutor() as pool:
        def listen() -> None:
            while chunk := events.recv(1 << 20):
                heard.append((time.time(), chunk))

        events.sendall(b"CONFIG SET notify-keyspace-events E$\r\nSUBSCRIBE __keyevent@0__:set\r\n")
        pool.submit(listen)
        try:
            wait_for(lambda: bool(redis.client.pubsub_channels()))
            count = stage.steady_changes()
            time.sleep(SETTLE_SECONDS)
        finally:
            events.shutdown(socket.SHUT_RDWR)
    redis("CONFIG", "SET", "notify-keyspace-events", "")
    first: dict[bytes, float] = {}
    rest = b""
    for moment, chunk in heard:
        *lines, rest = (rest + chunk).split(b"\r\n")
        for line in lines:
            if line.startswith(b"product:"):
                first.setdefault(line, moment)
    if len(first) != count:
        raise RuntimeError(f"Redis got {len(first)} of {count} changes")
    return [moment - float(STAMP.findall(value)[0]) for moment, value in zip(first.values(), redis.each("GET", list(first)))]


def delays_to_peer(stage: Stage) -> list[float]:
    delays: list[float] = []
    with stage.peer_slot(), stage.running([*stage.receive, "-f", "-"], subprocess.PIPE) as peer, ThreadPoolExecutor() as pool:
        def listen() -> None:
            for line in peer.stdout or ():
                if found := STAMP.search(line):
                    delays.append(time.time() - float(found[1]))

        pool.submit(listen)
        try:
            wait_for(lambda: stage.db("SELECT 1 FROM pg_stat_replication WHERE application_name = 'pg_recvlogical' AND state = 'streaming'"))
            count = stage.steady_changes()
            wait_for(lambda: len(delays) == count)
        finally:
            peer.terminate()
    return delays


def delay(stage: Stage) -> None:
    """The two take turns. Each figure is the median over the rounds."""
    rounds = [[statistics.quantiles(measure(stage), n=100) for measure in (delays_to_peer, delays_to_redis)]
              for _ in range(stage.rig.rounds)]
    for place, (name, most) in enumerate((("pg_recvlogical", None), ("follow", 10))):
        highs = [1000 * both[place][98] for both in rounds]
        stage.rig.report(f"{name}: median delay, ms", 1000 * statistics.median(both[place][49] for both in rounds))
        stage.rig.report(f"{name}: 99th percentile, ms ({min(highs):.1f} to {max(highs):.1f})", statistics.median(highs), most=most)


def one_transaction(stage: Stage) -> None:
    """The peak includes the warm-up."""
    with stage.follower() as pid:
        writes = stage.writes()
        stage.await_all(stage.change_all(stage.rig.rows), writes)
        peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
    stage.rig.report("every row in one transaction: peak MiB", peak_kib / 1024, most=64)


def follow(rig: Rig, ids: Optional[str]) -> None:
    with Postgres("wal_level=logical", "shared_buffers=1GB", "max_wal_size=4GB") as server:
        stage = Stage(rig, server, ids)
        for measure in (backlog, delay, one_transaction):
            measure(stage)


def list_tier(rig: Rig) -> None:
    follow(rig, "ids.txt")


def query_tier(rig: Rig) -> None:
    follow(rig, None)


def reads_of_one_change(stage: Stage) -> None:
    """pg_stat_statements counts the rows that the tier's query gave. delete_again reads each product a second time."""
    rig, db = stage.rig, stage.db
    reads = "SELECT sum(rows), sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements WHERE query LIKE '%AS review %'"
    with stage.follower():
        for table, column, products in (("reviews", "description", 1), ("brands", "name", PRODUCTS_A_BRAND)):
            db("SELECT pg_stat_statements_reset()")
            db(f"UPDATE {table} SET {column} = 'New in {table}' WHERE id = 1")
            time.sleep(SETTLE_SECONDS)
            rows, pages = db(reads)[0]
            rig.report(f"one of {table}: keys changed", stage.keys_with(f"New in {table}", 1, rig.rows), least=products)
            rig.report(f"one of {table}: products read, in two passes", float(rows), most=2 * products)
            rig.report(f"one of {table}: pages read for each", float(pages / rows), most=20)


def joined_tier(rig: Rig) -> None:
    with Postgres("wal_level=logical", "shared_buffers=1GB", "max_wal_size=4GB", "shared_preload_libraries=pg_stat_statements") as server:
        stage = Stage(rig, server, None)
        stage.db(JOINED_TABLES.format(rows=rig.rows, brands=rig.rows // PRODUCTS_A_BRAND))
        stage.db("VACUUM ANALYZE")
        stage.plan, stage.changed_table = rig.plan(tier={"query": JOINED}), "reviews"
        stage.db(rig.shell(shlex.join(stage.command("follow", stage.plan, "--setup"))))
        reads_of_one_change(stage)
        delay(stage)
