package embedded

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

// parentVariable makes the test binary serve the folder that it names, as `dev --dir` does.
const parentVariable = "EMBEDDED_TEST_PARENT"

func TestMain(m *testing.M) {
	ServeIfChild()
	if dir := os.Getenv(parentVariable); dir != "" {
		s, err := Start(context.Background(), Options{Dir: dir})
		if err != nil {
			panic(err)
		}
		fmt.Println(s.Kafka.Addr, s.Registry.URL, s.ClickHouse.URL)
		_, _ = io.Copy(io.Discard, os.Stdin)
		if err := s.Close(); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func query(server, sql string) string {
	reply := must(http.Post(server, "text/plain", strings.NewReader(sql)))
	defer reply.Body.Close()
	text := strings.TrimSpace(string(must(io.ReadAll(reply.Body))))
	if reply.StatusCode != http.StatusOK {
		panic(text)
	}
	return text
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func kafkaClient(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(opts, kgo.SeedBrokers(addr), kgo.DefaultProduceTopic("sales"))...))
	t.Cleanup(client.Close)
	return client
}

// transact writes each value in a transaction of its own, which it aborts if the value is "aborted".
func transact(t *testing.T, addr string, values ...string) {
	producer := kafkaClient(t, addr, kgo.TransactionalID("shard-0"))
	for _, value := range values {
		check(producer.BeginTransaction())
		check(producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		check(producer.EndTransaction(t.Context(), value != "aborted"))
	}
}

func readCommitted(t *testing.T, addr string, count int) (values []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	consumer := kafkaClient(t, addr, kgo.ConsumeTopics("sales"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for len(values) < count && ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

func TestDataOutlivesTheProcess(t *testing.T) {
	for _, ending := range []string{"close", "kill"} {
		t.Run(ending, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			parent := exec.CommandContext(ctx, must(os.Executable()))
			parent.Env, parent.Stderr = append(os.Environ(), parentVariable+"="+dir), os.Stderr
			keepAlive, addresses := must(parent.StdinPipe()), must(parent.StdoutPipe())
			check(parent.Start())
			var broker, registry, clickHouse string
			must(fmt.Fscan(bufio.NewReader(addresses), &broker, &registry, &clickHouse))

			must(kadm.NewClient(kafkaClient(t, broker)).CreateTopic(ctx, 1, 1, nil, "sales"))
			transact(t, broker, "first", "aborted", "second")
			schemas := must(sr.NewClient(sr.URLs(registry)))
			must(schemas.CreateSchema(ctx, "a-value", sr.Schema{Schema: `"long"`}))
			id := must(schemas.CreateSchema(ctx, "b/c-value", sr.Schema{Schema: `"string"`})).ID
			query(clickHouse, "CREATE TABLE sales ENGINE = MergeTree ORDER BY id AS SELECT 7 AS id")

			if _, err := Start(ctx, Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "another streamer is using") {
				t.Fatalf("starting twice in one folder: %v", err)
			}
			if ending == "kill" {
				check(parent.Process.Kill())
			}
			keepAlive.Close()
			if err := parent.Wait(); (err != nil) != (ending == "kill") {
				t.Fatalf("the parent ended with: %v", err)
			}
			eventually(t, "ClickHouse has followed its parent", func() bool { return !(&ClickHouse{URL: clickHouse}).answers(ctx) })

			s := must(Start(ctx, Options{Dir: dir}))
			defer s.Close()
			transact(t, s.Kafka.Addr, "third")
			if got := readCommitted(t, s.Kafka.Addr, 3); !slices.Equal(got, []string{"first", "second", "third"}) {
				t.Errorf("records = %q", got)
			}
			got := must(must(sr.NewClient(sr.URLs(s.Registry.URL))).SchemaByVersion(ctx, "b/c-value", 1))
			if got.ID != id || got.Schema.Schema != `"string"` {
				t.Errorf("schema = %+v, want the id %d", got, id)
			}
			if got := query(s.ClickHouse.URL, "SELECT id FROM sales"); got != "7" {
				t.Errorf("rows = %q", got)
			}
		})
	}
}

func TestClickHouseRestartsInPlace(t *testing.T) {
	c := must(StartClickHouse(t.Context(), Options{}))
	defer c.Close()
	const insert = "INSERT INTO sales SETTINGS insert_deduplication_token = 'block-1' VALUES (1), (2)"
	query(c.URL, "CREATE TABLE sales (id Int32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100")
	query(c.URL, insert)

	before := c.PID()
	c.Kill()
	if c.answers(t.Context()) {
		t.Fatal("it answers after Kill")
	}
	check(c.Restart(t.Context()))
	if c.PID() == before {
		t.Error("the process is the same")
	}
	query(c.URL, insert)
	// These two need the merge slots that clickhouse.xml cuts down.
	query(c.URL, "DELETE FROM sales WHERE id = 1")
	query(c.URL, "OPTIMIZE TABLE sales FINAL")
	if got := query(c.URL, "SELECT groupArray(id) FROM sales"); got != "[2]" {
		t.Errorf("rows = %s", got)
	}

	check(c.Close())
	if _, err := os.Stat(c.spec.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the temporary folder is left: %v", err)
	}
}

func TestKafkaTakesLargeRecordsAndTrims(t *testing.T) {
	ctx, k := t.Context(), must(StartKafka(Options{}))
	defer k.Close()
	client := kafkaClient(t, k.Addr, kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	admin := kadm.NewClient(client)
	must(admin.CreateTopic(ctx, 1, 1, nil, "sales"))
	must(admin.CreateTopic(ctx, 1, 1, map[string]*string{"max.message.bytes": new("4000000")}, "wide"))
	for _, c := range []struct {
		topic string
		bytes int
		want  error
	}{
		{"sales", 1_000_000, nil},
		{"wide", 3_000_000, nil},
		{"sales", 3_000_000, kerr.MessageTooLarge},
	} {
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: c.topic, Value: make([]byte, c.bytes)}).FirstErr(); !errors.Is(err, c.want) {
			t.Errorf("%d bytes into %s: %v, want %v", c.bytes, c.topic, err, c.want)
		}
	}
	must(admin.DeleteRecords(ctx, must(admin.ListEndOffsets(ctx, "wide")).Offsets()))
	if start := must(admin.ListStartOffsets(ctx, "wide"))["wide"][0].Offset; start != 1 {
		t.Errorf("the trimmed topic starts at %d", start)
	}
}

func TestRedisKeysExpire(t *testing.T) {
	r := must(StartRedis(Options{}))
	defer r.Close()
	check(r.server.Set("product:1", "tea"))
	r.server.SetTTL("product:1", 50*time.Millisecond)
	eventually(t, "the key has expired", func() bool { return !r.server.Exists("product:1") })
}

func TestTakenPortSaysWhatToDo(t *testing.T) {
	taken := must(Options{}.listen("Kafka", 0))
	defer taken.Close()
	_, err := Options{UsualPorts: true}.listen("Kafka", taken.Addr().(*net.TCPAddr).Port)
	if err == nil || !strings.Contains(err.Error(), "--env-file") {
		t.Errorf("error = %v", err)
	}
}

func TestClickHouseIsRevived(t *testing.T) {
	s := must(Start(t.Context(), Options{}))
	defer s.Close()
	query(s.ClickHouse.URL, "CREATE TABLE sales ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id")
	exited := s.ClickHouse.exited
	check(s.ClickHouse.process.Kill())
	<-exited
	eventually(t, "it answers again", func() bool { return s.ClickHouse.answers(t.Context()) })
	if count := query(s.ClickHouse.URL, "SELECT count() FROM sales"); count != "1" {
		t.Errorf("the table has %s rows", count)
	}
}
