CREATE TABLE events (
  id BIGINT NOT NULL, item_name STRING NOT NULL, description STRING NOT NULL, initial_bid BIGINT NOT NULL,
  reserve BIGINT NOT NULL, expires TIMESTAMP(3) NOT NULL, seller BIGINT NOT NULL, category BIGINT NOT NULL,
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL,
  extra STRING NOT NULL
) LIKE nexmark;
CREATE TABLE q9 (
  id BIGINT NOT NULL, item_name STRING NOT NULL, description STRING NOT NULL, initial_bid BIGINT NOT NULL,
  reserve BIGINT NOT NULL, expires TIMESTAMP(3) NOT NULL, seller BIGINT NOT NULL, category BIGINT NOT NULL,
  `master.date_time` TIMESTAMP(3) NOT NULL, `master.extra` STRING NOT NULL, auction BIGINT NOT NULL,
  bidder BIGINT NOT NULL, price BIGINT NOT NULL, date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL,
  PRIMARY KEY (id) NOT ENFORCED
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q9
SELECT id, item_name, description, initial_bid, reserve, expires, seller, category, opened, about, auction, bidder, price, date_time, extra FROM (
  SELECT a.id, a.item_name, a.description, a.initial_bid, a.reserve, a.expires, a.seller, a.category, a.date_time opened, a.extra about,
    b.auction, b.bidder, b.price, b.date_time, b.extra, ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) place
  FROM events a JOIN events b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
  WHERE a.event_type = 1 AND b.event_type = 2)
WHERE place <= 1;
