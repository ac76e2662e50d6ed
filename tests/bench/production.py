"""The headline: the README's own plans while rows change, beside a replay of a ready file and the psql pipe."""

import contextlib
import os
import subprocess
from typing import Iterator

from bench.rig import REPLAY, Contender, Rig, commands_sql
from support.recipes import blocks
from support.servers import postgres_program

CHANGES_A_SECOND, CHANGES_A_COMMIT = 1000, 5


@contextlib.contextmanager
def memory_limit(rig: Rig) -> Iterator[None]:
    """Three times the room that the keys need."""
    rig.redis.client.config_set("maxmemory", max(1000 * rig.rows, 100 << 20))
    yield
    rig.redis.client.config_set("maxmemory", 0)


@contextlib.contextmanager
def writers(rig: Rig) -> Iterator[None]:
    ids = ", ".join(f":id{n}" for n in range(CHANGES_A_COMMIT))
    rig.write("update.sql", "".join(f"\\set id{n} random(1, {rig.rows})\n" for n in range(CHANGES_A_COMMIT))
              + f"UPDATE products SET stock = stock + 1 WHERE id IN ({ids});\n")
    with subprocess.Popen([postgres_program("pgbench"), "-n", "-M", "prepared", "-f", "update.sql", "-T", "86400",
                           "-R", str(CHANGES_A_SECOND // CHANGES_A_COMMIT), rig.db.url],
                          cwd=rig.directory, stdout=subprocess.DEVNULL) as pgbench:
        try:
            yield
            if pgbench.poll() is not None:
                raise RuntimeError("the writers stopped")
        finally:
            pgbench.terminate()
    rig.db("VACUUM ANALYZE products")


def readme(rig: Rig) -> None:
    """The recheck deletes the keys of rows that changed under it, so some seconds' worth may be absent."""
    rig.write_ids("hot.txt", rig.rows)
    rig.write("list.sql", "CREATE TEMPORARY TABLE hot (id bigint);\n\\copy hot FROM hot.txt\n"
              + commands_sql("hot JOIN products AS p USING (id)"))
    baseline = os.environ.get("PREHEAT_BENCH_BASELINE")
    contenders: dict[str, Contender] = {"replay": rig.peer(REPLAY)}
    for name, plan in zip(("query", "list"), blocks("yaml", "First steps", "../README.md"), strict=True):
        rig.write(f"{name}.yaml", plan)
        contenders[name] = rig.preheat(f"run {name}.yaml")
        contenders[f"{name}, pipe"] = rig.peer(f"{rig.psql} -f {name}.sql | redis-cli --pipe")
        if baseline:  # version 1 is as safe only with these settings
            rig.write(f"{name}-before.yaml", plan + "write: {recheck: true, compare: block}\n")
            contenders[f"{name}, baseline"] = rig.preheat(f"run {name}-before.yaml", program=baseline)
    for contender in contenders.values():
        contender.may_lack = 10 * CHANGES_A_SECOND if "--quiet" in contender.command else 0
    with memory_limit(rig), writers(rig):
        rig.race(contenders)
    for name, most in (("query", 1.45), ("list", 2.0)):
        ours = contenders[name]
        rig.report(f"{name}: times the replay's time", ours.median / contenders["replay"].median, most=most)
        rig.report(f"{name}: times as fast as the pipe", contenders[f"{name}, pipe"].median / ours.median, least=1)
        if baseline:
            rig.report(f"{name}: times the baseline's time", ours.median / contenders[f"{name}, baseline"].median, most=1.1)
        rig.report(f"{name}: peak MiB", ours.peak_mib, most=48)
