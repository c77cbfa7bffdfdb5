package main

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rogpeppe/go-internal/testscript"

	"streamer/internal/embedded"
	"streamer/test/enginetest"
	"streamer/test/testenv"
	"streamer/test/testenv/services"
)

// scriptedTests runs the tests, and stops their services, inside testscript.Main.
type scriptedTests struct{ *testing.M }

func (m scriptedTests) Run() int { return services.Run(m.M) }

func TestMain(m *testing.M) {
	embedded.ServeIfChild()
	testscript.Main(scriptedTests{m}, map[string]func(){"streamer": main})
}

type testKey struct{}

// TestScripts runs each file in testdata through the real command. Scripts get these commands:
//
//	services             points STREAMER_* at running services, and sets NAME to a name of the script's own
//	shared VAR PATH      sets VAR to a public sample, or skips the script
//	status N COMMAND...  runs a command and checks its exit status
//	sql QUERY            prints the result of a query in STREAMER_CLICKHOUSE
//	await QUERY RESULT   waits until a query gives a result
//	letters NAME         prints how many dead letters a topology has, and of how many source records
//	hset KEY FIELD VALUE sets a field of a hash in STREAMER_REDIS
//	source FILE          waits for a file of NAME=VALUE lines, and sets them
func TestScripts(t *testing.T) {
	root := testenv.Root(t)
	params := testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Setenv("ROOT", root)
			env.Setenv("STREAMER_OTLP", "off")
			env.Setenv("GOMAXPROCS", fmt.Sprint(services.Cores))
			// The copy of ClickHouse in the user's cache folder is needed, and npm if there is none yet.
			for _, line := range os.Environ() {
				if name, value, _ := strings.Cut(line, "="); name == "HOME" ||
					name == "XDG_CACHE_HOME" || strings.HasPrefix(strings.ToLower(name), "npm_") {
					env.Setenv(name, value)
				}
			}
			return nil
		},
		Condition: func(condition string) (bool, error) {
			path, known := strings.CutPrefix(condition, "exists:")
			if !known {
				return false, fmt.Errorf("unknown condition %q", condition)
			}
			_, err := os.Stat(path)
			return err == nil, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"services": useServices, "shared": useShared, "status": expectStatus, "sql": runSQL, "source": sourceFile,
			"await": awaitResult, "letters": countLetters, "hset": setHash,
		},
	}
	maps.Copy(params.Cmds, tracingCommands)
	testscript.Run(t, params)
}

func testOf(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

func setLines(ts *testscript.TestScript, lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, "=")
		ts.Setenv(name, value)
	}
}

func useServices(ts *testscript.TestScript, _ bool, _ []string) {
	setLines(ts, append(services.Env(testOf(ts)), "NAME="+services.Name(testOf(ts))))
}

func useShared(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], testenv.Shared(testOf(ts), args[1]))
}

func expectStatus(ts *testscript.TestScript, _ bool, args []string) {
	got := "exit status 0"
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		got = err.Error()
	}
	if got != "exit status "+args[0] {
		ts.Fatalf("got %s, want exit status %s", got, args[0])
	}
}

func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	fmt.Fprintln(ts.Stdout(), services.Query(testOf(ts), ts.Getenv("STREAMER_CLICKHOUSE"), args[0]))
}

func setHash(ts *testscript.TestScript, _ bool, args []string) {
	client := redis.NewClient(&redis.Options{Addr: ts.Getenv("STREAMER_REDIS")})
	defer client.Close()
	ts.Check(client.HSet(testOf(ts).Context(), args[0], args[1], args[2]).Err())
}

func await(ts *testscript.TestScript, what string, holds func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("waited in vain for %s", what)
		}
	}
}

func awaitResult(ts *testscript.TestScript, _ bool, args []string) {
	await(ts, args[0], func() bool { return services.Query(testOf(ts), ts.Getenv("STREAMER_CLICKHOUSE"), args[0]) == args[1] })
}

func sourceFile(ts *testscript.TestScript, _ bool, args []string) {
	await(ts, args[0], func() bool {
		text, err := os.ReadFile(ts.MkAbs(args[0]))
		setLines(ts, strings.Fields(string(text)))
		return err == nil
	})
}

func countLetters(ts *testscript.TestScript, _ bool, args []string) {
	feed := enginetest.Feed{T: testOf(ts), Name: args[0], Env: map[string]string{"STREAMER_KAFKA": ts.Getenv("STREAMER_KAFKA")}}
	letters, places := feed.DeadLetters(), map[string]bool{}
	for _, letter := range letters {
		places[enginetest.Header(letter, "streamer.partition")+":"+enginetest.Header(letter, "streamer.offset")] = true
	}
	fmt.Fprintf(ts.Stdout(), "%d dead letters of %d records\n", len(letters), len(places))
}
