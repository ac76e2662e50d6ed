-- A sample shop. The lower a product's id, the better it sells.

CREATE TABLE categories AS
SELECT position::integer AS id, slug, initcap(slug) AS title
FROM unnest(ARRAY['audio', 'books', 'garden', 'kitchen', 'outdoor', 'phones', 'shoes', 'toys'])
     WITH ORDINALITY AS listed (slug, position);

CREATE TABLE products AS
SELECT id::bigint,
       (ARRAY['Classic', 'Compact', 'Deluxe', 'Everyday', 'Travel'])[1 + id % 5]
           || ' model ' || id AS name,
       (4.99 + id * 37 % 200)::numeric(8, 2) AS price,
       1 + id % 8 AS category_id,
       1000000 / id AS units_sold
FROM generate_series(1, 50000) AS id;

ALTER TABLE products ADD PRIMARY KEY (id);
ANALYZE;
