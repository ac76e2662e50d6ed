"""Everything under plans/ is valid, and does what its comments say."""

import json
import re
import time
from datetime import datetime, timezone
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.harness import BINARY, reading
from support.manifests import PLANS, Manifest, termination_message
from support.servers import Redis, free_port

SCHEMA = json.loads((Path(BINARY).parent / "plan.schema.json").read_text())
MANIFESTS = sorted(path.name for path in (PLANS / "kubernetes").glob("*.yaml"))
JOBS = [name for name in MANIFESTS if name != "deployment.yaml"]  # test_runbook.py runs the Deployment.
PLAN_FILES = sorted(str(path.relative_to(PLANS)) for path in PLANS.rglob("*.yaml")
                    if re.search(r"^(tiers|blooms):", path.read_text(), re.M))


@pytest.fixture
def shop(db):
    db((PLANS / "shop.sql").read_text())


@pytest.mark.parametrize("name", PLAN_FILES + MANIFESTS)
def test_a_plan_passes_check_and_the_schema(offline, name):
    path = offline.directory / offline.write("plan.yaml", Manifest(name).plan) if name in MANIFESTS else PLANS / name
    assert "warning" not in offline("check", path).stderr
    jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)


@pytest.fixture
def release(preheat, shop):
    """Runs release.yaml with a kubectl that notes the weights that it is given."""
    preheat.write("kubectl", '#!/bin/sh\nfor patch; do :; done\necho $patch >>"$WEIGHTS"\n')
    (preheat.directory / "kubectl").chmod(0o755)
    log = preheat.directory / "weights"
    preheat.env.update(PATH=f"{preheat.directory}:{preheat.env['PATH']}", WEIGHTS=str(log),
                       SOAK="0s", GATE_WINDOW="500ms")

    def run(*options, expect):
        preheat("run", PLANS / "release.yaml", *options, expect=expect)
        return [[change["value"] for change in json.loads(line)] for line in log.read_text().splitlines()]
    return run


def test_the_release_moves_traffic_while_the_cache_holds(preheat, redis, release):
    with reading(redis, ["v2:product:1"] * 200):
        redis("SET", "v2:product:1", '{"id":1,"name":"Old name","price":10.99}', "EX", 600)
        assert release(expect=0) == [[95, 5], [75, 25], [0, 100]]
    preheat("verify", PLANS / "release.yaml")
    assert redis("HGET", "v2:settings", "currency") == b"EUR"
    assert redis("ZREVRANGE", "v2:category:garden:top", 0, 1) == [b"1", b"4"]


def test_the_release_sends_traffic_back_if_none_arrives(release):
    assert release(expect=3) == [[95, 5], [100, 0]]


def test_the_release_takes_its_new_prefix_from_staging(preheat, redis, db, own, release):
    staging = own(Redis())
    for number, row in db("SELECT id, row_to_json(p)::text FROM (SELECT id, name, price FROM products) p"):
        redis("SET", f"v1:product:{number}", row)
        staging("SET", f"v2:product:{number}", row)
    assert "would not name its keys" in preheat("run", PLANS / "release.yaml", expect=3)["error"]
    with reading(redis, ["v2:product:1"] * 200):
        assert release("--compare-with", staging.url, expect=0) == [[95, 5], [75, 25], [0, 100]]


def test_the_flash_sale_holds_its_keys_and_never_refills_stock(preheat, redis, shop):
    ends = int(time.time()) + 3 * 3600
    preheat.env["SALE_ENDS"] = datetime.fromtimestamp(ends, timezone.utc).isoformat()
    preheat("run", PLANS / "flash-sale.yaml")
    preheat("verify", PLANS / "flash-sale.yaml")
    held = [key for key in redis.keys() if key != b"sale:offer:42"]
    assert len(held) == 8 + 5 + 20 and min(redis.each("TTL", held)) >= ends - time.time() - 1
    assert redis("GET", "sale:offer:42") == b"__NULL__" and redis("TTL", "sale:offer:42") < 300
    redis("DECR", "sale:stock:1")
    preheat("run", PLANS / "flash-sale.yaml")
    assert redis("GET", "sale:stock:1") == b"499"


def test_the_multi_tenant_plan_warms_one_region(preheat, redis, shop):
    preheat("run", PLANS / "multi-tenant.yaml", env={"REGION": "us"})
    preheat("verify", PLANS / "multi-tenant.yaml", env={"REGION": "us"})
    assert redis.keys() == [b"t:{initech}:" + name for name in (b"account:2", b"account:9", b"admins", b"profile")]
    assert json.loads(redis("GET", "t:{initech}:account:9")) == {"id": 9, "name": "Initech user 9", "role": "member"}


@pytest.mark.parametrize("name", JOBS)
def test_a_manifests_container_warms_the_cache(preheat, redis, shop, name):
    manifest, written = Manifest(name), 0
    for index in range(manifest.job.get("completions", 1)):
        log = manifest.start(preheat, index).finish().stderr
        assert all(json.loads(line)["level"] == "info" for line in log.splitlines())
        written += int(re.fullmatch(r"ok \(exit 0\) .*, (\d+) keys written\n", termination_message(preheat))[1])
    assert written == len(redis.keys()) == 200
    preheat("verify", "plans/plan.yaml")


@pytest.mark.parametrize("name", JOBS)
def test_the_failure_policy_covers_each_exit_code_in_the_help(offline, name):
    manifest = Manifest(name)
    documented = {int(code) for code in re.findall(r"^  (\d) +\w", offline("--help", text=True).stdout, re.M)}
    assert {code: manifest.retries(code) for code in documented - {0}} == {1: False, 2: False, 3: False, 4: True, 5: True}
    assert manifest.retries(128 + 15) and manifest.pod["restartPolicy"] == "Never"
    assert manifest.job["podFailurePolicy"]["rules"][0] == {
        "action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


@pytest.mark.parametrize("fault, is_retried, message", [
    ("password", False, "(exit 1)"), ("schema", False, "price"), ("no rows", False, "blocked (exit 3)"),
    ("outage", True, "(exit 4)"),
])
def test_the_job_retries_only_what_a_retry_can_help(preheat, own, db, shop, fault, is_retried, message):
    manifest = Manifest("job.yaml")
    if fault == "password":
        preheat.env["PREHEAT_REDIS_URL"] = own(Redis("--requirepass", "word")).url
    elif fault == "outage":
        preheat.env["PREHEAT_REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"
        manifest.container["args"].append("--deadline=1s")
    else:
        db("ALTER TABLE products DROP price" if fault == "schema" else "TRUNCATE products CASCADE")
    assert manifest.retries(manifest.start(preheat).finish(expect=None).code) == is_retried
    assert message in termination_message(preheat)


@pytest.mark.parametrize("name, phase, order", [
    ("helm-hook.yaml", "helm.sh/hook", "helm.sh/hook-weight"),
    ("argocd-presync.yaml", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"),
])
def test_a_hooks_plan_is_in_place_before_its_job(name, phase, order):
    manifest = Manifest(name)
    config, job = (resource["metadata"]["annotations"] for resource in (manifest.config, manifest.owner))
    assert config[phase] == job[phase] and int(config[order]) < int(job[order])


def test_the_cron_job_comes_round_several_times_while_a_key_is_due():
    manifest = Manifest("cronjob.yaml")
    period = int(re.fullmatch(r"\*/(\d+) \* \* \* \*", manifest.owner["spec"]["schedule"])[1])
    ahead = int(yaml.safe_load(manifest.plan)["refresh"]["ahead"].removesuffix("m"))
    assert ahead >= 4 * period and manifest.job["activeDeadlineSeconds"] < 60 * period
