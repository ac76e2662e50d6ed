"""A table with a column of every type that a database driver treats in its own way."""

WIDE_ROWS = r"""
CREATE TABLE wide (
    id bigint PRIMARY KEY, is_new boolean, small_count smallint, stock_count integer, big_count bigint,
    unit_price numeric, light_weight real, heavy_weight double precision, title text, long_text text,
    sku_code char(6), public_id uuid, raw_bytes bytea, born_on date, opens_at time, local_stamp timestamp,
    updated_at timestamptz, lead_time interval, tags text[], size_grid integer[], old_prices numeric[],
    details jsonb);
INSERT INTO wide VALUES
    (1, true, 7, 2147483647, 9223372036854775807, 4.50, 0.1, 0.1::float8 + 0.2, E'"漢字" \\ 🎉\n',
     repeat('é-123456 ', 10000), 'ab', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff0d0a', '2026-03-01',
     '09:30:01.25', '2026-03-01 01:02:03.456789', '2026-07-01 01:02:03.456789+02', '2 days 03:00:00.5',
     ARRAY['a b', NULL, '"', 'NULL'], ARRAY[[1, NULL], [3, 4]], ARRAY[1.10, -2],
     '{"a": {"b": [1, 2.5, null, "🎉"]}, "big": 9007199254740993, "none": {}, "ok": true}'),
    (2, false, -32768, -1, -9223372036854775808, -12345678901234567890.12345678901234567890, 1e30, -1e-300, '',
     ':x', '', '00000000-0000-0000-0000-000000000000', '', '1969-12-31', '00:00', '1901-01-01 00:00',
     '1969-12-31 23:59:59.999+00', '-1 day', '{}', '{}', '{}', '[]');
INSERT INTO wide (id) VALUES (3);
"""
