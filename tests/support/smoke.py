"""Runs the commands of the ready-made CI jobs with the preheat on PATH, on throwaway servers."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator
from xml.etree import ElementTree

import yaml

from support.servers import Postgres, Redis, free_port

WRONG_KEY = "product:2"


@dataclass(frozen=True)
class CiJob:
    name: str
    commands: list[str]
    variables: dict[str, str]
    reports: str  # the pattern of the files that the job uploads


@dataclass(frozen=True)
class Result:
    exit_code: int
    output: str
    failures: dict[str, list[str]]  # the failed cases of each JUnit file


def read_jobs(smoke: Path) -> Iterator[CiJob]:
    github = yaml.safe_load((smoke / "github-actions.yml").read_text())["jobs"]["cache-smoke"]
    (script,) = (step["run"] for step in github["steps"] if step.get("id") == "smoke")
    yield CiJob("github", script.splitlines(), github["env"], github["steps"][-1]["with"]["path"])
    gitlab = yaml.safe_load((smoke / "gitlab-ci.yml").read_text())["cache-smoke"]
    yield CiJob("gitlab", gitlab["script"], gitlab["variables"], gitlab["artifacts"]["reports"]["junit"])


def failed_cases(report: Path) -> list[str]:
    cases = ElementTree.parse(report).iter("testcase")
    return [case.attrib["name"] for case in cases if case.find("failure") is not None]


def run(job: CiJob, commands: list[str], smoke: Path, postgres: Postgres) -> Result:
    """Runs `commands` as a runner would: in one shell that stops at a failure, on empty servers."""
    postgres.admin("DROP DATABASE IF EXISTS smoke WITH (FORCE)")
    postgres.admin("CREATE DATABASE smoke")
    with Redis() as redis, tempfile.TemporaryDirectory() as directory:
        project = Path(directory)
        shutil.copytree(smoke, project / "smoke")
        servers = {"PREHEAT_REDIS_URL": redis.url, "PREHEAT_POSTGRES_URL": postgres.database("smoke").url,
                   "APP_URL": f"http://127.0.0.1:{free_port()}"}
        if not servers.keys() <= job.variables.keys():
            sys.exit(f"{job.name}: the job must set {' and '.join(servers)}")
        shell = subprocess.run(["bash", "-ec", "\n".join(commands)], cwd=project, text=True,
                               env={"PATH": os.environ["PATH"], **job.variables, **servers},
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return Result(shell.returncode, shell.stdout,
                      {report.stem: failed_cases(report) for report in project.glob(job.reports)})


def with_wrong_value(commands: list[str]) -> list[str]:
    """Changes one key just before verify; any earlier, and run would put it right."""
    (at,) = (i for i, command in enumerate(commands) if command.startswith("preheat verify"))
    spoil = f'redis-cli -u "$PREHEAT_REDIS_URL" SET {WRONG_KEY} wrong XX KEEPTTL'
    return [*commands[:at], spoil, *commands[at:]]


def require(claim: str, holds: bool, result: Result) -> None:
    if not holds:
        sys.exit(f"{result.output}\nFAILED: {claim} (exit {result.exit_code}, JUnit {result.failures})")
    print(f"ok: {claim}")


def main(smoke: Path) -> None:
    with Postgres() as postgres:
        for job in read_jobs(smoke):
            good = run(job, job.commands, smoke, postgres)
            require(f"the {job.name} job passes",
                    good.exit_code == 0 and good.failures == {"check": [], "run": [], "verify": []}, good)
            bad = run(job, with_wrong_value(job.commands), smoke, postgres)
            require(f"one wrong value fails the {job.name} job",
                    bad.exit_code == 3 and WRONG_KEY in bad.output
                    and "tier products" in bad.failures.get("verify", []), bad)
            mistyped = run(job, ["sed -i 's/name, price FROM/name, price::text FROM/' smoke/plan.yaml", *job.commands], smoke, postgres)
            require(f"a wrongly typed plan fails the {job.name} job",
                    mistyped.exit_code == 3 and "tier products" in mistyped.failures.get("run", []), mistyped)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
