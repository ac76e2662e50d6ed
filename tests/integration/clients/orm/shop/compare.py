import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
django.setup()

from django.core.cache import cache
from shop.models import Product


def described(product):
    """An instance as it comes out of the cache, with the type and value of each field."""
    values = [getattr(product, field.attname) for field in Product._meta.fields]
    return type(product), vars(product._state), [
        (type(value), str(value) if hasattr(value, "tzinfo") else repr(value)) for value in values]


products = list(Product.objects.order_by("id"))
for product in products:
    product.raw_bytes = None if product.raw_bytes is None else bytes(product.raw_bytes)  # pickle takes no memoryview
    cache.set("own", product)
    warmed, own = described(cache.get(f"product:{product.id}")), described(cache.get("own"))
    assert warmed[:2] == own[:2], (warmed[:2], own[:2])
    assert warmed == own, [pair for pair in zip(warmed[2], own[2]) if pair[0] != pair[1]]
assert cache.get("list:7") == products[:1] and cache.get("list:8") == []
print(len(products), "products are the same")
