"""What is measured, and the target of each figure."""

from typing import Callable

from bench import topologies
from bench.rig import Rig, commands_sql

REPLAY = "redis-cli --pipe < replay.resp"


def warm(rig: Rig) -> None:
    rig.write("list.sql", "CREATE TEMPORARY TABLE hot (id bigint);\n\\copy hot FROM ids.txt\n"
              + commands_sql("hot JOIN products AS p USING (id)"))
    replay = rig.peer(REPLAY)
    pipes = [rig.peer(f"{rig.psql} -f {name}.sql | redis-cli --pipe") for name in ("query", "list")]
    query, listed = rig.preheat(f"run {rig.plan()}"), rig.preheat(f"run {rig.plan('ids.txt')}")
    rig.race({"replay": replay, "preheat, query tier": query, "preheat, shuffled list": listed,
              "pipe, query": pipes[0], "pipe, list": pipes[1]})
    for name, ours, pipe, most, least in [("query", query, pipes[0], 1.15, 1.7), ("list", listed, pipes[1], 1.4, 2.5)]:
        rig.report(f"{name}: times the replay's time", ours.median / replay.median, most=most)
        rig.report(f"{name}: times as fast as the pipe", pipe.median / ours.median, least=least)
        rig.report_memory(name, ours)


def scale(rig: Rig) -> None:
    tenth, few, steps = rig.rows // 10, rig.rows // 200, [10, 50, 100]
    rig.write_ids("tenth.txt", tenth)
    rig.write_ids("few.txt", few)
    large = "SELECT id, repeat(description, 1600) AS body FROM products WHERE id "
    contenders = {
        "query": rig.preheat(f"run {rig.plan()}"),
        "query, a tenth": rig.preheat(f"run {rig.plan(tier={'query': f'SELECT * FROM products WHERE id <= {tenth}'})}", keys=tenth),
        "list": rig.preheat(f"run {rig.plan('ids.txt')}"),
        "list, a tenth": rig.preheat(f"run {rig.plan('tenth.txt')}", keys=tenth),
        "query, three steps": rig.preheat(f"run {rig.plan(rollout=steps)}"),
        "list, three steps": rig.preheat(f"run {rig.plan('ids.txt', rollout=steps)}"),
        "query, 100 kB values": rig.preheat(f"run {rig.plan(tier={'query': f'{large}<= {few}'}, rollout=steps)}", keys=few),
        "list, 100 kB values": rig.preheat(f"run {rig.plan('few.txt', {'query': large + '= ANY($1)'})}", keys=few),
    }
    rig.race(contenders)
    for name in ("query", "list"):
        rig.report(f"{name}: time for ten times the keys", contenders[name].median / contenders[f"{name}, a tenth"].median, most=12)
    for name, contender in contenders.items():
        rig.report_memory(name, contender)


ALL: dict[str, Callable[[Rig], None]] = {
    "warm": warm, "scale": scale, "cluster": topologies.cluster, "tls": topologies.tls, "latency": topologies.latency}
