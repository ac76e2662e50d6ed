"""split_by: the first key, the longest statement, what shards read, and ten times the rows."""

import subprocess
import time

from bench.production import memory_limit
from bench.rig import PRODUCTS, REPLAY, Rig, commands_sql
from support.servers import wait_for

SHARDS, LARGER = 4, 10
SESSIONS = "FROM pg_stat_activity WHERE application_name = 'preheat'"


def watch(rig: Rig, plan: str) -> tuple[float, float]:
    """The seconds until the first key is there, and those of the longest statement that was seen."""
    rig.redis("FLUSHALL")
    started, longest = time.monotonic(), 0.0
    with subprocess.Popen(["bash", "-c", rig.preheat(f"run {plan}").command], cwd=rig.directory,
                          stdout=subprocess.DEVNULL) as job:
        wait_for(lambda: rig.redis("EXISTS", "product:1") or job.poll() is not None, every=0.002)
        first = time.monotonic() - started
        while job.poll() is None:
            longest = max(longest, float(rig.db.value(
                f"SELECT coalesce(extract(epoch FROM max(now() - query_start)), 0) {SESSIONS} AND state = 'active'")))
            time.sleep(0.01)
    if job.returncode != 0:
        raise RuntimeError(f"preheat exited with {job.returncode}")
    return first, longest


def rows_read(rig: Rig) -> int:
    """A session reports its figures as it ends."""
    wait_for(lambda: bool(rig.db.value(f"SELECT count(*) = 0 {SESSIONS}")))
    time.sleep(1)
    return int(rig.db.value("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'products'"))


def measure_shards(rig: Rig, plan: str) -> None:
    rig.redis("FLUSHALL")
    before = rows_read(rig)
    rig.shell(" & ".join(rig.preheat(f"run {plan} --shard {i}/{SHARDS}").command for i in range(SHARDS)) + " & wait")
    if rig.redis.client.dbsize() != rig.rows:
        raise RuntimeError(f"the shards left {rig.redis.client.dbsize()} keys, not {rig.rows}")
    rig.report(f"{SHARDS} shards: times the table's rows", (rows_read(rig) - before) / rig.rows, most=1.1)


def splitting(rig: Rig) -> None:
    many = LARGER * rig.rows
    rig.db(PRODUCTS.replace("TABLE products", "TABLE many_products"), many)
    rig.db("ALTER TABLE many_products ADD PRIMARY KEY (id)")
    rig.db("VACUUM ANALYZE many_products")
    rig.db("CHECKPOINT")
    rig.write("many.sql", commands_sql("many_products AS p"))
    rig.shell(f"{rig.psql} -f many.sql > many.resp && sync many.resp")
    # Redis itself slows down as it fills, which the two replays show.
    replay, long_replay = rig.peer(REPLAY), rig.peer("redis-cli --pipe < many.resp")
    long_replay.keys = many
    small, large = {"split_by": "id"}, {"split_by": "id", "query": "SELECT * FROM many_products"}
    plan = rig.plan(tier=small)
    whole, once, tenfold = (rig.preheat(f"run {rig.plan()}"), rig.preheat(f"run {plan}"),
                            rig.preheat(f"run {rig.plan(tier=large)}", keys=many))
    rig.race({"replay": replay, "one statement": whole, "split_by": once,
              f"replay, {many:,} rows": long_replay, f"split_by, {many:,} rows": tenfold})
    (rig.directory / "many.resp").unlink()
    rig.report("times the time of one statement", once.median / whole.median)
    rig.report(f"{LARGER} times the rows: times the time", tenfold.median / once.median, most=11)
    rig.report("the same for the replay", long_replay.median / replay.median)
    rig.report(f"{LARGER} times the rows: peak MiB", tenfold.peak_mib, most=48)
    with memory_limit(rig):
        rig.redis.client.config_set("maxmemory", max(1000 * many, 100 << 20))
        first, longest = watch(rig, rig.plan(tier=large, rollout=[10, 50, 100]))
    rig.report("maxmemory and steps: seconds to the first key", first, most=0.5)
    rig.report("maxmemory and steps: longest statement, seconds", longest, most=1)
    measure_shards(rig, plan)
    rig.db("DROP TABLE many_products")
