CREATE TABLE events (
  id BIGINT NOT NULL, item_name STRING NOT NULL, description STRING NOT NULL, initial_bid BIGINT NOT NULL,
  reserve BIGINT NOT NULL, expires TIMESTAMP(3) NOT NULL, seller BIGINT NOT NULL, category BIGINT NOT NULL,
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL
) LIKE nexmark;
CREATE TABLE q20 (
  auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL, channel STRING NOT NULL, url STRING NOT NULL,
  date_time TIMESTAMP(3) NOT NULL, extra STRING NOT NULL, item_name STRING NOT NULL, description STRING NOT NULL,
  initial_bid BIGINT NOT NULL, reserve BIGINT NOT NULL, expires TIMESTAMP(3) NOT NULL, seller BIGINT NOT NULL,
  category BIGINT NOT NULL, `master.date_time` TIMESTAMP(3) NOT NULL, `master.extra` STRING NOT NULL
) WITH ('connector' = 'clickhouse', 'url' = '${CLICKHOUSE}');

INSERT INTO q20
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.date_time, b.extra,
  a.item_name, a.description, a.initial_bid, a.reserve, a.expires, a.seller, a.category, a.date_time, a.extra
FROM events b JOIN events a ON b.auction = a.id
WHERE b.event_type = 2 AND a.event_type = 1 AND a.category = 10;
