"""The runbook's procedures for `follow`, and the Deployment, run from the very text that users copy."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
import yaml
from support.harness import BINARY, Job
from support.manifests import PLANS, Manifest, termination_message
from support.oracle import Model, assert_holds, read
from support.recipes import blocks
from support.servers import Postgres, Redis, postgres_program, free_port, wait_for


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture(autouse=True)
def shop(db):
    db((PLANS / "shop.sql").read_text())


def start_shell(preheat, script):
    """Bash hands its process over to a script's only command, so a signal reaches that command."""
    path = [preheat.directory, Path(BINARY).parent, Path(postgres_program("psql")).parent, preheat.env["PATH"]]
    env = {**preheat.env, "ADMIN_URL": preheat.env["PREHEAT_POSTGRES_URL"], "PATH": os.pathsep.join(map(str, path))}
    preheat.jobs.append(Job(["bash", "-euc", script], preheat.directory, env))
    return preheat.jobs[-1]


def await_running(job, condition):
    wait_for(lambda: condition() or job.process.poll() is not None)
    assert job.process.poll() is None, job.log


def stop(job, number):
    job.process.send_signal(number)
    job.finish(expect=0 if number == signal.SIGTERM else 128 + number)


def field(redis, key, name):
    return json.loads(redis("GET", key) or "{}").get(name)


def slots(db):
    return db("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")


def test_moving_to_a_new_redis(preheat, redis, db, own):
    section = "Moving to a new Redis", "runbook.md"
    plan, pages = blocks("yaml", *section)
    set_up, follow, compare, shift = blocks("sh", *section)
    old, since = own(Redis()), time.time()
    for number, row in db("SELECT id, row_to_json(p)::text FROM (SELECT id, name, price FROM products) p"):
        old("SET", f"product:{number}", row, "EX", 3600)
    old("SET", "views/home", "<h1>Shop</h1>", "EX", 600)
    preheat.write("move.yaml", plan)
    preheat.write("pages.yaml", pages)
    preheat.write("kubectl", '#!/bin/sh\necho "$@" > shifted\n')
    (preheat.directory / "kubectl").chmod(0o755)
    (preheat.directory / "plans").symlink_to(PLANS)
    preheat.env.update(PREHEAT_REDIS_URL=old.url, OLD_REDIS_URL=old.url, NEW_REDIS_URL=redis.url)

    start_shell(preheat, set_up).finish()
    follower = start_shell(preheat, follow)
    await_running(follower, (preheat.directory / "ready").exists)
    db("UPDATE products SET price = 1 WHERE id = 7; DELETE FROM products WHERE id = 100")
    old("DEL", "product:7", "product:100")
    before = read(old)
    await_running(follower, lambda: field(redis, "product:7", "price") == 1 and not redis("EXISTS", "product:100"))
    start_shell(preheat, compare).finish()
    start_shell(preheat, shift).finish()
    assert '"value": 100' in (preheat.directory / "shifted").read_text()
    db("UPDATE products SET price = 2 WHERE id = 8")
    await_running(follower, lambda: field(redis, "product:8", "price") == 2)
    stop(follower, signal.SIGINT)

    held = read(redis)
    page = held.pop(b"views/home")
    assert page.value == b"<h1>Shop</h1>" and since + 599 < page.expires_at < time.time() + 601
    assert_holds(Model(yaml.safe_load(plan), db).keys, held, since)
    assert_holds(before, read(old), since)
    wait_for(lambda: not slots(db))


def test_holding_a_cache_through_a_sale(preheat, redis, db):
    section = "Holding a cache through a sale", "runbook.md"
    (plan,) = blocks("yaml", *section)
    set_up, follow, check, drop = blocks("sh", *section)
    ends = int(time.time()) + 11 * 3600
    preheat.write("sale.yaml", plan)
    preheat.env["SALE_ENDS"] = datetime.fromtimestamp(ends, timezone.utc).isoformat()

    start_shell(preheat, set_up).finish()
    follower = start_shell(preheat, follow)
    await_running(follower, (preheat.directory / "ready").exists)
    start_shell(preheat, check).finish()
    db("UPDATE offers SET stock = 499 WHERE product_id = 1; DELETE FROM offers WHERE product_id = 2")
    db("INSERT INTO offers VALUES ('spring', 50, 5, 10)")
    await_running(follower, lambda: redis("EXISTS", "offer:spring:50"))
    stop(follower, signal.SIGTERM)
    db("UPDATE products SET name = 'Renamed' WHERE id = 3")
    follower = start_shell(preheat, follow)
    await_running(follower, lambda: field(redis, "offer:spring:3", "name") == "Renamed")
    db("UPDATE products SET name = 'Renamed too' WHERE id = 4")
    await_running(follower, lambda: field(redis, "offer:spring:4", "name") == "Renamed too")
    stop(follower, signal.SIGTERM)

    query = yaml.safe_load(plan)["tiers"][0]["query"]
    rows = {f"offer:{row['campaign']}:{row['product_id']}".encode(): row for (row,) in db(f"SELECT to_json(q) FROM ({query}) q")}
    held = read(redis)
    assert {key: json.loads(entry.value) for key, entry in held.items()} == rows
    assert min(entry.expires_at for entry in held.values()) >= ends - 1
    assert slots(db) == [("preheat_sale",)]
    start_shell(preheat, drop).finish()
    assert not slots(db)


@pytest.mark.parametrize("is_chart", [False, pytest.param(True, marks=pytest.mark.skipif(not shutil.which("helm"), reason="needs helm"))])
def test_the_deployment_is_ready_only_when_it_is_warm(preheat, redis, db, is_chart):
    manifest, since = Manifest("deployment.yaml"), time.time()
    plan = preheat.directory / preheat.write("plan.yaml", manifest.plan)
    if is_chart:
        manifest = Manifest.from_chart("follow.yaml", plan, "follow=true")
    assert (manifest.job["replicas"], manifest.job["strategy"]) == (1, {"type": "Recreate"})
    assert manifest.job["selector"]["matchLabels"] == manifest.job["template"]["metadata"]["labels"]
    (listen,) = (word for word in manifest.container["args"] if word.startswith("--listen"))
    (declared,), port = manifest.container["ports"], free_port()
    assert listen == f"--listen=0.0.0.0:{declared['containerPort']}"
    manifest.container["args"].append(f"--listen=:{port}")
    manifest.container["args"].remove(listen)

    def is_ready(probe="readinessProbe"):
        request = manifest.container[probe]["httpGet"]
        assert request["port"] == declared["name"]
        with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", request["path"])
            return connection.getresponse().status == 200

    db(preheat("follow", plan, "--setup", text=True).stdout)
    redis("CLIENT", "PAUSE", 60000, "WRITE")
    pod = manifest.start(preheat)
    await_running(pod, lambda: redis.client.info("clients")["blocked_clients"])
    assert not is_ready() and is_ready("livenessProbe")
    db("UPDATE products SET price = 1 WHERE id = 7")
    redis("CLIENT", "UNPAUSE")
    await_running(pod, is_ready)
    assert_holds(Model(yaml.safe_load(manifest.plan), db).keys, read(redis), since)
    db("UPDATE products SET price = 2 WHERE id = 7")
    await_running(pod, lambda: field(redis, "product:7", "price") == 2)
    assert all(json.loads(line)["level"] == "info" for line in pod.log.splitlines()), pod.log
    if is_chart:  # an upgrade's hook must not wait for follow's lock
        Manifest.from_chart("hook.yaml", plan, "follow=true").start(preheat).finish()
    stop(pod, signal.SIGTERM)
    assert termination_message(preheat).startswith("ok") and not is_ready()
