"""One plan with every kind of value, taken through every command. Each kind of server must pass it."""

import json

from support.harness import make_items, tier

ROWS = 200
KEYS = sorted([b"%s:%d" % (prefix, i) for prefix in (b"item", b"hash", b"kept", b"kept-hash") for i in range(1, ROWS + 1)]
              + [b"%s:%d" % (prefix, i) for prefix in (b"list", b"set", b"zset") for i in range(10)] + [b"item:0"])


def tour_plan(preheat, db, **fields):
    if db.value("SELECT to_regclass('items') IS NULL"):
        make_items(db, ROWS)
    grouped = "SELECT id % 10 AS bucket, id, name FROM items ORDER BY 1, 2"
    return preheat.plan(
        tier(hot_keys=preheat.ids(range(ROWS + 1)), missing={"value": "none", "ttl": "4m"}, write={"recheck": True}),
        tier(name="hashes", key="hash:{id}", value={"format": "hash"}),
        tier(name="kept", key="kept:{id}", write={"existing": "keep"}),
        tier(name="kept-hashes", key="kept-hash:{id}", value={"format": "hash"}, write={"existing": "keep"}),
        *(tier(name=kind, key=kind + ":{bucket}", query=grouped, value={"format": kind, "member": "name", **more})
          for kind, more in [("list", {}), ("set", {}), ("zset", {"score": "id"})]),
        **{"rollout": [30, 100], **fields})


def holder(servers, key):
    """The server that holds `key`: `servers` is one, or a group of them."""
    return next(node for node in getattr(servers, "primaries", [servers]) if key in node.keys())


def tour(preheat, db, servers, has_object=True, **fields):
    """Returns the report of the first run."""
    is_proxy = fields.get("redis", {}).get("proxy")
    plan, planned = tour_plan(preheat, db, **fields), len(KEYS)
    assert preheat("preview", plan).counts("planned") == (planned,) and servers.keys() == []
    assert preheat("verify", plan, expect=3).counts("absent") == (planned - 1,)

    report = preheat("run", plan)
    assert report.counts("written", "markers") == (planned - 1, 1) and report["final_gate"]["coverage"] == 1
    assert servers.keys() == KEYS
    assert json.loads(holder(servers, b"item:7")("GET", "item:7")) == {"id": 7, "name": "item 7"}
    preheat("verify", plan)

    soon_due = holder(servers, b"kept-hash:7")
    soon_due("EXPIRE", "kept-hash:7", 100)
    assert preheat("run", plan).counts("kept") == (2 * ROWS,) and soon_due("TTL", "kept-hash:7") > 3000
    soon_due("HSET", "kept-hash:7", "name", "newer")
    soon_due("EXPIRE", "kept-hash:7", 100)
    assert preheat("run", plan).counts("kept") == (2 * ROWS,)
    assert soon_due("HGET", "kept-hash:7", "name") == b"newer" and soon_due("TTL", "kept-hash:7") <= 100
    assert preheat("verify", plan, expect=3).counts("different") == (1,)

    soon_due("DEL", "kept-hash:7")
    holder(servers, b"item:7")("EXPIRE", "item:7", 100)
    assert preheat("refresh", plan).counts("written") == (2,)
    preheat("verify", plan)

    for call, figure, expected in [(["audit", "--window", "1ms"], "scanned", planned),
                                   (["learn", "--match", "item:*"], "scanned", ROWS + 1),
                                   (["discover"], "scanned", planned),
                                   (["respread", "--match", "hash:*", "--yes"], "shortened", ROWS)]:
        if is_proxy:
            assert "needs SCAN, which redis.proxy rules out" in preheat(*call, plan, expect=2)["error"]
        elif call == ["discover"] and not has_object:
            assert "--from" in preheat(*call, plan, expect=1)["hint"]
        else:
            assert preheat(*call, plan)[figure] == expected

    preheat("purge", plan)
    assert servers.keys() == KEYS
    preheat("purge", plan, "--yes")
    assert servers.keys() == []

    (scenario,) = preheat("drill", plan, "--scenario", "cold-start", "--duration", "200ms", "--clients", 2)["scenarios"]
    assert scenario["protected"]["db_queries"] < scenario["unprotected"]["db_queries"]
    assert all(key.startswith(b"preheat:record:") for node in getattr(servers, "primaries", [servers]) for key in node("KEYS", "*"))

    plan = preheat.plan(tiers=[], blooms=[{"key": "filter", "query": "SELECT id FROM items"}], file="filter.yaml", **fields)
    assert preheat("run", plan)["blooms"][0]["state"] == "built" and servers.keys() == [b"filter"]
    preheat("verify", plan)
    return report
