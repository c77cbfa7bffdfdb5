-- The view parses whole blocks, which takes less CPU than the format JSONEachRow does a record at a time.
CREATE MATERIALIZED VIEW feed ENGINE = MergeTree ORDER BY () AS
WITH JSONExtract(record, 'Tuple(${FIELDS})') AS o
SELECT o.order_id AS order_id, o.customer_id AS customer_id, o.product_id AS product_id, o.quantity AS quantity,
  toDecimal64(o.unit_price * o.quantity, 2) AS total, o.status AS status, upper(trimBoth(o.country)) AS country,
  o.city AS city, o.email AS email, o.note AS note, o.ordered_at AS ordered_at
FROM queue WHERE status != 'TEST';
