-- Stands in for your migrations and a few rows.
CREATE TABLE products (
    id bigint PRIMARY KEY,
    category text NOT NULL,
    name text NOT NULL,
    price numeric(10, 2) NOT NULL
);
INSERT INTO products VALUES
    (1, 'kitchen', 'Kettle', 24.90),
    (2, 'kitchen', 'Crème brûlée torch', 18.00),
    (3, 'garden', '12" planter', 7.50),
    (4, 'garden', 'Trowel', 5.25);
