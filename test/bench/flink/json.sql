ALTER TABLE orders RESET ('avro-confluent.url');
ALTER TABLE orders SET ('topic' = 'orders_json', 'format' = 'json');
