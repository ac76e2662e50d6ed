"""hooks.check, and the example that asks Prometheus."""

import json
import subprocess
import threading
import xml.etree.ElementTree as xml
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from support.harness import make_items
from support.servers import free_port

EXAMPLE = str(Path(__file__).parents[3] / "plans" / "ask-prometheus")
NOTE = 'echo "$PREHEAT_STEP $PREHEAT_KEYS_PERCENT $PREHEAT_TRAFFIC_PERCENT" >> calls; '


@pytest.fixture
def calls(preheat, db):
    make_items(db, 20)
    return lambda: (preheat.directory / "calls").read_text().splitlines()


def checked(preheat, script, timeout="1m", wait="0s"):
    hooks = {"check": ["sh", preheat.write("check", NOTE + script)], "traffic": ["true"], "timeout": timeout,
             "abort": ["sh", preheat.write("abort", 'echo "abort$PREHEAT_STEP" >> calls')]}
    return preheat.plan(rollout=[50, 100, {"traffic": "5%"}], hooks=hooks,
                        gate={"window": "20ms", "on_no_traffic": "pass", "wait": wait})


def test_it_runs_at_every_gate_of_run_alone(preheat, calls):
    plan = checked(preheat, "")
    for command in ("run", "preview", "refresh"):
        preheat(command, plan)
    assert calls() == ["1 0 0", "2 50 0", "3 100 0", "final 100 5"]


def test_the_last_line_is_the_reason_and_stays_text(preheat, redis, calls):
    script = r"[ $PREHEAT_STEP = 1 ] || { echo first; printf '<&%%s\033\377 redis://u:hunter2@h\n\n' >&2; exit 9; }"
    report = preheat("run", checked(preheat, script), "--junit", "junit.xml", "--log-format", "json", expect=3)
    gate = report["steps"][1]["gate"]
    assert gate["reason"].startswith(r"<&%s\x1b\xff redis://") and (gate["verdict"], gate["passed"]) == ("fail", False)
    assert report["error"] == "blocked before step 2: " + gate["reason"]
    assert "hunter2" not in report.stdout + report.stderr
    error, outcome = (json.loads(line)["message"] for line in report.stderr.splitlines()[-2:])
    assert error == report["error"] and outcome.startswith("blocked (exit 3)") and outcome.endswith(error)
    failure = xml.parse(preheat.directory / "junit.xml").find(".//testcase[@name='gate before step 2']/failure")
    assert failure.get("message") == gate["reason"]
    assert len(redis.keys()) == 10 and calls() == ["1 0 0", "2 50 0"]


def test_other_ways_to_fail_block_the_first_write(preheat, redis, calls):
    for script, timeout, reason in [
            ("exit 7", "1m", "hooks.check exited with 7"),
            ("echo fine; kill -9 $$", "1m", "hooks.check was killed by signal 9"),
            ("printf '" + "é" * 2000 + "'; exit 1", "1m", "é" * 95),
            ("echo fine; sleep 100", "100ms", "hooks.check did not end within hooks.timeout, 100ms")]:
        assert preheat("run", checked(preheat, script, timeout), expect=3)["steps"][0]["gate"]["reason"] == reason
    assert "not an executable" in preheat("run", preheat.plan(hooks={"check": ["./absent"]}), expect=2)["error"]
    assert len(redis.keys()) == 0


def test_gate_wait_asks_again(preheat, calls):
    assert "; waiting" in preheat("run", checked(preheat, "[ $(wc -l < calls) != 4 ]", wait="1m")).stderr
    assert calls()[3:] == ["final 100 5"] * 2


def test_a_failure_or_a_signal_after_a_traffic_step_aborts(preheat, calls):
    preheat("run", checked(preheat, "[ $PREHEAT_STEP != final ]"), expect=3)
    assert calls()[3:] == ["final 100 5", "abort"]
    job = preheat.start("run", checked(preheat, "[ $PREHEAT_STEP != final ] || { echo hanging; sleep 1000; }"))
    job.await_log("hooks.check: hanging")
    job.process.terminate()
    job.finish(143)
    assert calls()[8:] == ["final 100 5", "abort"]


def vector(*values):
    result = [{"metric": {}, "value": [1, value]} for value in values]
    return json.dumps({"status": "success", "data": {"resultType": "vector", "result": result}})


class Echo(BaseHTTPRequestHandler):
    """Stands in for Prometheus, and answers each query with the query itself."""

    def do_GET(self):
        url = urlsplit(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(parse_qs(url.query)["query"][0].encode() if url.path == "/api/v1/query" else b"")


def test_the_prometheus_example(preheat, calls, own):
    server = own(HTTPServer(("127.0.0.1", 0), Echo))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url, direct = f"http://127.0.0.1:{server.server_port}/", {"no_proxy": "127.0.0.1"}

    def ask(address, answer):
        return subprocess.run([EXAMPLE, address, answer, "5"], capture_output=True, text=True,
                              env={**preheat.env, **direct})

    assert ask(url, vector("5", "0.1")).returncode == 0
    assert ask(f"http://127.0.0.1:{free_port()}", vector("0")).returncode != 0
    for answer, words in [(vector(), "no figure"), (vector("1", "NaN"), "no figure"), ("<html>", "not from its API"),
                          ('{"status": "success", "data": {"resultType": "string", "result": [1, "a"]}}', "no figure"),
                          ('{"status": "error", "error": "parse error"}', "parse error")]:
        done = ask(url, answer)
        assert done.returncode == 1 and words in done.stdout
    plan = preheat.plan(hooks={"check": [EXAMPLE, "${PROMETHEUS_URL}", vector("1", "12.5"), "5"]})
    report = preheat("run", plan, env={"PROMETHEUS_URL": url, **direct}, expect=3)
    assert report["error"].startswith("blocked before step 1: 12.5 is over 5: ")
    server.shutdown()
