"""Reads keys through Django or Flask-Caching, and says what the application would have got.

Arguments are the URLs of Redis and PostgreSQL. Input is a JSON list of questions, and output a pair
for each: the repr of the cached value, and that of the same value fetched with psycopg.
"""

import collections
import dataclasses
import json
import sys

import django
import flask
import flask_caching
import psycopg
from django.conf import settings
from django.utils.module_loading import import_string
from psycopg.rows import dict_row


@dataclasses.dataclass(frozen=True)
class Product:
    id: int
    unit_price: object


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)

    def __repr__(self):
        return f"Plain({vars(self)})"


SHAPES = {
    "dict": lambda rows: rows[0],
    "cell": lambda rows: next(iter(rows[0].values())),
    "list": lambda rows: rows,
    "Product": lambda rows: Product(**rows[0]),
    "Plain": lambda rows: Plain(**rows[0]),
    "OrderedDict": lambda rows: collections.OrderedDict(rows[0]),
}


def open_cache(url, library, config):
    if library == "flask":
        defaults = {"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": url}
        return flask_caching.Cache(flask.Flask(__name__), config={**defaults, **config}).cache
    return import_string(library)(url, config)


def answer(redis_url, database, library, config, key, sql, shape):
    cache = open_cache(redis_url, library, config)
    expected = SHAPES[shape](database.execute(sql).fetchall())
    if "SERIALIZER" in config.get("OPTIONS", {}):  # which gives back other types than it was given
        cache.set("own", expected)
        expected = cache.get("own")
    is_there = cache.has(key) if library == "flask" else cache.has_key(key)
    return repr(cache.get(key)) if is_there else "no such key", repr(expected)


def main(redis_url, postgres_url):
    settings.configure()
    django.setup()
    with psycopg.connect(postgres_url, row_factory=dict_row, options="-c TimeZone=UTC") as database:
        json.dump([answer(redis_url, database, **question) for question in json.load(sys.stdin)], sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
