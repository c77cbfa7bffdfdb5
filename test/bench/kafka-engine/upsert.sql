CREATE MATERIALIZED VIEW open_orders ENGINE = ReplacingMergeTree(version, returned) ORDER BY order_id AS
SELECT order_id, city, status, toDecimal64(unit_price * quantity, 2) AS total, _offset AS version, status = 'RETURNED' AS returned
FROM queue;

-- After reading, as a view cannot take back the row that a change replaces.
CREATE TABLE city_totals ENGINE = MergeTree ORDER BY city AS
SELECT city, sum(total) AS revenue, count() AS n FROM open_orders FINAL GROUP BY city;
