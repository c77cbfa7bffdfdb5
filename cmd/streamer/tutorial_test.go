package main

import (
	"bytes"
	"flag"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"streamer/test/testenv"
)

var update = flag.Bool("update", false, "write what the tutorial's commands print into its page")

// TestTutorial does what the page says, in an empty folder. Only the ports differ: it takes free ones.
//
//	sh       runs in a terminal of its own, until the end
//	console  has commands behind "$ ", and what they print
//	diff     edits the last file that the prose names
//	others   are saved as that file
func TestTutorial(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("the tutorial needs curl")
	}
	tutorial := readPage(t, filepath.Join(testenv.Root(t), "docs/tutorial.md"))
	r := &reader{T: t, dir: t.TempDir(), env: os.Environ()}
	var rewritten strings.Builder
	for _, b := range tutorial.blocks {
		switch b.language {
		case "sh":
			r.leaveRunning(strings.TrimSpace(b.text))
		case "console":
			b.text = r.converse(b.text)
		case "diff":
			r.edit(r.named(b), b.text)
		default:
			writeFile(t, r.named(b), b.text)
		}
		rewritten.WriteString(b.lead + "```" + b.language + "\n" + b.text + "```\n")
	}
	if *update {
		last := tutorial.blocks[len(tutorial.blocks)-1].lead
		writeFile(t, tutorial.path, rewritten.String()+tutorial.prose[strings.LastIndex(tutorial.prose, last)+len(last):])
	}
}

// reader is someone who follows the tutorial.
type reader struct {
	*testing.T
	dir        string
	env        []string
	clickHouse string // the address that stands for localhost:8123
	live       bool   // a feed is running, so tables change by themselves
}

var fileName = regexp.MustCompile("`([\\w.]+\\.(?:csv|yaml))`")

func (r *reader) named(b block) string {
	names := fileName.FindAllStringSubmatch(b.lead, -1)
	if names == nil {
		r.Fatalf("no file is named above:\n%s", b.text)
	}
	return filepath.Join(r.dir, names[len(names)-1][1])
}

func (r *reader) edit(path, diff string) {
	side := func(other string) string {
		kept := regexp.MustCompile(`(?m)^\`+other+`.*\n`).ReplaceAllString(diff, "")
		return regexp.MustCompile(`(?m)^.`).ReplaceAllString(kept, "")
	}
	text, err := os.ReadFile(path)
	if err != nil || strings.Count(string(text), side("+")) != 1 {
		r.Fatalf("%s has no one place for this edit (%v):\n%s", path, err, diff)
	}
	writeFile(r.T, path, strings.Replace(string(text), side("+"), side("-"), 1))
}

func (r *reader) shell(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "exec "+strings.Replace(line, "curl localhost:8123", "curl -sS --noproxy '*' "+r.clickHouse, 1))
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

func (r *reader) leaveRunning(line string) {
	envFile, isDev := filepath.Join(r.TempDir(), "dev.env"), line == "streamer dev"
	if r.live = !isDev; isDev {
		line += " --env-file " + envFile
	}
	var output bytes.Buffer
	cmd := r.shell(line)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		if err := cmd.Wait(); err != nil {
			r.Errorf("%s: %v\n%s", line, err, &output)
		}
	})
	if isDev && !eventually(func() bool { return r.useServices(envFile) }) {
		r.Fatal("the services did not start")
	}
}

func (r *reader) useServices(envFile string) bool {
	text, err := os.ReadFile(envFile)
	for _, line := range strings.Fields(string(text)) {
		r.env = append(r.env, line)
		if address, err := url.Parse(strings.TrimPrefix(line, "STREAMER_CLICKHOUSE=")); err == nil && address.Host != "" {
			r.clickHouse = address.Host
		}
	}
	return err == nil
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

var (
	// unshown is the lines that a terminal writes over, and the one that depends on whether Jaeger runs.
	unshown = regexp.MustCompile(`(?m)^(\[[#-]+\] .*|.* a second, lag .*|waiting for shards.*|The trace was not sent.*)\n`)
	// varying is how long a run took, when a row failed, and what had not left the cache.
	varying = regexp.MustCompile(`(?m)in \d+\.\d s$|^\d{4}-\d\d-\d\dT\S+|cache_hits \d+, `)
)

// converse runs a block's commands, and returns the block with what they have printed.
func (r *reader) converse(text string) (whole string) {
	for _, turn := range strings.Split("\n"+strings.TrimSuffix(text, "\n"), "\n$ ")[1:] {
		line, shown, _ := strings.Cut(turn+"\n", "\n")
		var printed string
		matches := func() bool {
			output, err := r.shell(line).CombinedOutput()
			if err != nil {
				r.Fatalf("%s: %v\n%s", line, err, output)
			}
			printed = unshown.ReplaceAllString(string(output), "")
			return varying.ReplaceAllString(printed, "") == varying.ReplaceAllString(shown, "")
		}
		waits := r.live && strings.HasPrefix(line, "curl ")
		if waits && *update {
			time.Sleep(5 * time.Second)
		}
		switch {
		case matches() || waits && !*update && eventually(matches):
			printed = shown
		case !*update:
			r.Fatalf("%s printed:\n%s\nbut the page shows:\n%s\nIf it is right, run: go test ./cmd/streamer -run Tutorial -update",
				line, printed, shown)
		}
		whole += "$ " + line + "\n" + printed
	}
	return whole
}
