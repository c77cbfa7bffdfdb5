CREATE TABLE events (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL,
  extra STRING NOT NULL, WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND
) LIKE nexmark;
CREATE TABLE q7 (
  window_start TIMESTAMP(3) NOT NULL, auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}', 'order-by' = 'window_start');

CREATE VIEW bids AS SELECT * FROM events WHERE event_type = 2;

INSERT INTO q7
SELECT window_start, auction, bidder, price, date_time, extra FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) place
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(date_time), INTERVAL '10' SECOND)))
WHERE place <= 1;
