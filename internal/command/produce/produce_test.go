package produce_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"streamer/internal/command/produce"
	"streamer/internal/kafka"
	"streamer/schemas"
	"streamer/test/testenv"
	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

const orderSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"},{"name":"note","type":["null","string"]},
{"name":"status","type":{"type":"enum","name":"Status","symbols":["NEW","PAID"]},"default":"NEW"}]}`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	return must(path, os.WriteFile(path, []byte(text), 0o644))
}

func connect(t testing.TB) (*kafka.Client, *schemas.Registry) {
	client := kafka.NewClient(kafka.Config{Brokers: strings.Split(services.Kafka(t), ",")})
	t.Cleanup(func() { client.Close() })
	return client, must(schemas.NewRegistry(services.Registry(t), nil))
}

// stored lists each partition's records as "key value", with Avro read by goavro.
func stored(t *testing.T, client *kafka.Client, result produce.Result) [][]string {
	codec := must(goavro.NewCodec(orderSchema))
	var partitions [][]string
	for partition, end := range must(client.EndOffsets(t.Context(), result.Topic, true)) {
		var records []string
		err := client.Scan(t.Context(), result.Topic, int32(partition), 0, end, func(r kafka.Record) error {
			value := string(r.Value)
			if body, framed := strings.CutPrefix(value, string([]byte{0, 0, 0, 0, byte(result.SchemaID)})); framed {
				native, _, err := codec.NativeFromBinary([]byte(body))
				value = fmt.Sprint(must(native, err))
			}
			if r.Key != nil && kafka.PartitionFor(r.Key, result.Partitions) != int32(partition) {
				t.Errorf("the key %s is in partition %d", r.Key, partition)
			}
			records = append(records, strings.TrimSpace(string(r.Key)+" "+value))
			return nil
		})
		partitions = append(partitions, must(records, err))
	}
	return partitions
}

func TestRecords(t *testing.T) {
	client, registry := connect(t)
	schema := write(t, "order.avsc", orderSchema)
	for name, c := range map[string]struct {
		file, text    string
		options       produce.Options
		want, ignored []string
	}{
		"CSV as JSON": {"a.csv", "id,note\n1,NA\n2,\n", produce.Options{Nulls: []string{"NA"}},
			[]string{`{"id":"1","note":null}`, `{"id":"2","note":""}`}, nil},
		"JSON Lines": {"a.jsonl", "{\"id\": 1, \"k\": {\"s\":\"1\"}}\r\n\n", produce.Options{Key: []string{"id", "k.s"}, Partitions: 5},
			[]string{`{"id":1,"k.s":"1"} {"id": 1, "k": {"s":"1"}}`}, nil},
		"CSV as Avro": {"a.csv", "ID;extra\n1;x\n2;y\n", produce.Options{Schema: schema, Key: []string{"id"}, Partitions: 3},
			[]string{`{"id":1} map[id:1 note:<nil> status:NEW]`, `{"id":2} map[id:2 note:<nil> status:NEW]`}, []string{"extra"}},
		"JSON as Avro": {"a.jsonl", "{\"id\":1,\"note\":\"x\",\"not\":1}\n{\"id\":\"2\",\"status\":\"PAID\"}", produce.Options{Schema: schema},
			[]string{"map[id:1 note:map[string:x] status:NEW]", "map[id:2 note:<nil> status:PAID]"}, []string{"not"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Topic, c.options.File = services.Name(t), write(t, c.file, c.text)
			result := must(produce.Run(t.Context(), client, registry, c.options))
			got := slices.Concat(stored(t, client, result)...)
			if slices.Sort(got); !slices.Equal(got, c.want) || result.Rows != int64(len(got)) || !slices.Equal(result.Ignored, c.ignored) {
				t.Errorf("got %q and %+v", got, result)
			}
			if _, err := registry.Reader(t.Context(), result.Topic+"-value"); (err == nil) != (c.options.Schema != "") {
				t.Errorf("the subject gives %v", err)
			}
		})
	}
}

func TestRowsSpreadEvenlyAtTheRate(t *testing.T) {
	client, registry := connect(t)
	began := time.Now()
	result := must(produce.Run(t.Context(), client, registry, produce.Options{
		Topic: services.Name(t), File: write(t, "a.jsonl", strings.Repeat("{}\n", 30)), Partitions: 3, Rate: 100,
	}))
	if took := time.Since(began); took < 280*time.Millisecond {
		t.Errorf("30 rows at 100 a second took %v", took)
	}
	if got := stored(t, client, result); len(got) != 3 || slices.ContainsFunc(got, func(records []string) bool { return len(records) != 10 }) {
		t.Errorf("got %v", got)
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	client, registry := connect(t)
	schema, good := write(t, "order.avsc", orderSchema), "id,status\n"+strings.Repeat("1,NEW\n", 5000)
	for _, c := range []struct {
		file, text string
		options    produce.Options
		want       string
		wrongCall  bool
	}{
		{"a.csv", good + "3000000000,NEW\n", produce.Options{Schema: schema}, `a.csv:5002: column "id": "3000000000" does not fit`, false},
		{"a.csv", good + "1,LOST\n", produce.Options{Schema: schema}, `a.csv:5002: field "status": "LOST" is not a symbol`, false},
		{"a.jsonl", "{}\n{]\n", produce.Options{}, "a.jsonl:2: invalid JSON", false},
		{"a.jsonl", "{}\n", produce.Options{Key: []string{"id"}}, `a.jsonl:1: field "id": it is missing`, false},
		{"a.jsonl", "{}\n{\"a\":\"" + strings.Repeat("x", 2<<20) + "\"}", produce.Options{}, "a.jsonl:2: its record has", false},
		{"a.csv", "idd,status\n", produce.Options{Schema: schema}, `no column "id"; did you mean "idd"?`, true},
		{"a.csv", good, produce.Options{Key: []string{"state"}}, `--key: no port "state"`, true},
	} {
		c.options.Topic, c.options.File = services.Name(t), write(t, c.file, c.text)
		_, err := produce.Run(t.Context(), client, registry, c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.As(err, new(produce.InputError)) != c.wrongCall {
			t.Errorf("got %v, want %s", err, c.want)
		}
		err = client.EnsureTopics(t.Context(), kafka.TopicSpec{Name: c.options.Topic, Partitions: 1})
		if ends := must(client.EndOffsets(t.Context(), must(c.options.Topic, err), false)); ends[0] != 0 {
			t.Errorf("%d records were written before: %s", ends[0], c.want)
		}
	}
}

func BenchmarkFlights(b *testing.B) {
	client, registry := connect(b)
	var fields []string
	for kind, names := range map[string]string{
		`"int"`:    "year month day dep_time dep_delay arr_time arr_delay flight air_time distance hour minute",
		`"string"`: "carrier tailnum origin dest",
		`{"type":"long","logicalType":"timestamp-millis"}`: "sched_dep",
	} {
		for name := range strings.FieldsSeq(names) {
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":["null",%s]}`, name, kind))
		}
	}
	file := testenv.Shared(b, "data/nycflights13/flights.csv.gz")
	for format, schema := range map[string]string{"json": "",
		"avro": write(b, "f.avsc", `{"type":"record","name":"F","fields":[`+strings.Join(fields, ",")+"]}")} {
		b.Run(format, func(b *testing.B) {
			for b.Loop() {
				options := produce.Options{Topic: services.Name(b), File: file, Schema: schema, Nulls: []string{"NA"}, Partitions: 4}
				if result := must(produce.Run(b.Context(), client, registry, options)); result.Rows != 336_776 {
					b.Fatalf("got %+v", result)
				}
			}
		})
	}
}
