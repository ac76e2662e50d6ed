"""What is measured, and the target of each figure."""

from typing import Callable

from bench import auditing, comparing, control, copying, following, formats, production, ranking, sampling, splitting, topologies, upkeep
from bench.rig import REPLAY, Rig, commands_sql
from support.servers import Redis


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


def recheck(rig: Rig) -> None:
    for name, ids in (("query", None), ("list", "ids.txt")):
        plain = rig.preheat(f"run {rig.plan(ids)}")
        checked = rig.preheat(f"run {rig.plan(ids, write={'recheck': True})}")
        read = rig.preheat(f"preview {rig.plan(ids)}", flushes=False)
        rig.race({name: plain, f"{name}, recheck": checked, f"{name}, one read (preview)": read})
        rig.report(f"{name}: times the time without", checked.median / plain.median)
        rig.report(f"{name}: added time, in reads", (checked.median - plain.median) / read.median)
        rig.report_memory(f"{name}, recheck", checked)


def hashes(rig: Rig) -> None:
    """The replay holds the very commands that preheat sends, with a TTL of the same length."""
    def command(*words: str) -> str:
        return rf"E'*{len(words)}\r\n' || " + " || ".join(rf"'$' || octet_length({w}) || E'\r\n' || {w} || E'\r\n'" for w in words)

    columns = ["id", "name", "price", "stock", "active", "updated_at", "description"]
    fields = [word for column in columns for word in (f"'{column}'", f"concat({column})")]
    commands = [command("'MULTI'"), command("'UNLINK'", "key"), command("'HSET'", "key", *fields),
                command("'EXPIRE'", "key", "ttl"), r"E'*1\r\n$4\r\nEXEC\r'"]
    rig.write("hashes.sql", f"SET TimeZone = 'UTC'; SELECT {' || '.join(commands)} FROM (SELECT *, 'product:' || id AS key, "
                            "(3600 + floor(720 * random()))::int::text AS ttl FROM products OFFSET 0) AS rendered;")
    rig.shell(f"{rig.psql} -f hashes.sql > hashes.resp")
    replay, ours = rig.peer("redis-cli --pipe < hashes.resp"), rig.preheat(f"run {rig.plan(tier={'value': 'hash'})}")
    rig.race({"replay of hashes": replay, "preheat, hashes": ours})
    rig.report("times the replay's time", ours.median / replay.median, most=1.25)
    rig.report_memory("hashes", ours)


def limited(rig: Rig) -> None:
    """A Redis with a maxmemory makes preheat read a query tier before it writes."""
    with Redis("--maxmemory", "8gb") as server:
        topologies.compare(rig, "maxmemory set", server.url, [server], "no maxmemory", rig.redis.url)


ALL: dict[str, Callable[[Rig], None]] = {
    "production": production.production, "steps": production.stepped, "defaults": production.defaults,
    "split": splitting.splitting,
    "warm": warm, "scale": scale, "maxmemory": limited, "recheck": recheck, "hashes": hashes,
    "formats": formats.formats, "django": formats.django, "command": formats.command,
    "cluster": topologies.cluster, "tls": topologies.tls, "latency": topologies.latency,
    "pace": control.pace, "signal": control.stopping, "sampling": sampling.sampling,
    "ranking": ranking.ranking, "copy": copying.copying,
    "follow": following.list_tier, "follow-query": following.query_tier,
    "compare": comparing.comparing, "refresh": upkeep.refresh, "audit": auditing.audit, "discover": upkeep.discover,
}
