"""What is measured, and the target of each figure."""

from typing import Callable

from bench import (auditing, comparing, control, copying, following, formats, production, ranking, requesting, sampling,
                   soaking, splitting, topologies, upkeep)
from bench.rig import Rig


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
        plain = rig.preheat(f"run {rig.plan(ids, write={'recheck': False})}")
        checked = rig.preheat(f"run {rig.plan(ids)}")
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


ALL: dict[str, Callable[[Rig], None]] = {
    "readme": production.readme, "split": splitting.splitting, "scale": scale, "recheck": recheck, "hashes": hashes,
    "formats": formats.formats, "django": formats.django, "command": formats.command,
    "cluster": topologies.cluster, "tls": topologies.tls, "latency": topologies.latency,
    "pace": control.pace, "signal": control.stopping, "sampling": sampling.sampling,
    "ranking": ranking.ranking, "copy": copying.copying,
    "live-traffic": requesting.live_traffic, "request-rate": requesting.rate, "request-memory": requesting.memory,
    "follow": following.list_tier, "follow-query": following.query_tier, "follow-joins": following.joined_tier,
    "soak": soaking.soak,
    "compare": comparing.comparing, "refresh": upkeep.refresh, "audit": auditing.audit, "discover": upkeep.discover,
}
