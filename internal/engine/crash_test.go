package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
)

func TestMain(m *testing.M) { enginetest.Main(m) }

// everything has an append table, a keyed table, state behind the exchange, and two kinds of dead letter.
const everything = `
commit_rows: 150
commit_every: 100ms
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: checked
    expression:
      ports:
        bucket: id % 7
        twice: IIF(id % 50 = 3, ERROR('unlucky'), id * 2)
  - name: all_orders
    target: {table: all_orders}
  - name: last_in_bucket
    from: checked
    target: {table: last_in_bucket, key: [bucket], version: id}
  - name: totals
    from: checked
    aggregator:
      group_by: [bucket]
      ports:
        orders: COUNT(*)
        total: SUM(twice)
  - name: bucket_totals
    target: {table: bucket_totals}
`

// orders returns records of which every hundredth cannot be decoded.
func orders(first, end int) []string {
	values := enginetest.Numbered(`{"id":%d}`, first, end)
	for i := range values {
		if (first+i)%100 == 99 {
			values[i] = fmt.Sprint("broken ", first+i)
		}
	}
	return values
}

// expectEverything compares the tables with batch SQL, and the dead letters with the bad records.
func expectEverything(f *enginetest.Feed, records int) {
	f.T.Helper()
	good := fmt.Sprintf("(SELECT number AS id, id %% 7 AS bucket, id * 2 AS twice FROM numbers(%d) WHERE id %% 50 != 3 AND id %% 100 != 99)", records)
	f.Expect("SELECT count(), uniqExact(id), sum(twice) FROM all_orders", f.Query("SELECT count(), count(), sum(twice) FROM "+good))
	f.Expect("SELECT bucket, id FROM last_in_bucket ORDER BY 1", f.Query("SELECT bucket, max(id) FROM "+good+" GROUP BY 1 ORDER BY 1"))
	f.Expect("SELECT bucket, orders, total FROM bucket_totals ORDER BY 1",
		f.Query("SELECT bucket, count(), sum(twice) FROM "+good+" GROUP BY 1 ORDER BY 1"))
	var got, want []string
	for _, letter := range f.DeadLetters() {
		got = append(got, enginetest.Header(letter, "streamer.step")+" "+string(letter.Value))
	}
	for id, value := range orders(0, records) {
		if id%100 == 99 {
			want = append(want, "orders "+value)
		} else if id%50 == 3 {
			want = append(want, "checked "+value)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		f.T.Errorf("got %d dead letters, want %d:\n%s", len(got), len(want), strings.Join(got, "\n"))
	}
}

// The points of delivery are in test/conformance.
func TestKillAtEveryPoint(t *testing.T) {
	t.Parallel()
	const records = 2000
	tests := map[string]func(*testing.T){"undisturbed": func(t *testing.T) {
		f := enginetest.New(t, everything)
		f.Topic("orders", 2).Send(orders(0, records)...)
		f.Run()
		expectEverything(f, records)
	}}
	for point, nth := range map[string]int64{"fenced": 2, "prepared": 6, "enlisted": 6, "produced": 6, "ended": 6, "trimmed": 1} {
		tests[point] = func(t *testing.T) {
			f := enginetest.New(t, everything)
			topic := f.Topic("orders", 2)
			// The second kill comes while the first is being recovered from.
			for round := range 2 {
				topic.Send(orders(round*records/2, (round+1)*records/2)...)
				f.Spawn(enginetest.Child{UntilEnd: true, Point: point, Nth: nth, Signal: syscall.SIGKILL}).WaitKilled()
			}
			f.Spawn(enginetest.Child{UntilEnd: true}).Wait()
			expectEverything(f, records)
		}
	}
	enginetest.Together(t, tests)
}

func TestSecondProcessComesAndGoes(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		tests[signal.String()] = func(t *testing.T) {
			f := enginetest.New(t, everything)
			topic, sent := f.Topic("orders", 4), 0
			first := f.Start(engine.Options{Session: enginetest.Session, Lease: enginetest.Lease})
			load := func() {
				// A slow machine must not fall ever further behind.
				if int64(sent)-first.Latest().Offsets < 2000 {
					topic.Send(orders(sent, sent+100)...)
					sent += 100
				}
			}
			loadUntil := func(shards int) {
				f.Await(fmt.Sprintf("the first process to run %d shards", shards), func() bool {
					load()
					return len(first.Latest().Shards) == shards
				})
			}
			loadUntil(4)
			second := f.Spawn(enginetest.Child{})
			loadUntil(2)
			before := first.Latest().Read()
			f.Await("the second process to write", func() bool {
				load()
				report := first.Latest()
				return report.Read() > before+500 && report.Offsets > report.Read()
			})
			if second.Signal(signal); signal == syscall.SIGTERM {
				second.Wait()
			}
			loadUntil(4)
			report, err := first.Stop()
			f.Must(err)
			if rest := f.Run(); report.Read()+rest.Read() >= int64(sent) {
				t.Errorf("the second process read nothing: the first read %d of %d", report.Read()+rest.Read(), sent)
			}
			expectEverything(f, sent)
		}
	}
	enginetest.Together(t, tests)
}

const plainFeed = `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: all_orders
    target: {table: all_orders}
`

func TestFrozenWriterWakesAfterItsTokenIsForgotten(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_every: 50ms"+plainFeed)
	topic := f.Topic("orders", 1)
	f.Run()
	f.Query("ALTER TABLE all_orders MODIFY SETTING non_replicated_deduplication_window = 2")
	topic.Send(`{"id":0}`)
	frozen := f.Spawn(enginetest.Child{Point: "inserting", Nth: 1, Signal: syscall.SIGSTOP})
	f.Await("the block to be committed", func() bool { return undelivered(f) })
	heir := f.Spawn(enginetest.Child{})
	for id := 1; id <= 6; id++ {
		f.AwaitRows("all_orders", "SELECT count() FROM all_orders", fmt.Sprint(id))
		topic.Send(fmt.Sprintf(`{"id":%d}`, id))
	}
	frozen.Signal(syscall.SIGCONT)
	time.Sleep(time.Second)
	for _, p := range []*enginetest.Process{frozen, heir} {
		p.Signal(syscall.SIGTERM)
		p.Wait()
	}
	f.Run()
	f.Expect("SELECT groupArray(id) FROM (SELECT id FROM all_orders ORDER BY id)", "[0,1,2,3,4,5,6]")
}

func checkpoints(f *enginetest.Feed) []*deployment.Checkpoint {
	_, services := f.Open()
	d, err := deployment.Find(f.T.Context(), services.Kafka, f.Name)
	f.Must(err)
	all, err := d.Checkpoints(f.T.Context())
	f.Must(err)
	return all
}

func undelivered(f *enginetest.Feed) bool {
	return slices.ContainsFunc(checkpoints(f), func(c *deployment.Checkpoint) bool { return c != nil && c.Undelivered() })
}

func TestEditAfterACrashChangesOnlyLaterRows(t *testing.T) {
	t.Parallel()
	const labelled = `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: label
    expression:
      ports:
        logic: UPPER('%s')
  - name: all_orders
    target: {table: all_orders}
`
	tests := map[string]func(*testing.T){}
	for _, point := range []string{"inserting", "inserted"} {
		tests[point] = func(t *testing.T) {
			f := enginetest.New(t, fmt.Sprintf(labelled, "old"))
			topic := f.Topic("orders", 1)
			topic.Send(enginetest.Numbered(`{"id":%d}`, 0, 10)...)
			f.Spawn(enginetest.Child{UntilEnd: true, Point: point, Nth: 1, Signal: syscall.SIGKILL}).WaitKilled()
			f.Edit(fmt.Sprintf(labelled, "new"))
			topic.Send(enginetest.Numbered(`{"id":%d}`, 10, 15)...)
			f.Run()
			f.Expect("SELECT logic, count(), min(id), max(id) FROM all_orders GROUP BY 1 ORDER BY 3", "OLD\t10\t0\t9\nNEW\t5\t10\t14")
		}
	}
	enginetest.Together(t, tests)
}
