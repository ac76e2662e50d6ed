from django.contrib.postgres.fields import ArrayField
from django.db import models


class Product(models.Model):
    id = models.BigIntegerField(primary_key=True)
    is_new = models.BooleanField()
    small_count = models.SmallIntegerField()
    big_count = models.BigIntegerField()
    price = models.DecimalField(db_column="unit_price", max_digits=40, decimal_places=20)
    light_weight = models.FloatField()
    heavy_weight = models.FloatField()
    title = models.TextField()
    long_text = models.TextField()
    sku_code = models.CharField(max_length=6)
    public_id = models.UUIDField()
    raw_bytes = models.BinaryField()
    born_on = models.DateField()
    opens_at = models.TimeField()
    local_stamp = models.DateTimeField()
    updated_at = models.DateTimeField()
    lead_time = models.DurationField()
    tags = ArrayField(models.TextField())
    size_grid = ArrayField(ArrayField(models.IntegerField()))
    old_prices = ArrayField(models.DecimalField(max_digits=5, decimal_places=2))
    details = models.JSONField()

    class Meta:
        db_table = "products"
