"""The headline: the plan that people run in production, beside a replay of a ready file."""

import contextlib
import subprocess
from typing import Any, Iterator

from bench.rig import REPLAY, Contender, Rig
from support.servers import postgres_program

STEPPED: dict[str, Any] = {"rollout": ["10%", "50%", "100%"], "write": {"compare": "block"}}
RECHECKED: dict[str, Any] = {**STEPPED, "write": {"compare": "block", "recheck": True}}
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


def against_replay(rig: Rig, fields: dict[str, Any], targets: tuple[float, float], may_lack: int = 0) -> None:
    replay = rig.peer(REPLAY)
    ours: dict[str, Contender] = {"query": rig.preheat(f"run {rig.plan(**fields)}"),
                                  "list": rig.preheat(f"run {rig.plan('ids.txt', **fields)}")}
    for contender in ours.values():
        contender.may_lack = may_lack
    rig.race({"replay": replay, **ours})
    for (name, contender), most in zip(ours.items(), targets):
        rig.report(f"{name}: times the replay's time", contender.median / replay.median, most=most)
        rig.report(f"{name}: peak MiB", contender.peak_mib, most=48)


def defaults(rig: Rig) -> None:
    against_replay(rig, {}, (1.0, 1.15))


def stepped(rig: Rig) -> None:
    with memory_limit(rig):
        against_replay(rig, STEPPED, (1.1, 1.2))


def production(rig: Rig) -> None:
    """recheck deletes the keys of rows that changed under it, so some seconds' worth may be absent."""
    with memory_limit(rig), writers(rig):
        against_replay(rig, RECHECKED, (1.4, 1.6), may_lack=10 * CHANGES_A_SECOND)
