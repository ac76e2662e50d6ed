import os

from psycopg2.extensions import parse_dsn

_database = parse_dsn(os.environ["PREHEAT_POSTGRES_URL"])
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": _database.pop("dbname"), "OPTIONS": _database}}
CACHES = {"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["PREHEAT_REDIS_URL"]}}
INSTALLED_APPS = ["shop"]
SECRET_KEY = "test"
USE_TZ = True
