"""A Django application over the table of wide rows."""
