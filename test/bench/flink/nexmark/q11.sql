CREATE TABLE events (
  bidder BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL, WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND
) LIKE nexmark;
CREATE TABLE q11 (
  bidder BIGINT NOT NULL, bid_count BIGINT NOT NULL, window_start TIMESTAMP(3) NOT NULL,
  window_end TIMESTAMP(3) NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}', 'order-by' = 'window_start, bidder');

INSERT INTO q11
SELECT bidder, COUNT(*), SESSION_START(date_time, INTERVAL '10' SECOND), SESSION_END(date_time, INTERVAL '10' SECOND)
FROM events WHERE event_type = 2 GROUP BY bidder, SESSION(date_time, INTERVAL '10' SECOND);
