CREATE TABLE products (id bigint, tenant text, name text, price numeric, live bool, tags text[], extra jsonb,
                       seen timestamptz, raw bytea, note text);
INSERT INTO products VALUES
    (1, 'acme', E'é "one"\n', 1.50, true, '{a,b}', '{"k": [1, 2]}', '2024-02-29 12:00:00.5+02', '\x00ff', NULL),
    (2, 'acme', 'two', 12345.678, false, '{}', 'null', '1999-12-31 23:59:59+00', '\x', 'x'),
    (3, 'b, c', 'three', -3, NULL, NULL, NULL, NULL, '\x0d0a', '');
