"""What each value format costs, beside plain JSON and beside the application's own code."""

from typing import Any

from bench.rig import Rig

FORMATS: dict[str, dict[str, Any]] = {
    "pickle": {"cache": "django"}, "marshal": {"cache": "rails"}, "php": {"value": "php"},
    "java": {"cache": {"framework": "spring", "prefix": "products"}}, "msgpack": {"cache": "go-redis-cache"},
    "json of node-pg": {"value": {"types": "node-pg", "names": "camelCase"}}}

# What a Django project would write by hand: a server-side cursor, and set_many for each thousand rows.
SET_MANY = """
import sys, psycopg2
from django.conf import settings
settings.configure(CACHES={"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": sys.argv[1]}})
from django.core.cache import cache
cursor = psycopg2.connect(sys.argv[2]).cursor("rows")
cursor.execute("SELECT * FROM products")
while rows := cursor.fetchmany(1000):
    names = [column.name for column in cursor.description]
    cache.set_many({f"product:{row[0]}": dict(zip(names, row)) for row in rows}, 3600)
"""

ENCODER = """
import base64, json, pickle, sys
for line in sys.stdin:
    value = base64.b64encode(pickle.dumps(json.loads(line)["row"]))
    sys.stdout.buffer.write(b'{"value_base64":"%s"}\\n' % value)
    sys.stdout.buffer.flush()
"""


def formats(rig: Rig) -> None:
    plain = rig.preheat(f"run {rig.plan()}")
    ours = {name: rig.preheat(f"run {rig.plan(tier=tier)}") for name, tier in FORMATS.items()}
    rig.race({"json": plain, **ours})
    for name, contender in ours.items():
        rig.report(f"{name}: times JSON's time", contender.median / plain.median, most=1.15)
        rig.report(f"{name}: times JSON's memory", contender.peak_mib / plain.peak_mib, most=1.05)


def django(rig: Rig) -> None:
    rig.write("set_many.py", SET_MANY)
    loop = rig.peer(f"/usr/bin/python3 set_many.py {rig.redis.url} {rig.db.url}")
    ours = rig.preheat(f"run {rig.plan(cache='django')}")
    rig.race({"Django's set_many": loop, "preheat, cache: django": ours})
    rig.report("times as fast as set_many", loop.median / ours.median, least=5)


def command(rig: Rig) -> None:
    rig.write("encode.py", ENCODER)
    rig.write("requests.sql", "SELECT json_build_object('key', 'product:' || id, 'row', p) FROM products AS p;")
    rig.shell(f"{rig.psql} -f requests.sql > requests.jsonl")
    ours = rig.preheat(f"run {rig.plan(tier={'value': {'command': ['/usr/bin/python3', 'encode.py']}})}")
    alone = rig.peer("/usr/bin/python3 encode.py < requests.jsonl | cat > /dev/null", flushes=False)
    rig.race({"preheat, value.command": ours, "the encoder alone": alone})
    rig.report("times the encoder's time", ours.median / alone.median, most=1.2)
