-- fact_orders
SELECT id, category, total, happened_at FROM fact_orders
-- must equal
SELECT id, category, total, happened_at FROM good_orders;

-- shop_orders
SELECT id, category, total FROM POSTGRES(shop_orders)
-- must equal
SELECT id, category, total FROM good_orders WHERE total <= 4000;

-- shop_stock
SELECT item, depot, units FROM POSTGRES(shop_stock)
-- must equal
SELECT JSONExtractInt(last, 'item'), JSONExtractInt(last, 'depot'), JSONExtractInt(last, 'units')
FROM (SELECT argMax(value, offset) AS last FROM records WHERE topic = 'stock' GROUP BY key) WHERE last != '';

-- the target topic
SELECT JSONExtractInt(value, 'id'), JSONExtractString(value, 'category'), toDecimal64OrZero(JSONExtractRaw(value, 'total'), 2)
FROM records WHERE topic = 'large'
-- must equal
SELECT id, category, total FROM good_orders WHERE quantity >= 7;

-- the dead letters
SELECT headers['streamer.step'], toInt32OrZero(headers['streamer.partition']), toInt64OrZero(headers['streamer.offset']), value
FROM records WHERE topic = 'dead-letters'
-- must equal
SELECT fails_at, partition, offset, value FROM in_orders WHERE fails_at != ''
UNION ALL SELECT 'shop_orders', partition, offset, value FROM in_orders WHERE fails_at = '' AND total > 4000;

-- numbered_orders
SELECT id FROM numbered_orders
-- must equal
SELECT id FROM good_orders WHERE quantity >= 7;

-- the sequence
SELECT number FROM numbered_orders
-- must equal
SELECT row_number() OVER () FROM good_orders WHERE quantity >= 7;

-- windows
SELECT toUnixTimestamp(window_start), category, orders, revenue FROM windows
-- must equal
SELECT start, category, orders, revenue FROM batch_windows;

-- top_categories
SELECT toUnixTimestamp(window_start), category, revenue, RANKINDEX FROM top_categories
-- must equal
SELECT start, category, revenue, row_number() OVER (PARTITION BY start ORDER BY revenue DESC, category) AS place
FROM batch_windows QUALIFY place <= 3;

-- paid_orders
SELECT payment, order_id, total FROM paid_orders
-- must equal
SELECT payment, order_id, total FROM in_payments JOIN good_orders ON id = order_id
WHERE abs(dateDiff('millisecond', happened_at, paid_at)) <= 3000;

-- dim_customer
SELECT customer, name, city, version, valid_from, valid_to, is_current FROM dim_customer
-- must equal
SELECT customer, last_name, city, version, if(version = 1, toDateTime64('1900-01-01', 6, 'UTC'), happened_at),
    lead(happened_at, 1, toDateTime64('2299-12-31', 6, 'UTC')) OVER (PARTITION BY customer ORDER BY version),
    toBool(version = max(version) OVER (PARTITION BY customer))
FROM customer_versions;

-- the surrogate keys
SELECT customer_sk FROM dim_customer
-- must equal
SELECT row_number() OVER () FROM customer_versions;

-- each fact's surrogate
SELECT f.customer, f.happened_at, d.customer, d.version FROM fact_visits AS f LEFT JOIN dim_customer AS d ON f.customer_sk = d.customer_sk
-- must equal
SELECT v.customer, v.happened_at, c.customer, c.version
FROM in_visits AS v ASOF JOIN customer_versions AS c ON v.customer = c.customer AND v.happened_at >= c.happened_at;

-- depots
SELECT depot, units, cityHash64(note) FROM depots
-- must equal
SELECT JSONExtractInt(last, 'depot') AS depot, sum(JSONExtractInt(last, 'units')), cityHash64(max(JSONExtractString(last, 'note')))
FROM (SELECT argMax(value, offset) AS last FROM records WHERE topic = 'stock' GROUP BY key) WHERE last != '' GROUP BY depot;
