#!/usr/bin/env python3
"""A value.command that turns each row into a Django model instance, as the cache would store it.

    django_model.py SETTINGS_MODULE APP.MODEL [CACHE_ALIAS]

The settings are imported from the plan's directory or from PYTHONPATH. The cache is django-redis
or Django's own Redis backend. Fields that the query leaves out are deferred.
"""

import base64
import json
import os
import sys
from decimal import Decimal
from typing import Any, Callable

import django
from django.apps import apps
from django.conf import settings
from django.core.cache import caches
from django.db import router
from django.utils import timezone


def field_value(field: Any, cell: Any) -> Any:
    """What the ORM would have loaded, given the cell as row_to_json spells it."""
    if cell is None:
        return None
    kind = field.get_internal_type()
    if kind == "JSONField":
        return json.loads(json.dumps(cell, default=float), cls=field.decoder)
    if kind == "BinaryField":
        return bytes.fromhex(cell[2:])
    if kind == "ArrayField":
        return [field_value(field.base_field, element) for element in cell]
    value = field.to_python(cell)
    if kind == "DateTimeField" and not settings.USE_TZ and timezone.is_aware(value):
        return timezone.make_naive(value)
    return value


def instance(model: Any, row: dict[str, Any]) -> Any:
    fields = [field for field in model._meta.concrete_fields if field.column in row]
    if model._meta.pk not in fields:
        raise LookupError(f"the row has no column {model._meta.pk.column}")
    return model.from_db(router.db_for_read(model), [field.attname for field in fields],
                         [field_value(field, row[field.column]) for field in fields])


def serializer(cache: Any) -> Callable[[Any], bytes]:
    """The backend's own, so that its serializer and compressor settings apply."""
    dumps: Callable[[Any], bytes] = (
        cache.client.encode if hasattr(cache, "client") else cache._cache._serializer.dumps)
    return dumps


def main(settings_module: str, model_name: str, cache_alias: str = "default") -> None:
    answers, sys.stdout = sys.stdout, sys.stderr  # what the application prints is no answer
    sys.path.insert(0, os.getcwd())
    os.environ["DJANGO_SETTINGS_MODULE"] = settings_module
    django.setup()
    model, dumps = apps.get_model(model_name), serializer(caches[cache_alias])
    for line in sys.stdin.buffer:
        try:
            row = json.loads(line, parse_float=Decimal)["row"]
            value = [instance(model, one) for one in row] if isinstance(row, list) else instance(model, row)
            answer = {"value_base64": base64.b64encode(dumps(value)).decode()}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        answers.write(json.dumps(answer) + "\n")
        answers.flush()


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
