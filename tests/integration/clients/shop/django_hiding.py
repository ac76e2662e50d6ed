"""A Django site that hides rows by the rules that it is given, and caches what it serves.

Its arguments are the URLs of Redis and PostgreSQL. Each line of input is a JSON request, with the rules and the ids
to visit. It answers each with a line of JSON: for each id the page, or null for a 404, and whether the cache had it.
"""

import json
import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.contrib.postgres.fields import DateTimeRangeField
from django.core.cache import cache
from django.db import models
from django.db.models import Q
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

postgres = urlsplit(sys.argv[2])
settings.configure(
    USE_TZ=True, CACHES={"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": sys.argv[1]}},
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "HOST": postgres.hostname,
                           "PORT": postgres.port, "USER": postgres.username, "NAME": postgres.path[1:]}})
django.setup()


class Ban(models.Model):
    class Meta:
        app_label, db_table = "site", "bans"


class Post(models.Model):
    topic_id = models.IntegerField()
    title = models.TextField()
    price = models.DecimalField(max_digits=8, decimal_places=2)
    shown = models.BooleanField()
    flagged = models.BooleanField()
    phase = models.TextField()
    kind = models.SmallIntegerField()
    shop = models.IntegerField()
    gone_at = models.DateTimeField(null=True)
    checked_by = models.IntegerField(null=True)
    starts = models.DateTimeField()
    ends = models.DateTimeField(null=True)
    ends_s = models.BigIntegerField()
    ends_ms = models.BigIntegerField()
    during = DateTimeRangeField()
    seller = models.IntegerField()
    audience = models.TextField()
    pinned = models.BooleanField()

    class Meta:
        app_label, db_table = "site", "posts"


RULES = {
    "flag": Q(shown=True),
    "rare flag": Q(flagged=False),
    "status": Q(phase__in=["live", "featured"]),
    "rare status": ~Q(phase="seized"),
    "code": ~Q(kind=2),
    "tenant": Q(shop=1),
    "null": Q(gone_at=None),
    "not null": Q(checked_by__isnull=False),
    "started": Q(starts__lte=Now()),
    "unexpired": Q(ends=None) | Q(ends__gt=Now()),
    "seconds": Q(ends_s__gt=RawSQL("extract(epoch FROM now())", [])),
    "milliseconds": Q(ends_ms=0) | Q(ends_ms__gt=RawSQL("1000 * extract(epoch FROM now())", [])),
    "range": Q(during__contains=Now()),
    "many tenants": Q(seller__in=range(0, 80, 2)),
    "either": Q(audience="all") | Q(pinned=True),
    "ban list": ~Q(id__in=Ban.objects.values("id")),
}


def load(posts, page, ids):
    rows = posts.values("id", "title", "price")
    if page == "post":
        return {row["id"]: row for row in rows.filter(id__in=ids)}
    lists = {i: [] for i in ids}
    for row in posts.filter(topic_id__in=ids).order_by("id").values("topic_id", "id", "title", "price"):
        lists[row.pop("topic_id")].append(row)
    return lists


def visit(rules, page, ids, caches_404, fills):
    keys = {i: f"{page}:{i}" for i in ids}
    cached = cache.get_many(keys.values())
    missed = [i for i in ids if keys[i] not in cached]
    loaded = load(Post.objects.filter(*(RULES[rule] for rule in rules)), page, missed)
    if fills:
        cache.set_many({keys[i]: loaded.get(i) for i in missed if caches_404 or i in loaded}, 900)
    return [[cached.get(keys[i], loaded.get(i)), keys[i] in cached] for i in ids]


for line in sys.stdin:
    print(json.dumps(visit(**json.loads(line)), default=str), flush=True)
