CREATE TABLE events (
  date_time TIMESTAMP(3) NOT NULL, id BIGINT NOT NULL, name STRING NOT NULL, seller BIGINT NOT NULL,
  WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND
) LIKE nexmark;
CREATE TABLE q8 (
  id BIGINT NOT NULL, name STRING NOT NULL, window_start TIMESTAMP(3) NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}', 'order-by' = 'window_start, id');

CREATE VIEW people AS SELECT * FROM events WHERE event_type = 0;
CREATE VIEW auctions AS SELECT * FROM events WHERE event_type = 1;

INSERT INTO q8
SELECT p.id, p.name, p.window_start FROM (
  SELECT id, name, window_start, window_end
  FROM TABLE(TUMBLE(TABLE people, DESCRIPTOR(date_time), INTERVAL '10' SECOND)) GROUP BY id, name, window_start, window_end) p
JOIN (
  SELECT seller, window_start, window_end
  FROM TABLE(TUMBLE(TABLE auctions, DESCRIPTOR(date_time), INTERVAL '10' SECOND)) GROUP BY seller, window_start, window_end) a
ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;
