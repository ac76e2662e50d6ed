"""The shop in Django: dicts from the ORM, which django-redis pickles and compresses. None marks a missing row.

applications.py describes its arguments, its input and its output.
"""

import json
import sys
from datetime import date, datetime, timezone
from decimal import Decimal
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.cache import cache
from django.db import models

postgres = urlsplit(sys.argv[2])
settings.configure(
    USE_TZ=True, TIME_ZONE="UTC",
    CACHES={"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": sys.argv[1], "KEY_PREFIX": "shop",
                        "OPTIONS": {"COMPRESSOR": "django_redis.compressors.zlib.ZlibCompressor"}}},
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "HOST": postgres.hostname,
                           "PORT": postgres.port, "USER": postgres.username, "NAME": postgres.path[1:]}})
django.setup()

OPENING = datetime(2026, 1, 1, tzinfo=timezone.utc)
NOT_CACHED = object()
counts = {"hits": 0, "misses": 0, "errors": 0}


class Product(models.Model):
    name = models.TextField()
    unit_price = models.DecimalField(max_digits=10, decimal_places=2)
    in_stock = models.BooleanField()
    description = models.TextField(null=True)
    discontinued_at = models.DateTimeField(null=True)
    updated_at = models.DateTimeField()

    class Meta:
        app_label, db_table = "shop", "products"


class StockLevel(models.Model):
    warehouse = models.TextField(primary_key=True)  # Django 3.2 has no composite primary keys.
    product = models.ForeignKey(Product, models.CASCADE)
    quantity = models.IntegerField()
    counted_on = models.DateField()

    class Meta:
        app_label, db_table = "shop", "stock_levels"


class Review(models.Model):
    product = models.ForeignKey(Product, models.CASCADE)
    stars = models.SmallIntegerField()
    body = models.TextField(null=True)
    written_at = models.DateTimeField()

    class Meta:
        app_label, db_table = "shop", "reviews"


def cached(key, load):
    value = cache.get(key, NOT_CACHED)
    counts["misses" if value is NOT_CACHED else "hits"] += 1
    if value is NOT_CACHED:
        value = load()
        cache.set(key, value, 60 if value is None else 3600)
    return value


def product_page(id):
    product = cached(f"product:{id}", Product.objects.filter(id=id).values().first)
    return "404" if product is None else [
        product["id"] + 1, product["name"].upper(), str(product["unit_price"] * Decimal("1.2")),
        product["in_stock"] is True, len(product["description"] or ""), str(product["updated_at"] - OPENING),
        product["discontinued_at"] and str(product["discontinued_at"] - OPENING)]


def stock_page(warehouse, id):
    level = cached(f"stock:{warehouse}:{id}",
                   StockLevel.objects.filter(warehouse=warehouse, product=id).values("quantity", "counted_on").first)
    return "404" if level is None else [level["quantity"] - 1, (level["counted_on"] - date(2026, 1, 1)).days]


def reviews_page(id):
    query = Review.objects.filter(product=id).order_by("-written_at").values("id", "stars", "body", "written_at")
    return [[review["id"] + 1, "*" * review["stars"], (review["body"] or "").upper(), str(review["written_at"] - OPENING)]
            for review in cached(f"reviews:{id}", lambda: list(query))]


def offer_page(id):
    def load():
        product = Product.objects.get(id=id)
        return {"id": product.id, "name": product.name, "gross_price": product.unit_price * Decimal("1.2")}

    offer = cached(f"offer:{id}", load)
    return [offer["name"].upper(), str(offer["gross_price"] + 5)]


PAGES = {"product": product_page, "stock": stock_page, "reviews": reviews_page, "offer": offer_page}

for line in sys.stdin:
    name, *arguments = line.strip().split("/")
    try:
        page = PAGES[name](*arguments)
    except Exception as error:
        counts["errors"] += 1
        page = f"500 {error!r}"
    print(json.dumps({"page": page, **counts}), flush=True)
