package pinned

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"streamer/internal/embedded"
	"streamer/test/testenv/services"
)

var (
	binary  = flag.String("binary", os.Getenv("STREAMER_TEST_BINARY"), "the streamer to run (default: build today's)")
	release = flag.String("release", "", "the name under which TestRecord pins -binary")
)

func TestMain(m *testing.M) {
	embedded.ServeIfChild()
	flag.Parse()
	os.Exit(runTests(m))
}

func runTests(m *testing.M) int {
	dir, err := os.MkdirTemp("", "streamer-pinned-")
	defer os.RemoveAll(dir)
	if *binary == "" && err == nil {
		*binary = filepath.Join(dir, "streamer")
		build := exec.Command("go", "build", "-o", *binary, "streamer/cmd/streamer")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return services.Run(m)
}
