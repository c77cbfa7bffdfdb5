package engine_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/batch/batchtest"
	"streamer/internal/command/produce"
	"streamer/internal/engine/preview"
	"streamer/test/enginetest"
	"streamer/test/testenv"
	"streamer/topology"
)

func readShared(f *enginetest.Feed, name string) string {
	data, err := os.ReadFile(testenv.Shared(f.T, name))
	f.Must(err)
	return string(data)
}

func capturing(fields string) string {
	return "steps:\n  - {name: SQ, source: {topic: '${NAME}-items', format: debezium, " + fields + "}}\n  - {name: items, target: {table: items}}\n"
}

func load(f *enginetest.Feed, path string, key ...string) {
	_, connected := f.Open()
	_, err := produce.Run(f.T.Context(), connected.Kafka, connected.Registry,
		produce.Options{Topic: f.Name + "-items", File: path, Key: key, Partitions: 2})
	f.Must(err)
}

func TestProductsJob(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{
		"debezium-data-schema-exclude":          "10\t42.565\t0",
		"debezium-data-schema-include":          "10\t42.565\t0",
		"debezium-postgres-data-schema-exclude": "10\t42.565\t0",
		"debezium-postgres-data-schema-include": "10\t42.565\t0",
		// The last delete has no key, so row 111 stays.
		"debezium-postgres-data-replica-identity": "11\t47.735\t1",
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			f, path := enginetest.New(t, ""), testenv.Shared(t, "data/debezium/flink/"+file+".txt")
			f.Edit(strings.NewReplacer("name: products_cdc\n", "", "inventory.products",
				"${NAME}-items").Replace(readShared(f, "jobs/products_cdc.yaml")))
			load(f, path, "id")
			letters := f.Run().Counts.Total("dead_letters")
			f.Expect(fmt.Sprintf("SELECT products, total_weight, %d FROM product_totals", letters), want)
			f.Expect("SELECT count(), sum(weight), max(id) - 110 FROM products", want)
			f.Expect("SELECT name, products, total_weight FROM heavy_by_name WHERE name != 'scooter' ORDER BY name",
				"car battery\t1\t8.1\nrocks\t1\t5.1\nspare tire\t1\t22.2")
			f.Expect("SELECT count() FROM heavy_by_name WHERE name = 'scooter'", fmt.Sprint(letters))

			loaded, _ := f.Open()
			plan, err := loaded.Plan(t.Context(), topology.Catalog{Inputs: map[string]string{"SQ_products": path}})
			f.Must(err)
			results, err := preview.Run(t.Context(), plan, preview.Options{Show: []string{"product_totals"}, Shards: 2, BatchSize: 3})
			f.Must(err)
			figures := strings.Split(want, "\t")
			if got, want := fmt.Sprint(batchtest.JSON(results.Rows["product_totals"]), len(results.DeadLetters)),
				fmt.Sprintf(`[{"products":%s,"total_weight":%s,"heaviest":22.200}] %s`, figures[0], figures[1], figures[2]); got != want {
				t.Errorf("the preview gave %s, want %s", got, want)
			}
		})
	}
}

func TestPortsAndKeyFromASampledEvent(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, capturing("start: earliest"))
	load(f, testenv.Shared(t, "data/debezium/seatunnel/debezium_data.txt"), "id")
	f.Run()
	f.Expect("SELECT count() FROM items", "3")
	f.Expect("SELECT f_blob, f_longblob, f_bigint_unsigned, toTypeName(f_numeric), f_date, f_datetime, f_timestamp, f_bit1, hex(f_bit64), "+
		"f_time, f_tinyint, f_json, f_year FROM items WHERE id = 1",
		"hello\t\\N\t987654321\tNullable(Decimal(10, "+
			"0))\t2022-04-27\t2022-04-27 14:30:00.000000\t2023-04-27 "+
			"03:08:40.000000\ttrue\t5555555555555555\t14:30:00\t-128\t{\"key\": \"value\"}\t2022")
}

func TestEveryMySQLType(t *testing.T) {
	t.Parallel()
	const common = `key: [tiny_c], encodings: {time_c: micros, datetime3_c: millis, datetime6_c: micros}, ports: {tiny_c: integer, decimal_c: "decimal(8,4)", numeric_c: "decimal(6,0)", date_c: date, time_c: string,
		datetime3_c: timestamp, datetime6_c: timestamp, timestamp_c: timestamp, bit_c: binary, point_c.x: double, big_c: bigint`
	const wide = `, id: "decimal(20,0)", big_un_z_c: "decimal(20,0)", big_decimal_c: "decimal(38,1)"`
	// The schema in the last file is older than its events, and is wrong about the wide columns.
	for file, more := range map[string]string{"exclude": wide, "exclude-with-numeric-decimal": wide, "include": ""} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			f := enginetest.New(t, capturing(strings.ReplaceAll(common, "\n\t\t", " ")+more+"}"))
			var events map[string]json.RawMessage
			f.Must(json.Unmarshal([]byte(readShared(f, "data/debezium/flink-cdc/debezium-data-schema-"+file+".json")), &events))
			topic := f.Topic("items", 1)
			for _, event := range [][2]string{{"expected_snapshot", "18:00:22"}, {"expected_binlog", "18:33:22"}} {
				topic.Send(string(events[event[0]]))
				f.Run()
				f.Expect("SELECT decimal_c, numeric_c, date_c, time_c, datetime3_c, datetime6_c, timestamp_c, hex(bit_c), "+
					"`point_c.x`, big_c FROM items",
					"123.4567\t346\t2020-07-17\t18:00:22\t2020-07-17 18:00:22.123000\t2020-07-17 18:00:22.123456\t2020-07-17 "+
						event[1]+".000000\t0404040404040404\t1\t9223372036854775807")
			}
			if more != "" {
				f.Expect("SELECT id, big_un_z_c, big_decimal_c FROM items", "1\t18446744073709551615\t34567892.1")
			}
		})
	}
}

func registered(f *enginetest.Feed, subject, avsc string) (frame []byte) {
	_, connected := f.Open()
	id, err := connected.Registry.Register(f.T.Context(), subject, []byte(avsc))
	f.Must(err)
	return binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
}

func TestAvroInsertUpdateAndDelete(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, capturing("key: [id]"))
	topic := f.Topic("items", 1)
	frame := string(registered(f, topic.Name+"-value", readShared(f, "data/debezium/flink/debezium-test-schema.json")))
	for _, step := range [][2]string{{"insert", "1\tlisi"}, {"update", "1\tzhangsan"}, {"delete", ""}} {
		topic.Send(frame + readShared(f, "data/debezium/flink/debezium-avro-"+step[0]+".avro")[len(frame):])
		f.Run()
		f.Expect("SELECT id, name FROM items", step[1])
	}
}

func TestAvroKeysAndTombstones(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"compact", "non_compact"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			f := enginetest.New(t, capturing("start: earliest"))
			topic := f.Topic("items", 1)
			lines := strings.Split(strings.TrimSpace(readShared(f, "data/debezium/risingwave/debezium_"+file+"_avro_json.1")), "\n")
			encoder := func(subject, avsc string) func(string) []byte {
				codec, err := goavro.NewCodec(avsc)
				f.Must(err)
				frame := registered(f, topic.Name+subject, avsc)
				return func(text string) []byte {
					if text == "" {
						return nil
					}
					native, _, err := codec.NativeFromTextual([]byte(text))
					f.Must(err)
					record, err := codec.BinaryFromNative(frame[:len(frame):len(frame)], native)
					f.Must(err)
					return record
				}
			}
			keySchema, valueSchema, _ := strings.Cut(lines[0], "^")
			encodeKey, encodeValue := encoder("-key", keySchema), encoder("-value", valueSchema)
			for _, line := range lines[1:] {
				key, value, _ := strings.Cut(line, "^")
				topic.SendRecords(&kgo.Record{Key: encodeKey(key), Value: encodeValue(value)})
			}
			if deleted := f.Run().Counts["items"]["deleted"]; deleted != 1 {
				t.Errorf("the table took %d deletes, want 1", deleted)
			}
			f.Expect("SELECT * FROM items ORDER BY order_id", "2\t1558430840001\tAlice\t\\N\t2\t1\n3\t1558430840002\tAlice\t\\N\t2\t1")
		})
	}
}
