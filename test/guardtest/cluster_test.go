package guardtest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"streamer/internal/clickhouse"
	"streamer/test/enginetest"
)

// The library build of ClickHouse has no Keeper and runs nothing ON CLUSTER. So a proxy keeps each statement, passes
// it on without those parts, and reports tables as replicated. That tests what is sent, and not replication.
const (
	onCluster = " ON CLUSTER `main`"
	clusters  = `values('cluster String, shard_num UInt32, is_local UInt8',
		('main', 1, 1), ('main', 1, 0), ('sharded', 1, 1), ('sharded', 2, 0), ('elsewhere', 1, 0))`
)

var (
	alone        = strings.NewReplacer(onCluster, "", "ENGINE = Replicated", "ENGINE = ", "system.clusters", clusters)
	storedEngine = regexp.MustCompile(`"engine":"(\w*MergeTree)"`)
	layoutChange = regexp.MustCompile(`^(CREATE|ALTER|DROP|EXCHANGE|RENAME|SYSTEM SYNC REPLICA ON) `)
)

// poseAsCluster points a feed at the proxy, and returns a function that lists the changes of layout so far.
func poseAsCluster(f *enginetest.Feed) func() []string {
	var mu sync.Mutex
	var statements []string
	proxy := proxyTo(f, f.Database)
	proxy.ModifyResponse = func(reply *http.Response) error {
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		reply.Body = io.NopCloser(bytes.NewReader(storedEngine.ReplaceAll(body, []byte(`"engine":"Replicated$1"`))))
		reply.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut request fails at the server
		if layoutChange.Match(body) {
			mu.Lock()
			statements = append(statements, string(body))
			mu.Unlock()
		}
		plain := alone.Replace(string(body))
		if strings.HasPrefix(plain, "SYSTEM SYNC REPLICA ") {
			plain = "SELECT 1"
		}
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(plain)), int64(len(plain))
		r.Header.Del("Accept-Encoding")
		proxy.ServeHTTP(w, r)
	}))
	f.T.Cleanup(server.Close)
	f.Env["STREAMER_CLICKHOUSE"] = server.URL + f.Database[strings.LastIndex(f.Database, "/"):]
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(statements)
	}
}

func checkOnCluster(f *enginetest.Feed, statements []string, kinds ...string) {
	f.T.Helper()
	for _, statement := range statements {
		// The server's parser shows that the clause is in its place.
		parsed := f.Query("SELECT formatQuerySingleLine(" + clickhouse.QuoteString(statement) + ")")
		if !strings.Contains(parsed, " ON CLUSTER main") || strings.Contains(parsed, "ENGINE") != strings.Contains(parsed, "ENGINE = Replicated") {
			f.T.Errorf("not for all replicas: %s", statement)
		}
	}
	for _, kind := range kinds {
		if !strings.Contains(strings.Join(statements, "\n"), kind) {
			f.T.Errorf("no statement had %q", kind)
		}
	}
}

func TestEveryChangeOfLayoutIsOnCluster(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "")
	statements := poseAsCluster(f)
	loadTwice(f, "clickhouse: {cluster: main}")
	checkOnCluster(f, statements(), "ReplicatedMergeTree", "ReplicatedReplacingMergeTree(", "CREATE VIEW", "CREATE OR REPLACE VIEW",
		"ADD COLUMN", "MODIFY TTL", "MODIFY COMMENT", "EXCHANGE TABLES", "DROP TABLE")

	before := len(statements())
	for cluster, why := range map[string]string{
		"sharded": "has 2 shards", "elsewhere": "is not a replica in", "mian": "has no cluster", `""`: "would change on this replica alone",
	} {
		f.Edit("connections: {clickhouse: {cluster: " + cluster + "}}" + fmt.Sprintf(loadSteps, ", day: date", ""))
		status := 1
		if cluster == `""` {
			status = 2 // the topology is what must change
		}
		start(f, "run").exits(status, why)
	}
	if after := statements(); len(after) > before {
		t.Errorf("a refused run sent %q", after[before:])
	}
}

func TestReplaysAreOnCluster(t *testing.T) {
	t.Parallel()
	const steps = `
connections: {clickhouse: {cluster: main}}
steps:
  - {name: topic, source: {topic: "${NAME}-in", format: json, ports: {id: integer}}}
  - {name: scaled, expression: {ports: {n: id * %d}}}
  - {name: added, target: {table: added}}
  - {name: keyed, from: scaled, target: {table: keyed, key: [id]}}
`
	f := enginetest.New(t, fmt.Sprintf(steps, 1))
	statements := poseAsCluster(f)
	f.Topic("in", 1).Send(`{"id":1}`, `{"id":2}`)
	runToEnd(f).exits(0)
	for factor, flag := range []string{"--from=0:0", "--rebuild"} {
		f.Edit(fmt.Sprintf(steps, factor+2))
		start(f, "replay", flag).exits(0)
		f.Expect("SELECT (SELECT sum(n) FROM added), (SELECT sum(n) FROM keyed)", fmt.Sprintf("%d\t%[1]d", 3*(factor+2)))
	}
	synced := map[string]bool{}
	for _, statement := range statements() {
		words := strings.Fields(statement)
		if words[0] == "SYSTEM" {
			synced[words[len(words)-2]] = true
		} else if strings.Contains(statement, " ATTACH PARTITION ") && !synced[words[len(words)-1]] {
			t.Errorf("a replica that is behind could have run: %s", statement)
		}
	}
	// Rows that are attached or deleted reach the other replicas as inserts do.
	layouts := slices.DeleteFunc(statements(), func(s string) bool { return strings.Contains(s, " ATTACH PARTITION ") })
	checkOnCluster(f, layouts, "__rebuild_", "SYNC REPLICA", "CREATE OR REPLACE TABLE", "EXCHANGE TABLES", "DROP TABLE")
}
