"""Runs the container of a file in plans/kubernetes or of the chart, with no cluster."""

import functools
import re
import subprocess
from pathlib import Path

import yaml

PLANS = Path(__file__).parents[2] / "plans"


class Manifest:
    """A ConfigMap with the plan, and a resource that holds a Job's or a Deployment's spec."""

    def __init__(self, name, text=None):
        self.config, self.owner = yaml.safe_load_all(text or (PLANS / "kubernetes" / name).read_text())
        self.job = self.owner["spec"]
        if self.owner["kind"] == "CronJob":
            self.job = self.job["jobTemplate"]["spec"]
        elif self.owner["kind"] == "AnalysisTemplate":
            self.job = self.job["metrics"][0]["provider"]["job"]["spec"]
        self.pod = self.job["template"]["spec"]
        (self.container,) = self.pod["containers"]
        ((self.file, self.plan),) = self.config["data"].items()

    @classmethod
    def from_chart(cls, name, plan, values):
        return cls(name, subprocess.check_output(["helm", "template", "shop", PLANS / "helm", "--show-only", f"templates/{name}",
                                                  "--set-file", f"plan={plan}", "--set", values], text=True))

    @staticmethod
    def local(preheat, text):
        """The test's directory is the container's root."""
        return re.sub(r"(^|=)/", rf"\1{preheat.directory}/", text)

    def start(self, preheat, index=0):
        """Does the kubelet's part."""
        local = functools.partial(self.local, preheat)
        volumes = {volume["name"]: volume for volume in self.pod["volumes"]}
        (preheat.directory / "dev").mkdir(exist_ok=True)
        for mount in self.container["volumeMounts"]:
            directory = Path(local(mount["mountPath"]))
            directory.mkdir(exist_ok=True)
            if "configMap" in volumes[mount["name"]]:
                assert volumes[mount["name"]]["configMap"]["name"] == self.config["metadata"]["name"]
                (directory / self.file).write_text(self.plan)
        secret = {"redis-url": preheat.env["PREHEAT_REDIS_URL"], "postgres-url": preheat.env["PREHEAT_POSTGRES_URL"]}
        env = {"PREHEAT_REDIS_URL": "", "PREHEAT_POSTGRES_URL": ""}
        for variable in self.container["env"]:
            env[variable["name"]] = (local(variable["value"]) if "value" in variable
                                     else {"push-url": "", **secret}[variable["valueFrom"]["secretKeyRef"]["key"]])
        assert Path(env["TMPDIR"]).is_dir()
        arguments = [local(word).replace("$(JOB_COMPLETION_INDEX)", str(index)) for word in self.container["args"]]
        return preheat.start(*arguments, env=env, text=True)

    def retries(self, exit_code):
        for rule in self.job["podFailurePolicy"]["rules"]:
            codes = rule.get("onExitCodes")
            if codes and (exit_code in codes["values"]) == (codes["operator"] == "In"):
                assert codes["containerName"] == self.container["name"]
                return rule["action"] != "FailJob"
        return True


def termination_message(preheat):
    return (preheat.directory / "dev/termination-log").read_text()
