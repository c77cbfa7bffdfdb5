CREATE MATERIALIZED VIEW product_minutes ENGINE = SummingMergeTree ORDER BY (window_start, product_id) AS
SELECT toDateTime64(toStartOfMinute(ordered_at), 3) AS window_start, product_id, sum(unit_price * quantity) AS revenue, count() AS n
FROM queue GROUP BY window_start, product_id;

-- After reading, as a view sees one block at a time and so cannot keep a rank.
CREATE TABLE top_products ENGINE = MergeTree ORDER BY window_start AS
SELECT * FROM product_minutes FINAL ORDER BY revenue DESC LIMIT 10 BY window_start;
