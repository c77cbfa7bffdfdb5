package main

import (
	"bufio"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// flink is one JVM that runs a workload again and again. Planning and submitting a job is not timed.
type flink struct {
	stack    *stack
	workload workload
	scratch  string
	jvm      *exec.Cmd
	scripts  io.Writer
	events   *bufio.Scanner
	errors   strings.Builder
}

func startFlink(ctx context.Context, s *stack, w workload) (*flink, error) {
	f := &flink{stack: s, workload: w, scratch: s.path("flink")}
	if err := os.MkdirAll(f.scratch, 0o755); err != nil {
		return nil, err
	}
	classPath, err := buildFlink(ctx, filepath.Join(f.scratch, "classes"))
	if err != nil {
		return nil, err
	}
	f.jvm = exec.CommandContext(ctx, "java", "-Xmx6g", "-XX:+UseParallelGC", "-Djava.io.tmpdir="+f.scratch, "-cp", classPath, "Peer")
	f.jvm.Stderr = &f.errors
	if f.scripts, err = f.jvm.StdinPipe(); err != nil {
		return nil, err
	}
	events, err := f.jvm.StdoutPipe()
	if err != nil {
		return nil, err
	}
	f.events = bufio.NewScanner(events)
	return f, f.jvm.Start()
}

// buildFlink fetches Flink into the user's cache folder, compiles the driver, and returns the class path.
func buildFlink(ctx context.Context, classes string) (string, error) {
	const pomFile = "test/bench/flink/pom.xml"
	pom, err := os.ReadFile(pomFile)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	jars := filepath.Join(cache, "streamer", fmt.Sprint("flink-", crc32.ChecksumIEEE(pom)))
	if _, err := os.Stat(jars); err != nil {
		log.Printf("Fetching Flink into %s (once)", jars)
		partial := jars + ".partial"
		if err := command(exec.CommandContext(ctx, "mvn", "-q", "-B", "-f", pomFile,
			"dependency:copy-dependencies", "-DoutputDirectory="+partial)); err != nil {
			return "", err
		}
		if err := os.Rename(partial, jars); err != nil {
			return "", err
		}
	}
	classPath := classes + ":test/bench/flink:" + jars + "/*"
	return classPath, command(exec.CommandContext(ctx, "javac", "-nowarn", "-d", classes, "-cp", classPath,
		"test/bench/flink/Peer.java", "test/bench/flink/ClickHouseSink.java", "test/bench/flink/ClickHouseLookup.java",
		"test/bench/flink/EndsBefore.java"))
}

func (f *flink) run(ctx context.Context, db clickHouse, begin func()) (u usage, err error) {
	if err := f.submit(ctx, db); err != nil {
		return u, err
	}
	begin()
	start, cpu := time.Now(), startMeter(f.jvm.Process.Pid)
	if err := f.await("done"); err != nil {
		return u, err
	}
	u.elapsed = time.Since(start)
	if u.cpu, err = cpu.read(); err != nil {
		return u, err
	}
	u.peakBytes, err = peakMemory(f.jvm.Process.Pid)
	return u, err
}

// submit creates the tables, and returns once the job runs.
func (f *flink) submit(ctx context.Context, db clickHouse) error {
	tables, err := readTemplate("flink/tables.sql", nil)
	if err != nil {
		return err
	}
	if err := db.execute(ctx, tables); err != nil {
		return err
	}
	var jdbc string
	if job := f.workload.postgres; job != nil {
		if jdbc, err = job.prepareFlink(ctx, f.stack, db); err != nil {
			return err
		}
	}
	var script []byte
	for _, name := range append([]string{"sources.sql"}, f.workload.flink...) {
		part, err := readTemplate("flink/"+name, map[string]string{
			"KAFKA":        f.stack.Kafka,
			"REGISTRY":     f.stack.Registry,
			"CLICKHOUSE":   db.endpoint(),
			"JDBC":         jdbc,
			"CHECKPOINTS":  filepath.Join(f.scratch, "checkpoints"),
			"STATE_MEMORY": f.workload.stateMemory(),
			"PARALLELISM":  strconv.Itoa(min(runtime.GOMAXPROCS(0), partitions)),
		})
		if err != nil {
			return err
		}
		script = append(script, part...)
	}
	path := filepath.Join(f.scratch, "job.sql")
	if err := os.WriteFile(path, script, 0o644); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(f.scripts, path); err != nil {
		return err
	}
	return f.await("started")
}

func (f *flink) await(event string) error {
	for f.events.Scan() {
		if f.events.Text() == event {
			return nil
		}
	}
	f.stop()
	return fmt.Errorf("the JVM ended early:\n%s", &f.errors)
}

func (f *flink) stop() {
	_ = f.jvm.Process.Kill()
	_ = f.jvm.Wait() // It can only say that the JVM was killed, or had ended.
	os.RemoveAll(f.scratch)
}
