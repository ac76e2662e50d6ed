"""What gate.scope: plan costs Redis while it samples."""

import os
import statistics
import subprocess

from bench.rig import Rig
from support.servers import wait_for


def reads_a_second(rig: Rig) -> float:
    """redis-benchmark's keys are not the plan's, so the sample never fills and MONITOR stays on."""
    output = rig.shell(f"redis-benchmark -p {rig.redis.port} -t get -r 100000 -n {min(rig.rows, 300_000)} --csv")
    return float(output.splitlines()[-1].split(",")[1].strip('"'))


def is_sampling(rig: Rig) -> bool:
    return any("O" in client["flags"] for client in rig.redis.client.client_list())


def sampling(rig: Rig) -> None:
    plan = rig.plan(gate={"scope": "plan", "window": "10m"})
    command = [os.environ["PREHEAT"], "run", plan, "--redis", rig.redis.url, "--postgres", rig.db.url]
    alone, sampled = [], []
    for _ in range(rig.rounds):
        alone.append(reads_a_second(rig))
        with subprocess.Popen(command, cwd=rig.directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            try:
                wait_for(lambda: is_sampling(rig))
                sampled.append(reads_a_second(rig))
                if not is_sampling(rig):
                    raise RuntimeError("the sample ended before redis-benchmark did")
            finally:
                job.terminate()
    rig.report("thousands of GETs a second, alone", statistics.median(alone) / 1000)
    rig.report("thousands of GETs a second, while sampled", statistics.median(sampled) / 1000)
    rig.report("share of the throughput that is left", statistics.median(sampled) / statistics.median(alone))
