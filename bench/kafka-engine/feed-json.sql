-- The view parses whole blocks, which takes less CPU than the format JSONEachRow does a record at a time.
CREATE MATERIALIZED VIEW feed ENGINE = MergeTree ORDER BY () AS
SELECT order_id, customer_id, product_id, quantity, toDecimal64(unit_price * quantity, 2) AS total,
  status, upper(trimBoth(country)) AS country, city, email, note, ordered_at
FROM (SELECT parsed.* FROM (SELECT JSONExtract(record, 'Tuple(${FIELDS})') AS parsed FROM queue))
WHERE status != 'TEST';
