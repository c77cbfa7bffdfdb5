package engine_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/operators"
	"streamer/test/enginetest"
	"streamer/test/testenv"
)

func requireOutcomes(t *testing.T, report engine.Report, step, want string) {
	t.Helper()
	counts := report.Counts[step]
	if got := fmt.Sprintf("%d inserted, %d updated, %d unchanged", counts[operators.Inserted],
		counts[operators.Updated], counts[operators.Unchanged]); got != want {
		t.Fatalf("%s counted %s, want %s", step, got, want)
	}
}

func TestSuppliersJob(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "")
	job, err := os.ReadFile(testenv.Shared(t, "jobs/suppliers.yaml"))
	f.Must(err)
	f.Env["DATA"] = testenv.Shared(t, "data")
	f.Edit(strings.NewReplacer("name: suppliers\n", "", "${DATA}/adventureworks/Address.csv.gz", "addresses.csv").Replace(string(job)))
	packed, err := os.Open(filepath.Join(f.Env["DATA"], "adventureworks", "Address.csv.gz"))
	f.Must(err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	f.Must(err)
	addresses, err := io.ReadAll(unpacked)
	f.Must(err)

	// edit changes a field of vendor 1492's main office.
	office := regexp.MustCompile(`(?m)^309\t.*$`)
	edit := func(field int, value string) {
		fields := strings.Split(string(office.Find(addresses)), "\t")
		fields[field] = value
		addresses = office.ReplaceAllLiteral(addresses, []byte(strings.Join(fields, "\t")))
		f.WriteFile("addresses.csv", string(addresses))
	}
	const city, postalCode, modified = 3, 5, 8
	const firstVersions = "SELECT supplier_sk, vendor_id FROM dim_supplier WHERE version = 1 ORDER BY supplier_sk"
	const versions = "SELECT version, is_current, city, postal_code, toYear(valid_from), " +
		"toYear(valid_to) FROM dim_supplier WHERE vendor_id = 1492 ORDER BY version"

	f.WriteFile("addresses.csv", string(addresses))
	requireOutcomes(t, f.Run(), "dim_supplier", "104 inserted, 0 updated, 0 unchanged")
	f.Expect("SELECT count(), countIf(is_current), uniqExact(supplier_sk) FROM dim_supplier", "104\t104\t104")
	f.Expect("SELECT state_name, count() FROM dim_supplier GROUP BY 1 ORDER BY 2 DESC LIMIT 3", "California\t39\nWashington\t25\nOregon\t13")
	surrogates := f.Query(firstVersions)

	edit(postalCode, "00001")
	requireOutcomes(t, f.Run(), "dim_supplier", "0 inserted, 1 updated, 103 unchanged")
	edit(city, "Mended")
	requireOutcomes(t, f.Run(), "dim_supplier", "0 inserted, 1 updated, 103 unchanged")
	f.Expect(versions, "1\ttrue\tMended\t00001\t1900\t2299")

	edit(city, "Moved")
	edit(modified, "2030-01-01 00:00:00.000")
	requireOutcomes(t, f.Run(), "dim_supplier", "0 inserted, 1 updated, 103 unchanged")
	f.Expect(versions, "1\tfalse\tMended\t00001\t1900\t2030\n2\ttrue\tMoved\t00001\t2030\t2299")
	f.Expect(firstVersions, surrogates)
	f.Expect("SELECT supplier_sk FROM dim_supplier WHERE version = 2", "105")
}

func TestSurrogatesSurviveReset(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {topic: "${NAME}-in", format: json, ports: {k: integer, city: string, at: date}}}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [city], effective: at}}`)
	topic := f.Topic("in", 3)
	topic.Send(enginetest.Numbered(`{"k":%d,"city":"a","at":"2020-01-01"}`, 0, 30)...)
	requireOutcomes(t, f.Run(), "dim", "30 inserted, 0 updated, 0 unchanged")
	topic.Send(enginetest.Numbered(`{"k":%d,"city":"b","at":"2021-01-01"}`, 24, 36)...)
	requireOutcomes(t, f.Run(), "dim", "6 inserted, 6 updated, 0 unchanged")
	const all = "SELECT * FROM dim ORDER BY sk"
	before := f.Query(all)

	f.Must(f.Reset(deployment.ResetOptions{}))
	requireOutcomes(t, f.Run(), "dim", "0 inserted, 0 updated, 42 unchanged")
	f.Expect(all, before)
	f.Expect("SELECT count(), uniqExact(sk), max(sk) FROM dim", "42\t42\t42")
}

func TestOnlyASequenceOutlivesARunOfFiles(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {file: in.csv}}
  - {name: once, deduplicate: {key: [name]}}
  - {name: sorted, sorter: {by: [name]}}
  - {name: counted, expression: {ports: {place: CUME(1)}}}
  - {name: numbered, sequence: n}
  - {name: out, target: {table: out, mode: append}}`)
	f.WriteFile("in.csv", "name\nb\na\nb\n")
	f.Run()
	f.Run()
	f.Expect("SELECT n, place, name FROM out ORDER BY n", "1\t1\ta\n2\t2\tb\n3\t1\ta\n4\t2\tb")
}

// BenchmarkDimensionLoad times whole runs of a file with a million keys: into an empty table, and again with a tenth changed.
func BenchmarkDimensionLoad(b *testing.B) {
	const keys = 1_000_000
	var seconds [2]float64
	for b.Loop() {
		f := enginetest.New(b, `steps:
  - {name: in, source: {file: in.csv, header: false, ports: {k: integer, city: string, name: string}}}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [city]}}`)
		for run := range seconds {
			var file []byte
			for k := range keys {
				file = fmt.Appendf(file, "%d,City %d,Customer number %d\n", k, k%5000+run*(k%10/9), k)
			}
			f.WriteFile("in.csv", string(file))
			seconds[run] += f.Run().Elapsed.Seconds()
		}
		f.Expect("SELECT count(), countIf(is_current) FROM dim", "1100000\t1000000")
	}
	b.ReportMetric(float64(b.N*keys)/seconds[0], "first-rows/s")
	b.ReportMetric(float64(b.N*keys)/seconds[1], "again-rows/s")
}

func TestResetLosesNoFactBelowADimension(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {topic: "${NAME}-in", format: json, ports: {k: integer, city: string, at: date}}}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [city], effective: at}}
  - {name: facts, target: {table: facts, mode: append}}`)
	f.Topic("in", 1).Send(`{"k":1,"city":"a","at":"2020-01-01"}`, `{"k":1,"city":"b","at":"2021-01-01"}`)
	f.Run()
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Query("TRUNCATE TABLE facts")
	f.Refuses("would be late", "--rebuild")
}

func TestRowThatChangedNothingCountsInALaterLoad(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {file: in.csv, ports: {k: integer, tier: string, at: date}}}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [tier], effective: at}}`)
	nightly := ""
	for day := range 102 {
		nightly += fmt.Sprintf("2,A,%s\n", time.Date(2026, 1, 1+2*day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly))
	}
	for _, rows := range []string{"1,A,2026-01-01\n1,A,2026-06-01\n" + nightly, "1,A,2026-04-01", "1,B,2026-03-01\n2,B,2026-01-02\n2,C,2026-02-01"} {
		f.WriteFile("in.csv", "k,tier,at\n"+rows)
		f.Run()
	}
	f.Expect("SELECT k, tier, toDate(_effective) FROM dim__versions FINAL ORDER BY k, version",
		"1\tA\t2026-01-01\n1\tB\t2026-03-01\n1\tA\t2026-04-01\n2\tA\t2026-01-01\n2\tC\t2026-02-01\n2\tA\t2026-02-02")
	expectLetters(t, f, "have been forgotten")
}

func TestLoadsInAnyOrderGiveTheDimensionsOfOne(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {file: in.csv, ports: {k: integer, tier: string, first: string, at: date}}}
  - {name: flag, update_strategy: "IIF(tier = '-', DD_DELETE, DD_UPDATE)"}
  - {name: plain, dimension: {table: plain, key: [k], surrogate: sk, keep: [first], effective: at}}
  - {name: dim, from: flag, dimension: {table: dim, key: [k], surrogate: sk, history: [tier], effective: at}}`)
	for _, rows := range []string{
		"1,A,late,2026-03-01 2,A,,2026-01-01 2,-,,2026-02-01 2,-,,2026-04-01 3,A,,2026-01-01 3,A,,2026-04-01 4,-,,2026-03-01",
		"1,B,early,2026-01-01 2,B,,2026-03-01 3,B,,2026-03-01 4,A,,2026-01-01",
	} {
		f.WriteFile("in.csv", "k,tier,first,at\n"+strings.ReplaceAll(rows, " ", "\n"))
		f.Run()
	}
	f.Expect("SELECT k, tier, first FROM plain ORDER BY k", "1\tA\tearly\n3\tA\t")
	f.Expect("SELECT groupArray(concat(k, tier, toMonth(valid_to))) FROM (SELECT * FROM dim ORDER BY k, version)",
		"['1B3','1A12','2A2','2B4','3A3','3B4','3A12','4A3']")
}
