"""What a cluster sees of preheat: probes, scrapes, pushes, alerts, and the page to sign off."""

import hashlib
import html.parser
import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import yaml
from support.harness import make_items, tier
from support.servers import Postgres, Server, free_port, wait_for

ALERTS = Path(__file__).parents[3] / "plans/alerts.yaml"


@pytest.fixture(scope="module")
def postgres():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture(autouse=True)
def items(preheat, db):
    make_items(db, 5)
    db("CREATE PUBLICATION preheat FOR TABLE items")
    yield
    preheat.close()
    wait_for(lambda: not db("SELECT FROM pg_replication_slots WHERE active"))


def get(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, ""
    except OSError:
        return None, ""


def test_follow_is_scraped_through_an_outage_and_no_client_holds_it_up(preheat, db, redis, own):
    port = free_port()
    job = preheat.start("follow", preheat.plan(), "--listen", f":{port}")
    wait_for(lambda: get(port, "/readyz")[0] == 200)
    assert f"0100007F:{port:04X}" in Path("/proc/net/tcp").read_text().split(), "it is not on loopback alone"
    for request in b"", b"GET /met", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 1000:
        own(socket.create_connection(("127.0.0.1", port))).sendall(request)
    db("UPDATE items SET name = 'private' WHERE id = 1")
    wait_for(lambda: b"private" in redis("GET", "item:1"))
    metrics = wait_for(lambda: re.search(r'(?s).*preheat_follow_changes{command="follow",plan="plan"} 1\n.*', get(port, "/metrics")[1]))[0]
    assert "private" not in metrics and "preheat_evicted_keys{" in metrics and get(port, "/other")[0] == 404
    assert "Address already in use" in preheat("refresh", "plan.yaml", "--every", "1s", "--listen", f":{port}", expect=1)["error"]
    redis.stop()
    wait_for(lambda: get(port, "/readyz")[0] == 503 and re.search(r"preheat_success{.*} 0", get(port, "/metrics")[1]))
    assert get(port, "/healthz")[0] == 200
    redis.start()
    wait_for(lambda: get(port, "/readyz")[0] == 200)
    assert job.process.poll() is None


def test_refresh_is_ready_after_a_good_pass(preheat):
    port = free_port()
    preheat.start("refresh", preheat.plan(), "--every", "1h", "--listen", f"127.0.0.1:{port}")
    wait_for(lambda: get(port, "/readyz")[0] == 200)
    assert "preheat_last_success_timestamp_seconds{" in get(port, "/metrics")[1]
    for options, words in (["--listen", ":9187"], "--push"), (["--every", "1s", "--listen", "localhost"], "needs a port"):
        assert words in preheat("refresh", "plan.yaml", *options, expect=2)["error"]


@pytest.mark.skipif(not shutil.which("prometheus-pushgateway"), reason="prometheus-pushgateway is not installed")
def test_each_shard_pushes_a_group_and_a_failure_leaves_no_earlier_figure(preheat, own):
    gateway = own(Server())
    gateway.launch(["prometheus-pushgateway", f"--web.listen-address=127.0.0.1:{gateway.port}", "--persistence.file="],
                   lambda: get(gateway.port, "/-/ready")[0] == 200)
    name, url = "a/b ??>", f"http://127.0.0.1:{gateway.port}/"
    plan = preheat.plan(name=name)

    def held(metric):
        groups = json.loads(get(gateway.port, "/api/v1/metrics")[1])["data"]
        assert all(group["labels"].items() >= {"job": "preheat", "command": "run", "plan": name}.items() for group in groups)
        return {group["labels"]["shard"]: group[metric]["metrics"][0]["value"] for group in groups if metric in group}

    preheat("run", plan, "--shard", "0/2", "--push", url)
    preheat("run", plan, "--shard", "1/2", env={"PREHEAT_PUSH_URL": url})
    assert held("preheat_exit_code") == {"0": "0", "1": "0"} and held("preheat_gate_passed") == {"0": "1", "1": "1"}
    preheat("run", plan, "--shard", "1/2", "--push", url, "--redis", f"redis://127.0.0.1:{free_port()}", "--deadline", "50ms", expect=4)
    assert held("preheat_exit_code") == {"0": "0", "1": "4"} and held("preheat_gate_passed") == {"0": "1"}
    assert list(held("preheat_last_success_timestamp_seconds")) == ["0"]


def test_a_pushgateway_that_is_away_fails_no_job(preheat):
    unreached = preheat("run", preheat.plan(), "--push", f"http://me:hush@127.0.0.1:{free_port()}")
    assert "cannot push" in unreached.stderr and "hush" not in unreached.stderr
    assert "Pushgateway" in preheat("run", "plan.yaml", "--push", "pushgateway:9091", expect=2)["error"]


def test_a_report_says_when_with_what_and_where_and_the_log_ends_with_the_outcome(preheat, db, redis, postgres):
    plan = preheat.plan()
    report = preheat("run", plan, "--log-format", "json", "--quiet")
    assert report["plan_sha256"] == hashlib.sha256((preheat.directory / plan).read_bytes()).hexdigest()
    assert report["servers"] == {"redis": f"127.0.0.1:{redis.port}/0",
                                 "postgres": f"127.0.0.1:{postgres.port}/{db.value('SELECT current_database()')}"}
    assert db.value("SELECT %s::timestamptz BETWEEN now() - interval '2 min' AND now()", report["started_at"])
    assert report["version"] == preheat("--version", text=True).stdout.split()[1]
    for outcome, expected in (report, ("ok", 0)), (preheat("run", "absent.yaml", "--log-format", "json", expect=2), ("failed", 2)):
        last = json.loads(outcome.stderr.splitlines()[-1])
        assert (last["status"], last["exit_code"]) == expected


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data + " "


def test_the_page_shows_each_outcome_and_keeps_names_as_text(preheat, db, redis):
    name = '<script>"&amp;'
    plan = preheat.plan(tier(name=name, key="<img src=x>:{id}"), name=name, rollout=[40, 100])
    redis("SET", "<img src=x>:1", '{"id":1,"name":"item 1"}', "EX", 600)
    for call, code, phrases in [(["preview", plan], 0, [name, "Would warm", "The plan gives 5 keys", "When keys expire"]),
                                (["run", plan], 0, [name, "Warmed", "proved", "After 40% of keys", "When keys expire"]),
                                (["audit", "--window", "1ms"], 0, ["Audited", "<img src=x>:*", "When keys expire"]),
                                (["run", preheat.plan(tier(name=name, query="SELECT * FROM items WHERE false"), file="none.yaml")], 3,
                                 ["Stopped, with exit 3", name + " (failed)"]),
                                (["run", "absent.yaml"], 2, ["Failed, with exit 2", "absent.yaml"])]:
        preheat(*call, "--html", "page.html", expect=code)
        page = Page(preheat.directory / "page.html")
        assert [phrase for phrase in phrases if phrase not in page.text] == [], page.text
        assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}
        assert "item 1" not in page.text and "nan" not in page.text and "(null)" not in page.text


def test_a_rotated_password_is_used_for_the_next_connection(preheat, redis, own):
    server = own(Postgres("wal_level=logical"))
    db = server.admin
    make_items(db, 1)
    db("CREATE PUBLICATION preheat FOR TABLE items; CREATE ROLE warmer LOGIN REPLICATION PASSWORD 'first'; GRANT SELECT ON items TO warmer")
    rules = Path(db.value("SHOW hba_file"))
    rules.write_text("host all warmer 127.0.0.1/32 md5\n" + rules.read_text())
    db("SELECT pg_reload_conf()")
    plan = preheat.plan(postgres={"password_file": preheat.write("token", "first\n")})
    job = preheat.start("follow", plan, env={"PREHEAT_POSTGRES_URL": server.database("postgres").url.replace("postgres@", "warmer:unused@")})
    job.await_log("caught up")
    db("ALTER ROLE warmer PASSWORD 'second'")
    db("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'warmer'; UPDATE items SET name = 'later'")
    job.await_log("waiting for a new password")
    (preheat.directory / preheat.write("token.new", "second\n")).rename(preheat.directory / "token")
    wait_for(lambda: b"later" in redis("GET", "item:1"))
    job.process.send_signal(signal.SIGINT)
    assert not re.search("first|second|unused", job.finish(130).stdout.replace("seconds", "") + job.log)


FOLLOW, REFRESH, RUN = ('{command="%s",plan="shop"}' % command for command in ("follow", "refresh", "run"))
UNREAD, LONG_AGO, STOPPED = '{command="run"}', '{command="run",plan="old"}', '{command="refresh",plan="old"}'
HEALTHY = {"preheat_follow_lag_seconds" + FOLLOW: "0x80 90 0x20", "preheat_follow_ready" + FOLLOW: "1x80 stale _ 1x20",
           "preheat_follow_wal_held_bytes" + FOLLOW: "1000x100", "preheat_exit_code" + FOLLOW: "0x80 4 0x20",
           "preheat_evicted_keys" + FOLLOW: "7x100", "preheat_last_success_timestamp_seconds" + REFRESH: "0+60x100",
           "preheat_evicted_keys" + REFRESH: "7x100", "preheat_passes" + REFRESH: "1+1x100",
           "preheat_exit_code" + RUN: "0x80 4x3 0x20", "preheat_proved" + RUN: "1x100", "preheat_success" + RUN: "1x100",
           "preheat_evicted_keys" + RUN: "0x100", "preheat_last_run_timestamp_seconds" + RUN: "4200x100",
           "preheat_last_success_timestamp_seconds" + RUN: "4200x100", "preheat_exit_code" + STOPPED: "143x100",
           "preheat_exit_code" + UNREAD: "2x100", "preheat_last_run_timestamp_seconds" + UNREAD: "60x100",
           "preheat_evicted_keys" + LONG_AGO: "5x100", "preheat_last_run_timestamp_seconds" + LONG_AGO: "60x100"}
TROUBLES = [("PreheatFollowLags", "preheat_follow_lag_seconds" + FOLLOW, "0x70 0+60x30"),
            ("PreheatFollowIsGone", "preheat_follow_ready" + FOLLOW, "1x70 stale"),
            ("PreheatSlotHoldsWal", "preheat_follow_wal_held_bytes" + FOLLOW, "0+10000000x100"),
            ("PreheatNoRecentSuccess", "preheat_last_success_timestamp_seconds" + REFRESH, "0+60x10 stale"),
            ("PreheatBlocked", "preheat_exit_code" + RUN, "3x100"), ("PreheatFailed", "preheat_exit_code" + RUN, "1x100"),
            ("PreheatFailed", "preheat_exit_code" + RUN, "143x100"), ("PreheatFailed", "preheat_exit_code" + STOPPED, "4x100"),
            ("PreheatFailed", "preheat_last_run_timestamp_seconds" + UNREAD, "4260x100"),
            ("PreheatUnproved", "preheat_proved" + RUN, "0x100"), ("PreheatEvictions", "preheat_evicted_keys" + RUN, "5x100"),
            ("PreheatEvictions", "preheat_evicted_keys" + FOLLOW, "7x80 9x20")]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_each_alert_fires_in_its_trouble_and_none_in_health(tmp_path):
    def case(series, alerts):
        firing = [{"labels": '{alertname="%s"}' % alert, "value": 1} for alert in alerts]
        return {"interval": "1m", "input_series": [{"series": name, "values": values} for name, values in series.items()],
                "promql_expr_test": [{"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": time, "exp_samples": firing}
                                     for time in ("82m", "85m")]}

    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules} == {alert for alert, _, _ in TROUBLES}
    documented = (ALERTS.parents[1] / "docs/reports.md").read_text()
    assert all(f"`{name}`" in documented for rule in rules for name in re.findall(r"preheat_\w+", rule["expr"]))
    tests = [case(HEALTHY, []), *(case({**HEALTHY, name: values}, [alert]) for alert, name, values in TROUBLES)]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "evaluation_interval": "1m", "tests": tests}))
    result = subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
