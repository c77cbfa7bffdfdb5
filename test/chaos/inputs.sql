CREATE TABLE products ENGINE = MergeTree ORDER BY product
AS SELECT toInt32(number) AS product, concat('category ', toString(number % 8)) AS category FROM numbers(100);

-- The checker copies every topic here, as its own Kafka client reads it.
CREATE TABLE records (topic String, partition Int32, offset Int64, key String, value String, headers Map(String, String))
ENGINE = MergeTree PARTITION BY topic ORDER BY (partition, offset);

CREATE VIEW in_orders AS
SELECT partition, offset, value,
    JSONExtractInt(value, 'id') AS id, JSONExtractInt(value, 'product') AS product, JSONExtractInt(value, 'quantity') AS quantity,
    toDecimal64OrZero(JSONExtractString(value, 'price'), 2) * quantity AS total,
    parseDateTime64BestEffortOrNull(JSONExtractString(value, 'happened_at'), 6, 'UTC') AS happened_at,
    multiIf(happened_at IS NULL, 'SQ_orders', quantity = 0, 'EXP_total', product NOT IN (SELECT product FROM products), 'LKP_product', '') AS fails_at
FROM records WHERE topic = 'orders';

CREATE VIEW good_orders AS
SELECT id, quantity, total, assumeNotNull(happened_at) AS happened_at, category
FROM in_orders JOIN products ON in_orders.product = products.product WHERE fails_at = '';

CREATE VIEW batch_windows AS
SELECT intDiv(toUnixTimestamp64Milli(happened_at), 10000) * 10 AS start, category, count() AS orders, sum(total) AS revenue
FROM good_orders GROUP BY start, category;

CREATE VIEW in_payments AS
SELECT JSONExtractInt(value, 'payment') AS payment, JSONExtractInt(value, 'order_id') AS order_id,
    parseDateTime64BestEffortOrZero(JSONExtractString(value, 'happened_at'), 6, 'UTC') AS paid_at
FROM records WHERE topic = 'payments';

CREATE VIEW customer_versions AS
SELECT customer, city, last_name, happened_at, row_number() OVER (PARTITION BY customer ORDER BY offset) AS version
FROM (
    SELECT offset, JSONExtractInt(value, 'customer') AS customer, JSONExtractString(value, 'city') AS city,
        parseDateTime64BestEffortOrZero(JSONExtractString(value, 'happened_at'), 6, 'UTC') AS happened_at,
        lag(city) OVER (PARTITION BY customer ORDER BY offset) AS city_before,
        argMax(JSONExtractString(value, 'name'), offset) OVER (PARTITION BY customer) AS last_name
    FROM records WHERE topic = 'customers'
) WHERE city != city_before;

CREATE VIEW in_visits AS
SELECT DISTINCT JSONExtractInt(value, 'customer') AS customer,
    parseDateTime64BestEffortOrZero(JSONExtractString(value, 'happened_at'), 6, 'UTC') AS happened_at
FROM records WHERE topic = 'visits';
