-- The whole input, for the batch answers.
WITH
events AS (
    SELECT partition, JSONExtractInt(value, 'id') AS id, JSONExtractInt(value, 'shop') AS shop, JSONExtractString(value, 'kind') AS kind,
        toDecimal64(JSONExtractRaw(value, 'amount'), 2) AS amount, JSONExtractFloat(value, 'weight') AS weight,
        toInt64(parseDateTimeBestEffort(JSONExtractString(value, 'at'))) AS at
    FROM produced WHERE topic = 'events'),
watermark AS (SELECT min(newest) - 120 FROM (SELECT max(at) AS newest FROM events GROUP BY partition)),
payments AS (
    SELECT JSONExtractInt(value, 'payment') AS payment, JSONExtractInt(value, 'event') AS event,
        toInt64(parseDateTimeBestEffort(JSONExtractString(value, 'paid_at'))) AS paid_at
    FROM produced WHERE topic = 'payments'),
orders AS (
    SELECT toInt64(key) AS order_id, max(n) AS changed, JSONExtractInt(argMax(value, n), 'region') AS region,
        JSONExtractInt(argMax(value, n), 'total') AS total
    FROM produced WHERE topic = 'orders' GROUP BY key HAVING argMax(value, n) != ''),
prices AS (
    SELECT toInt64(key) AS item, JSONExtractInt(value, 'revision') AS revision, JSONExtractInt(value, 'price') AS price
    FROM produced WHERE topic = 'prices'),
changes AS (
    SELECT toInt64(key) AS id, JSONExtractInt(value, 'source', 'lsn') AS lsn, JSONExtractString(value, 'op') AS op,
        JSONExtractInt(value, 'after', 'stock') AS stock, JSONExtractString(value, 'after', 'note') AS note
    FROM produced WHERE topic = 'changes')
