-- The shop that the three applications serve. Loading it again undoes a test's changes.
CREATE TABLE IF NOT EXISTS products (
    id integer PRIMARY KEY,
    name text NOT NULL,
    unit_price numeric(10, 2) NOT NULL,
    supplier_cost numeric(10, 2) NOT NULL, -- never cached
    in_stock boolean NOT NULL,
    description text,
    discontinued_at timestamptz,
    updated_at timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS stock_levels (
    warehouse text,
    product_id integer REFERENCES products,
    quantity integer NOT NULL,
    counted_on date NOT NULL,
    PRIMARY KEY (warehouse, product_id)
);
CREATE TABLE IF NOT EXISTS reviews (
    id bigint PRIMARY KEY,
    product_id integer NOT NULL REFERENCES products,
    stars smallint NOT NULL,
    body text,
    author_email text NOT NULL, -- never cached
    written_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS reviews_product_id ON reviews (product_id);
-- Its ids are also products' ids, and it has a name too, so only the data tells the two tables apart.
CREATE TABLE IF NOT EXISTS customers (id integer PRIMARY KEY, name text NOT NULL, updated_at timestamptz NOT NULL);

DELETE FROM reviews;
DELETE FROM stock_levels;
DELETE FROM products;
DELETE FROM customers;

-- Every fifth description is long enough for Rails to compress it, and every fourth of the others is NULL.
INSERT INTO products
SELECT n, 'Théière "' || n || '"', n * 1.25 + 3, n * 0.7, n % 3 > 0,
       CASE WHEN n % 5 = 0 THEN repeat('Holds ' || n || ' cups. ', 200) WHEN n % 4 > 0 THEN 'Holds ' || n || ' cups.' END,
       CASE WHEN n % 10 = 7 THEN timestamptz '2026-02-01 00:00Z' + n * interval '1 hour' END,
       timestamptz '2026-01-01 00:00Z' + n * interval '1 day 1.250125 seconds'
FROM generate_series(1, 40) n;

INSERT INTO stock_levels
SELECT warehouse, n, n * length(warehouse) % 17, date '2026-03-01' + n
FROM unnest('{berlin, lyon, porto}'::text[]) warehouse, generate_series(1, 12) n;

-- A product has up to three reviews, and every fourth has none. Their times are not in the order of their ids.
INSERT INTO reviews
SELECT place * 100 + n, n, 1 + (n + place) % 5, CASE WHEN (n + place) % 3 > 0 THEN 'Review ' || place || ' of ' || n END,
       'reader' || place || '@example.com', timestamptz '2026-04-01 12:00Z' + (place * 2 % 5 * 100 + n) * interval '61 minutes'
FROM generate_series(1, 40) n, generate_series(1, n % 4) place;

INSERT INTO customers SELECT n, 'Customer ' || n, timestamptz '2025-01-01 00:00Z' FROM generate_series(1, 60) n;
ANALYZE products, stock_levels, reviews, customers;
