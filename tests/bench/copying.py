"""A copy tier, beside a replay of the same keys from a file."""

import json

from bench.rig import REPLAY, Rig
from support.servers import Redis


def copying(rig: Rig) -> None:
    with Redis() as source:
        rig.shell(REPLAY.replace("redis-cli", f"redis-cli -p {source.port}"))
        rig.write("copy.yaml", json.dumps({"tiers": [{"name": "old", "copy": {"from": source.url}}]}))
        ours, replay = rig.preheat("run copy.yaml"), rig.peer(REPLAY)
        rig.race({"preheat, copy": ours, "replay": replay})
    rig.report("times the replay's time", ours.median / replay.median, most=2)
    rig.report_memory("copy", ours)
