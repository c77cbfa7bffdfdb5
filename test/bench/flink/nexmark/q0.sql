CREATE TABLE events (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL,
  extra STRING NOT NULL
) LIKE nexmark;
CREATE TABLE q0 (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL,
  extra STRING NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q0 SELECT auction, bidder, price, date_time, extra FROM events WHERE event_type = 2;
