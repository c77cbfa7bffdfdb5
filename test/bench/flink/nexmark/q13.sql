CREATE TABLE events (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL
) LIKE nexmark;
CREATE TABLE q13 (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL,
  `value` STRING NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

CREATE TABLE side_input (`key` BIGINT NOT NULL, `value` STRING NOT NULL) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q13
SELECT b.auction, b.bidder, b.price, b.date_time, s.`value`
FROM (SELECT *, PROCTIME() arrived FROM events WHERE event_type = 2) b
JOIN side_input FOR SYSTEM_TIME AS OF b.arrived s ON MOD(b.auction, 10000) = s.`key`;
