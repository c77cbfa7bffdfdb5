package schemas_test

import (
	"testing"
	"time"

	"streamer/internal/batch/batchtest"
	"streamer/schemas"
)

func TestAConnectEnvelopeIsReadByItsSchema(t *testing.T) {
	const schema = `{"type":"struct","fields":[{"field":"id","type":"int64"},` +
		`{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},` +
		`{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},` +
		`{"field":"day","type":"int32","name":"org.apache.kafka.connect.data.Date"},` +
		`{"field":"fine","type":"int64","name":"io.debezium.time.NanoTimestamp"},{"field":"payload","type":"string"}]}`
	wrap := func(payload string) string { return `{"schema":` + schema + `,"payload":` + payload + `}` }
	options := schemas.TextOptions{Zone: time.FixedZone("", 3600)}
	for _, c := range []struct{ ports, record, want string }{
		{"id bigint, price decimal(9,2), at timestamp, day date", wrap(`{"id":1,"price":"BAg=","at":1000,"day":20089}`),
			`{"id":1,"price":10.32,"at":"1970-01-01T00:00:01Z","day":"2025-01-01"}`},
		{"price decimal(9,2)", wrap(`{"price":10.32}`), `{"price":10.32}`},
		{"id bigint", ` { "payload": {"id":1}, "schema": ` + schema + ` }`, `{"id":1}`},
		{"id bigint", "\x00\x00\x00\x00\x07" + wrap(`{"id":1}`), `{"id":1}`},
		{"id bigint", `{"schema":null,"payload":{"id":1}}`, `{"id":1}`},
		{"id bigint, payload string", wrap(`{"id":1,"payload":"x"}`), `{"id":1,"payload":"x"}`},
		{"price decimal(9,1)", wrap(`{"price":"BAg="}`), `overflow: field "price"`},
		{"fine timestamp", wrap(`{"fine":1}`), `overflow: field "fine"`},
		{"at timestamp not null", wrap(`{"at":null}`), `null: field "at"`},
		{"id timestamp", wrap(`{"id":1735689600}`), `conversion: field "id": "1735689600" is a number, and its unit`},
		{"id bigint", wrap(`null`), `decode: the payload in Kafka Connect's envelope is "null"`},
		{"id bigint", `{"schema":{"type":"string","optional":false},"payload":"{\"id\":1}"}`, `decode: the payload in`},
		{"id bigint", wrap(`{"op":"c","after":{"id":1}}`), `decode: the record is a Debezium change event`},
		{"id bigint", `{"op":"c","after":{"id":1}}`, `decode: the record is a Debezium change event`},

		// These ports, or these records, are not an envelope's.
		{"payload.id bigint, payload.price string", wrap(`{"id":1,"price":"BAg="}`), `{"payload.id":1,"payload.price":"BAg="}`},
		{"after.id bigint", `{"op":"c","after":{"id":1}}`, `{"after.id":1}`},
		{"id bigint, payload.id bigint", `{"schema":"v1","payload":{"id":1}}`, `{"id":null,"payload.id":1}`},
		{"id bigint, payload string", `{"schema":null,"payload":"x"}`, `{"id":null,"payload":"x"}`},
		{"id bigint", `{"schema":{"type":"struct"},"payload":{"id":1},"id":2}`, `{"id":2}`},
	} {
		ports := batchtest.Ports(t, c.ports)
		d := schemas.NewJSONRecords(schemas.NewJSONDecoder(ports, options), options, nil)
		for range 2 { // the second time, the schema is known
			wantPrefix(t, outcome(t, d, ports, []byte(c.record)), c.want)
		}
	}
}
