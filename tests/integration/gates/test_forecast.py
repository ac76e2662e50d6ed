"""preview --traffic, judged by replaying the capture's reads against a Redis that `run` has warmed."""

import random
import socket

import pytest
from support.harness import PEAK, is_sanitized, make_items, tier

STEPS = [10, 60, 100]


def line(*words, database=0):
    return f"1700000000.000001 [{database} 127.0.0.1:5000] " + " ".join(f'"{word}"' for word in words) + "\n"


def send(redis, commands):
    pipeline = redis.client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return pipeline.execute()


def capture(redis, commands):
    with socket.create_connection(("127.0.0.1", redis.port)) as monitor, monitor.makefile("rb") as lines:
        monitor.sendall(b"MONITOR\r\n")
        text = lines.readline()[1:]
        send(redis, commands)
        return text + b"".join(lines.readline()[1:] for _ in commands)


def shop(preheat, **fields):
    hot = tier(name="hot", hot_keys=preheat.ids([*range(1, 41), 900, 901]), missing={"value": "none"})
    copied = tier(name="copied", key="top:{id}", copies=3, query="SELECT * FROM items WHERE id <= 20 ORDER BY id")
    return preheat.plan(hot, copied, tier(name="rest"), rollout=STEPS, **fields)


def traffic():
    chance = random.Random(1)

    def item():
        return f"item:{chance.choice([int(400 ** chance.random()), chance.randint(899, 902)])}"

    kinds = [lambda: [("GET", item())], lambda: [("MGET", item(), item(), f"session:{chance.getrandbits(64):016x}")],
             lambda: [("GET", f"top:{chance.randint(1, 30)}:{chance.randint(1, 3)}")],
             lambda: [("SELECT", 2), ("GET", item()), ("SELECT", 0)], lambda: [("SET", "other", "item:1")]]
    return [command for kind in chance.choices(kinds, [4, 4, 2, 1, 1], k=600) for command in kind()]


def test_the_forecast_is_what_a_replay_gets(preheat, db, redis):
    make_items(db, 200)
    commands = traffic()
    file = preheat.write("capture.txt", capture(redis, commands))
    report = preheat("preview", shop(preheat), "--traffic", file, "--metrics", "out.prom")
    forecast = report["forecast"]
    for step, stop_at in zip(report["steps"], ["2", "3", "none"]):
        redis.client.flushall()
        stop = preheat.write("stop", f"[ $PREHEAT_STEP != {stop_at} ]")
        preheat("run", shop(preheat, hooks={"check": ["sh", stop]}), expect=0 if stop_at == "none" else 3)
        redis.client.config_resetstat()
        reads, database = [], 0
        for (name, *keys), answer in zip(commands, send(redis, commands)):
            database = keys[0] if name == "SELECT" else database
            if name.endswith("GET") and database == 0:
                reads += zip(keys, answer if name == "MGET" else [answer])
        stats = redis.client.info("stats")
        hits, lookups = stats["keyspace_hits"], stats["keyspace_hits"] + stats["keyspace_misses"]
        own = [value for key, value in reads if not key.startswith("session:")]
        assert step["forecast"] == pytest.approx(
            {"served": hits, "share_of_all_reads": hits / lookups, "share_of_plan_reads": hits / len(own)}, abs=0.001)
    assert (forecast["reads"], forecast["other_database_reads"]) == (lookups, lookups - len(reads))
    assert forecast["marker_reads"] == own.count(b"none") > 0
    served = [key.split(":") for key, value in reads if value is not None]
    hot = sum(kind == "item" and not 40 < int(number) < 900 for kind, number, *_ in served)
    copied = sum(kind == "top" for kind, *_ in served)
    assert [part["forecast"]["served"] for part in report["tiers"]] == [hot, copied, hits - hot - copied]
    cold = [key for key, value in reads if value is None]
    assert {part["pattern"]: part["reads"] for part in forecast["cold_patterns"]} == {
        pattern: sum(key.startswith(pattern[:4]) for key in cold) for pattern in ("item:*", "session:*", "top:*:*")}
    metrics = dict(row.rsplit(" ", 1) for row in (preheat.directory / "out.prom").read_text().splitlines())
    name = 'preheat_forecast_step_hit_ratio{command="preview",plan="plan",step="3"}'
    assert float(metrics[name]) == pytest.approx(hits / lookups, abs=0.001)

    shards = [preheat("preview", "plan.yaml", "--traffic", file, "--shard", f"{i}/2")["forecast"] for i in (0, 1)]
    assert sum(part["served"] for part in shards) == hits
    assert sum(pattern["reads"] for part in shards for pattern in part["cold_patterns"]
               if pattern["plan_reads"]) == own.count(None)
    with open(preheat.directory / file) as stdin:
        text = preheat("preview", "plan.yaml", "--traffic", "-", stdin=stdin, text=True).stdout
    assert f"{hits / len(own):.1%}" in text and "no tier has such keys" in text


def test_the_database_is_the_urls_or_else_the_busiest(preheat, db, redis):
    make_items(db, 5)
    file = preheat.write("capture.txt", line("get", "item:1", database=1) * 3 + line("get", "item:2")
                         + line("getbit", "ids", 7) + line("get", "preheat:lock"))
    plan = preheat.plan(blooms=[{"key": "ids", "query": "SELECT id FROM items"}])
    for url, expected in [(redis.url, (0, 1, 1, True)), (redis.url + "/1", (1, 3, 0, False)), ("", (1, 3, 0, False))]:
        report = preheat("preview", plan, "--traffic", file, env={"PREHEAT_REDIS_URL": url})
        forecast = report["forecast"]
        assert (forecast["database"], forecast["served"], forecast["filter_reads"],
                "mostly in database 1" in report.stderr) == expected
        assert forecast["reads"] == 5 and forecast["cold_patterns"] == []


def test_a_file_that_is_no_capture_is_refused_before_any_server_is_needed(offline):
    for text, words in [('h - - [10/Oct/2026:13:55:36 +0000] "GET" "item:1"\n', "no line of MONITOR's output"),
                        (b"\0\xff" * 100, "no line of MONITOR's output"), ("", "no read"),
                        ("OK\n" + line("set", "a", "b"), "no read")]:
        assert words in offline("preview", offline.plan(), "--traffic", offline.write("file", text), expect=2)["error"]
    assert "cannot open absent" in offline("preview", "plan.yaml", "--traffic", "absent", expect=2)["error"]


def test_memory_does_not_grow_with_the_capture(preheat, db):
    make_items(db, 5)
    plan, peaks = preheat.plan(), []
    for count in (1, 60_000):
        file = preheat.write("capture.txt", "".join(line("get", f"user:{i:0400}") for i in range(count)))
        report = preheat("preview", plan, "--traffic", file, wrapper=["/usr/bin/python3", "-Sc", PEAK])
        assert [(part["pattern"], part["reads"]) for part in report["forecast"]["cold_patterns"]] == [("user:*", count)]
        assert report["forecast"]["share_of_plan_reads"] is None and "no read in the capture fits" in report.stderr
        peaks.append(int(report.stderr.split()[-1]))
    assert is_sanitized() or peaks[1] - peaks[0] < 6000
