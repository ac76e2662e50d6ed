-- A small shop for the example plans and the Kubernetes manifests: psql -f plans/shop.sql
CREATE TABLE products (
    id bigint PRIMARY KEY,
    category text NOT NULL,
    name text NOT NULL,
    price numeric(10, 2) NOT NULL,
    sold integer NOT NULL
);
INSERT INTO products
SELECT n, (ARRAY['books', 'garden', 'toys'])[n % 3 + 1], 'Product ' || n, n % 90 + 9.99, 100000 / n
FROM generate_series(1, 200) n;

CREATE TABLE settings (name text PRIMARY KEY, value text NOT NULL);
INSERT INTO settings VALUES ('currency', 'EUR'), ('free_shipping_from', '50');

CREATE TABLE offers (
    campaign text,
    product_id bigint REFERENCES products,
    price numeric(10, 2) NOT NULL,
    stock integer NOT NULL,
    PRIMARY KEY (campaign, product_id)
);
INSERT INTO offers SELECT 'spring', id, price / 2, 500 FROM products WHERE id <= 20;
INSERT INTO offers SELECT 'autumn', id, price / 2, 100 FROM products WHERE id > 190;

CREATE TABLE tenants (slug text PRIMARY KEY, name text NOT NULL, region text NOT NULL);
INSERT INTO tenants VALUES ('acme', 'Acme', 'eu'), ('globex', 'Globex', 'eu'), ('initech', 'Initech', 'us');

CREATE TABLE accounts (
    tenant text REFERENCES tenants,
    id bigint,
    name text NOT NULL,
    role text NOT NULL,
    password_hash text NOT NULL,
    PRIMARY KEY (tenant, id)
);
INSERT INTO accounts
SELECT slug, n, name || ' user ' || n, CASE WHEN n <= 2 THEN 'admin' ELSE 'member' END, md5(slug || n)
FROM tenants, generate_series(1, 10) n;
