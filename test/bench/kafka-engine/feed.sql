CREATE MATERIALIZED VIEW feed ENGINE = MergeTree ORDER BY () AS
SELECT order_id, customer_id, product_id, quantity, toDecimal64(unit_price * quantity, 2) AS total,
  status, upper(trimBoth(country)) AS country, city, email, note, ordered_at
FROM queue WHERE status != 'TEST';
