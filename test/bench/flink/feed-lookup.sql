CREATE TABLE feed (
  order_id BIGINT NOT NULL, customer_id BIGINT NOT NULL, product_id INT NOT NULL, quantity INT NOT NULL,
  total DECIMAL(18,2) NOT NULL, status STRING NOT NULL, country STRING NOT NULL, city STRING NOT NULL,
  email STRING NOT NULL, note STRING, ordered_at TIMESTAMP(3) NOT NULL, category STRING
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

CREATE TABLE dim_product (product_id BIGINT NOT NULL, category STRING NOT NULL) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO feed
SELECT order_id, customer_id, o.product_id, quantity, unit_price * quantity, status, UPPER(TRIM(country)), city, email, note, ordered_at, p.category
FROM (SELECT *, CAST(product_id AS BIGINT) product FROM orders WHERE status <> 'TEST') o
LEFT JOIN dim_product FOR SYSTEM_TIME AS OF o.arrived p ON o.product = p.product_id;
