"""What write.compare adds to a run, on an empty Redis and on one that holds twice the plan's keys."""

from bench.rig import Rig


def comparing(rig: Rig) -> None:
    for state in ("empty", "full"):
        is_empty = state == "empty"
        if not is_empty:  # the plan's own keys are left from the last race
            for start in range(0, rig.rows, 100_000):
                rig.redis("EVAL", "for i=ARGV[1],ARGV[2] do redis.call('SET','session:'..i,'x') end", 0,
                          start + 1, min(start + 100_000, rig.rows))
        for name, ids in (("query", None), ("list", "ids.txt")):
            off, on = (rig.preheat(f"run {rig.plan(ids, write={'compare': mode})}", flushes=is_empty,
                                   keys=rig.rows * (1 if is_empty else 2)) for mode in ("off", "block"))
            rig.race({f"{name}, {state} Redis, compare: off": off, f"{name}, {state} Redis, compare: block": on})
            rig.report(f"{name}, {state}: times the time without", on.median / off.median, most=1.03)
