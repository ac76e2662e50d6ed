"""A shop made of Django's generic views. cache_page keeps its product pages, and django-cacheops its queries."""

import os
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.sitemaps import GenericSitemap
from django.core.wsgi import get_wsgi_application
from django.db import models
from django.urls import path
from django.views.decorators.cache import cache_page
from django.views.decorators.gzip import gzip_page
from django.views.generic import DetailView

PAGES = {
    "product.html": "<h1>{{ object.name }}</h1> in {{ object.category.name }}"
                    "{% for review in object.review_set.all %}<p>{{ review.text }}{% endfor %}",
    "category.html": "<h1>{{ object.name }}</h1>"
                     "{% for product in object.product_set.all %}<p>{{ product.name }}: {{ product.review_set.count }}{% endfor %}",
}
postgres = urlsplit(os.environ["DATABASE_URL"])
settings.configure(
    SECRET_KEY=os.urandom(16).hex(), ALLOWED_HOSTS=["127.0.0.1"], ROOT_URLCONF=__name__,
    INSTALLED_APPS=["applications", "cacheops", "django.contrib.sitemaps"],
    LOGGING={"version": 1, "disable_existing_loggers": False,
             "handlers": {"log": {"class": "logging.StreamHandler"}}, "root": {"handlers": ["log"]}},
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": [
        ("django.template.loaders.locmem.Loader", PAGES), "django.template.loaders.app_directories.Loader"]}}],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "HOST": postgres.hostname, "PORT": postgres.port,
                           "USER": postgres.username, "NAME": postgres.path[1:], "CONN_MAX_AGE": None}},
    CACHES={"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["REDIS_URL"]}},
    CACHEOPS_REDIS=os.environ["REDIS_URL"], CACHEOPS={"applications.*": {"ops": "all", "timeout": 3600}})
application = get_wsgi_application()

from django.contrib.sitemaps.views import sitemap  # It needs the settings.


class Category(models.Model):
    name = models.TextField()

    class Meta:
        db_table = "category"

    def get_absolute_url(self) -> str:
        return f"/categories/{self.pk}/"


class Product(models.Model):
    name = models.TextField()
    category = models.ForeignKey(Category, models.CASCADE)

    class Meta:
        db_table = "product"

    def get_absolute_url(self) -> str:
        return f"/products/{self.pk}/"


class Review(models.Model):
    product = models.ForeignKey(Product, models.CASCADE)
    text = models.TextField()

    class Meta:
        db_table = "review"


urlpatterns = [
    path("products/<int:pk>/", cache_page(3600)(gzip_page(DetailView.as_view(model=Product, template_name="product.html")))),
    path("categories/<int:pk>/", DetailView.as_view(model=Category, template_name="category.html")),
    path("sitemap.xml", sitemap, {"sitemaps": {
        model.__name__: GenericSitemap({"queryset": model.objects.order_by("pk")}) for model in (Category, Product)}}),
]
