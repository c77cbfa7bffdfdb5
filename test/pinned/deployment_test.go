package pinned

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/test/testenv/services"
)

const (
	topologyFile = "topology.yaml"
	// patience bounds every wait, so that a hang fails its own test.
	patience = 3 * time.Minute
)

// deployment is a topology on the test services. Its name is also its database's, and begins those of its topics.
// Stored bytes hold that name, so it is the same in every run of the tests.
type deployment struct {
	t                *testing.T
	name, dir        string
	server, database string // URLs
	env              []string
	kafka            *kgo.Client
	admin            *kadm.Client
}

// emptyDeployment has no database, topic or file yet.
func emptyDeployment(t *testing.T, name string) *deployment {
	scratch := services.ClickHouse(t)
	d := &deployment{t: t, name: name, dir: t.TempDir(), server: scratch[:strings.LastIndex(scratch, "/")]}
	d.database = d.server + "/" + name
	d.env = []string{
		"NAME=" + name, "STREAMER_KAFKA=" + services.Kafka(t), "STREAMER_REDIS=" + services.Redis(t),
		"STREAMER_CLICKHOUSE=" + d.database, "STREAMER_OTLP=off",
	}
	d.kafka = d.client()
	d.admin = kadm.NewClient(d.kafka)
	d.deleteTopics()
	t.Cleanup(func() { services.Query(t, d.server, "DROP DATABASE IF EXISTS "+name+" SYNC") })
	return d
}

// newDeployment is ready for a feed's first run.
func newDeployment(t *testing.T, name, feed string) *deployment {
	d := emptyDeployment(t, name)
	services.Query(t, d.server, "CREATE DATABASE "+name)
	d.writeFile(topologyFile, d.feedFile(feed, topologyFile))
	for _, statement := range append(statements(d.feedFile(feed, "setup.sql")), createProduced) {
		d.query(statement)
	}
	for _, source := range d.sources() {
		d.createTopic(name+"-"+source, sourcePartitions, map[string]*string{"retention.ms": new("-1")})
	}
	return d
}

func (d *deployment) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *deployment) await(what string, holds func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// awaitCheckpoints waits until the last checkpoint of every shard meets a condition. It shows that a story has gone as meant.
func (d *deployment) awaitCheckpoints(infix string, holds func(shard int, checkpoint gjson.Result) bool) {
	d.t.Helper()
	name := d.name + infix + ".checkpoints"
	d.await(name, func() bool {
		if len(d.topicsEndingIn(name)) == 0 {
			return false
		}
		for shard, partition := range d.recordTopic(name).Partitions {
			var last []byte
			for _, entry := range partition.Entries {
				if entry.Value != nil {
					last = entry.Value
				}
			}
			if !holds(shard, gjson.ParseBytes(last)) {
				return false
			}
		}
		return true
	})
}

func (d *deployment) query(sql string) string {
	d.t.Helper()
	return services.Query(d.t, d.database, sql)
}

func (d *deployment) writeFile(name, text string) {
	d.t.Helper()
	d.must(os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
}

func (d *deployment) readFile(name string) string {
	d.t.Helper()
	text, err := os.ReadFile(filepath.Join(d.dir, name))
	d.must(err)
	return string(text)
}

// feedFile returns a part of a feed's archive, or "" if it has no such part.
func (d *deployment) feedFile(feed, name string) string {
	d.t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("testdata", "feeds", feed+".txtar"))
	d.must(err)
	for _, file := range archive.Files {
		if file.Name == name {
			return string(file.Data)
		}
	}
	return ""
}

func statements(sql string) []string {
	return slices.DeleteFunc(strings.Split(sql, ";\n"), func(statement string) bool { return strings.TrimSpace(statement) == "" })
}

// differences compares the feed's outputs with the batch answers. In answers.sql, each query on an output is followed
// by the one on the input that must give the same rows. An output may also be "FILE name", which gives its lines.
func (d *deployment) differences(feed string) (report string) {
	d.t.Helper()
	views, err := os.ReadFile("testdata/feeds/input.sql")
	d.must(err)
	rows := func(query string) []string {
		if name, isFile := strings.CutPrefix(strings.TrimSpace(query), "FILE "); isFile {
			return slices.Sorted(strings.SplitSeq(strings.TrimSpace(d.readFile(name)), "\n"))
		}
		return slices.Sorted(strings.SplitSeq(d.query(string(views)+query), "\n"))
	}
	for pair := range slices.Chunk(statements(d.feedFile(feed, "answers.sql")), 2) {
		want := rows(pair[1])
		if want[0] == "" {
			d.t.Fatalf("no rows in the answer%s", pair[1])
		}
		if diff := cmp.Diff(want, rows(pair[0])); diff != "" {
			report += fmt.Sprintf("%s\n(-want +got):\n%s", pair[0], diff)
		}
	}
	return report
}

// loseInsertReplies returns another URL of the database, at which inserts land and never get their reply.
func (d *deployment) loseInsertReplies() (database string, landed *atomic.Int64) {
	server, err := url.Parse(d.server)
	d.must(err)
	landed = new(atomic.Int64)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.Request.URL.Query().Has("insert_deduplication_token") {
			landed.Add(1)
			<-reply.Request.Context().Done()
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	d.t.Cleanup(front.Close)
	return front.URL + "/" + d.name, landed
}

// with returns the deployment with another variable in its commands' environment.
func (d *deployment) with(variable string) *deployment {
	changed := *d
	changed.env = append(slices.Clip(d.env), variable)
	return &changed
}

// process is the binary at work.
type process struct {
	cmd     *exec.Cmd
	printed strings.Builder
	wait    func() (status int)
}

func (d *deployment) start(command string, flags ...string) *process {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	p := &process{cmd: exec.CommandContext(ctx, *binary, slices.Concat(strings.Fields(command), []string{topologyFile}, flags)...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = d.dir, d.env, &p.printed, &p.printed
	p.wait = sync.OnceValue(func() int {
		defer cancel()
		if err := p.cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
			d.t.Error(err)
		}
		return p.cmd.ProcessState.ExitCode()
	})
	d.must(p.cmd.Start())
	d.t.Cleanup(func() { d.t.Logf("streamer %s %s\n%s", command, strings.Join(flags, " "), p.output()) })
	return p
}

// output waits for the end, and returns all that was printed.
func (p *process) output() string {
	p.wait()
	return p.printed.String()
}

func (p *process) stop(signal syscall.Signal) (status int) {
	_ = p.cmd.Process.Signal(signal) // if it has ended already, its status tells
	return p.wait()
}

// succeed runs a command that must end with status 0, and returns its output.
func (d *deployment) succeed(command string, flags ...string) string {
	d.t.Helper()
	p := d.start(command, flags...)
	if status := p.wait(); status != 0 {
		d.t.Fatalf("streamer %s %s ended with status %d", command, strings.Join(flags, " "), status)
	}
	return p.output()
}
