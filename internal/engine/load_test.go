package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/test/enginetest"
)

const fileLoad = `
commit_rows: 1000
steps:
  - name: orders
    source: {file: orders.csv, ports: {id: bigint not null}}
  - name: appended
    target: {table: appended, mode: append}
  - name: replaced
    from: orders
    target: {table: replaced, mode: replace}
  - name: copied
    from: orders
    target: {file: out/copy.csv}
  - name: totals
    from: orders
    aggregator: {ports: {n: COUNT(*), total: SUM(id)}}
  - name: total_file
    target: {file: out/total.jsonl}
`

func ids(end int) string {
	return "id\n" + strings.Join(enginetest.Numbered("%d\n", 0, end), "")
}

func expectFile(f *enginetest.Feed, name, want string) {
	f.T.Helper()
	if got, err := os.ReadFile(filepath.Join(f.Dir, name)); err != nil || string(got) != want {
		f.T.Errorf("%s holds %.200q (%v), want %.200q", name, got, err, want)
	}
}

func expectLoaded(f *enginetest.Feed, rows int) {
	f.T.Helper()
	f.Expect("SELECT count(), uniqExact(id) FROM replaced", fmt.Sprintf("%d\t%[1]d", rows))
	f.Expect("SHOW TABLES", "appended\nreplaced")
	expectFile(f, "out/copy.csv", ids(rows))
	expectFile(f, "out/total.jsonl", fmt.Sprintf("{\"n\":%d,\"total\":%d}\n", rows, rows*(rows-1)/2))
}

func TestEachRunReadsItsFileAgain(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, fileLoad)
	f.WriteFile("orders.csv", ids(10)+"eleven\n")
	_, err := f.Start(engine.Options{}).Wait()
	f.Must(err)
	expectLoaded(f, 10)
	letters := f.DeadLetters()
	if len(letters) != 1 || string(letters[0].Value) != "eleven" ||
		!strings.Contains(enginetest.Header(letters[0], "streamer.error"), "orders.csv:12") {
		t.Errorf("got the dead letters %v", letters)
	}
	f.WriteFile("orders.csv", ids(3))
	for range 2 {
		f.Run()
		expectLoaded(f, 3)
	}
	f.Expect("SELECT count() FROM appended", "16")
	if left, _ := os.ReadDir(filepath.Join(f.Dir, "out")); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestFailedLoadReplacesNothing(t *testing.T) {
	t.Parallel()
	withoutTotals, _, _ := strings.Cut(fileLoad, "  - name: totals")
	f := enginetest.New(t, withoutTotals)
	for _, rows := range []int{3, 2} {
		f.WriteFile("orders.csv", ids(rows))
		f.Run()
		f.WriteFile("orders.csv", "id\none\ntwo\n")
		f.Fails("every row failed")
		f.Expect("SELECT count() FROM replaced", fmt.Sprint(rows))
		f.Expect("SHOW TABLES", "appended\nreplaced")
		expectFile(f, "out/copy.csv", ids(rows))
	}
}

func TestInterruptedLoadResumes(t *testing.T) {
	t.Parallel()
	const before, rows = 3, 20_000
	tests := map[string]func(*testing.T){}
	for point, nth := range map[string]int64{"produced": 4, "inserted": 3} {
		tests[point] = func(t *testing.T) {
			f := enginetest.New(t, fileLoad)
			f.WriteFile("orders.csv", ids(before))
			f.Run()
			f.WriteFile("orders.csv", ids(rows))
			f.Spawn(enginetest.Child{Point: point, Nth: nth, Signal: syscall.SIGKILL}).WaitKilled()
			f.Expect("SELECT count() FROM replaced", fmt.Sprint(before))
			expectFile(f, "out/copy.csv", ids(before))
			f.Spawn(enginetest.Child{}).Wait()
			expectLoaded(f, rows)
			f.Expect("SELECT count() FROM appended", fmt.Sprint(before+rows))
		}
	}
	enginetest.Together(t, tests)
}

func TestFileChangedAfterAnInterruptedLoad(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(fileLoad, "    source:", "    on_error: fail\n    source:", 1))
	f.WriteFile("orders.csv", ids(10_000)+"bad\n")
	f.Fails("line 10002", "on_error")
	f.WriteFile("orders.csv", ids(10_001))
	f.Fails("cannot resume", "--restart")
	f.Query("TRUNCATE TABLE appended")
	_, err := f.Start(engine.Options{Restart: true}).Wait()
	f.Must(err)
	expectLoaded(f, 10_001)
	f.Expect("SELECT count() FROM appended", "10001")
}

func TestMappingVariableMakesALoadIncremental(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
variables: {last_id: {type: bigint, initial: 1}}
steps:
  - name: orders
    source: {file: orders.csv, ports: {id: bigint not null}}
  - name: newer
    filter: id > $$last_id
  - name: remember
    expression:
      ports:
        highest: SETMAXVARIABLE($$last_id, id)
  - name: all_orders
    target: {table: all_orders, mode: append, ports: [id]}
`)
	for _, end := range []int{4, 4, 7} {
		f.WriteFile("orders.csv", ids(end))
		f.Run()
	}
	f.Expect(allIDs, "[2,3,4,5,6]")
}

func TestMappingVariableIsMergedAcrossShards(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
variables: {last_id: bigint}
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: remember
    expression:
      ports:
        before: $$last_id
        highest: SETMAXVARIABLE($$last_id, id)
  - name: all_orders
    target: {table: all_orders}
`)
	topic := f.Topic("orders", 2)
	topic.Send(`{"id":9}`, `{"id":5}`)
	f.Run()
	f.Run()
	topic.Send(`{"id":1}`, `{"id":2}`)
	f.Run()
	f.Expect("SELECT id, before FROM all_orders ORDER BY id", "1\t9\n2\t9\n5\t0\n9\t0")
}

const factsAndNames = `
steps:
  - name: names
    source: {file: names.csv, ports: {id: bigint, name: string}%s}
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: named
    joiner: {master: names, detail: orders, match: {id: id}}
    drop: [master.id]
  - name: all_orders
    target: {table: all_orders}
`

func TestFileJoinedWithATopic(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{"": "0\ta\n1\tb", ", key: [id]": "0\tA\n1\tB"} {
		f := enginetest.New(t, fmt.Sprintf(factsAndNames, key))
		topic := f.Topic("orders", 3)
		for id, names := range []string{"id,name\n0,a\n1,b\n", "id,name\n0,A\n1,B\n\n"} {
			f.WriteFile("names.csv", names)
			topic.Send(fmt.Sprintf(`{"id":%d}`, id))
			f.Run()
		}
		f.Expect("SELECT id, name FROM all_orders ORDER BY id", want)
	}
}

func TestFactsFindWhatTheSameTopologyLoads(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: names
    source: {file: names.csv, ports: {id: bigint, name: string}}
  - name: dim_names
    target: {table: dim_names, key: [id]}
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: named
    lookup: {table: dim_names, match: {id: id}, ports: [name], on_miss: error, ttl: 1h}
  - name: all_orders
    target: {table: all_orders}
`)
	topic := f.Topic("orders", 2)
	for _, name := range []string{"old", "newer"} {
		f.WriteFile("names.csv", "id,name\n1,"+name+"\n")
		topic.Send(`{"id":1}`, `{"id":1}`)
		f.Run()
	}
	f.Expect("SELECT name, count() FROM all_orders GROUP BY 1 ORDER BY 1", "newer\t2\nold\t2")
}

func TestTopicIntoAFile(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, key: [id], ports: {id: bigint, note: string}}
  - name: copied
    target: {file: orders.csv}
`)
	topic := f.Topic("orders", 2)
	send := func(values ...string) {
		for id, value := range values {
			record := &kgo.Record{Partition: 1, Key: fmt.Append(nil, id)}
			if value != "" {
				record.Value = fmt.Appendf(nil, `{"id":%d,"note":%s}`, id, value)
			}
			topic.SendRecords(record)
		}
		f.Run()
	}
	send(`"gone"`, `"old"`, `null`, `""`, `"=1+1"`, `"-5"`)
	send("", `"a \"b\",\nc"`)
	expectFile(f, "orders.csv", "id,note\n2,\n3,\"\"\n4,\"'=1+1\"\n5,-5\n1,\"a \"\"b\"\",\nc\"\n")
}

func TestTopicTargetsFeedAnotherTopology(t *testing.T) {
	t.Parallel()
	for format, ports := range map[string]string{"json": ", ports: {id: bigint, note: string}", "avro": ""} {
		f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null, note: string}}
  - name: flag
    update_strategy: IIF(ISNULL(note), DD_DELETE, DD_UPDATE)
  - name: copy
    target: {topic: "${NAME}-copy", key: [id], format: `+format+`}
`)
		copied := f.Topic("copy", 5)
		f.Topic("orders", 1).Send(append(enginetest.Numbered(`{"id":%d,"note":"n"}`, 0, 20), enginetest.Numbered(`{"id":%d}`, 2, 20)...)...)
		f.Run()
		java := kgo.StickyKeyPartitioner(nil).ForTopic(copied.Name)
		for _, r := range f.Records(copied.Name) {
			if want := java.Partition(r, copied.Partitions); int(r.Partition) != want {
				t.Errorf("key %q is in partition %d, want %d", r.Key, r.Partition, want)
			}
		}
		f.Edit(`
steps:
  - name: orders
    source: {topic: "${NAME}-copy", key: [id], format: ` + format + ports + `}
  - name: all_orders
    target: {table: all_orders}
`)
		if report := f.Run(); report.Read() != 38 {
			t.Errorf("the topic has %d records", report.Read())
		}
		f.Expect("SELECT id, note FROM all_orders ORDER BY id", "0\tn\n1\tn")
	}
}

func TestBadLoadsReplaceNothing(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "max_errors: 1"+fileLoad)
	f.WriteFile("orders.csv", ids(3))
	f.Run()
	f.WriteFile("orders.csv", "")
	f.Fails("orders.csv is empty")
	expectLoaded(f, 3)
	f.WriteFile("orders.csv", ids(2)+"two\n")
	f.Fails("max_errors is 1")
	f.Refuses("max_errors is 1", "--restart")
	f.Expect("SELECT (SELECT count() FROM replaced), count() FROM appended", "3\t5")
	expectFile(f, "out/copy.csv", ids(3))
	expectFile(f, "out/total.jsonl", `{"n":3,"total":3}`+"\n")
	f.WriteFile("orders.csv", ids(3))
	f.Edit(strings.Replace(fileLoad, "out/copy.csv", "./orders.csv", 1))
	f.Fails("would be overwritten")
}
