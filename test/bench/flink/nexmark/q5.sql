CREATE TABLE events (
  auction BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL, WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND
) LIKE nexmark;
CREATE TABLE q5 (
  window_start TIMESTAMP(3) NOT NULL, auction BIGINT NOT NULL, num BIGINT NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}', 'order-by' = 'window_start, auction');

CREATE VIEW bids AS SELECT * FROM events WHERE event_type = 2;

CREATE VIEW counts AS
SELECT window_start, window_end, auction, COUNT(*) num
FROM TABLE(HOP(TABLE bids, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND)) GROUP BY window_start, window_end, auction;

INSERT INTO q5
SELECT c.window_start, c.auction, c.num
FROM counts c JOIN (SELECT window_start, window_end, MAX(num) most FROM counts GROUP BY window_start, window_end) m
  ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.num = m.most;
