package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/ebitengine/purego"
)

const (
	childVariable = "STREAMER_CLICKHOUSE_CHILD" // holds a childSpec as JSON
	configFile    = "streamer.xml"
	confinedFile  = "streamer.d/confined.xml" // ClickHouse merges it into configFile
	lifelineFD    = 3                         // the first of exec.Cmd.ExtraFiles

	// The library serves clients only while a query of its own runs, so the last never ends.
	serveQuery = `SYSTEM START LISTEN HTTP;
		SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null`
)

type childSpec struct {
	Library   string
	Dir       string
	Port      int
	Temporary bool // Dir is not to outlive the parent
	Confined  bool
}

// ServeIfChild turns this process into ClickHouse if StartClickHouse started it,
// and then never returns. Call it first in main and in TestMain.
func ServeIfChild() {
	spec := os.Getenv(childVariable)
	if spec == "" {
		return
	}
	fmt.Fprintln(os.Stderr, serve(spec))
	os.Exit(1)
}

// dieWithParent waits on a pipe whose other end only the parent holds, and which
// the system therefore closes however the parent ends.
func dieWithParent(spec childSpec) {
	_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
	if spec.Temporary {
		os.RemoveAll(spec.Dir)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
}

// serve returns only when ClickHouse has failed.
func serve(encodedSpec string) error {
	var spec childSpec
	if err := json.Unmarshal([]byte(encodedSpec), &spec); err != nil {
		return fmt.Errorf("%s is for streamer's own use, so unset it: %w", childVariable, err)
	}
	go dieWithParent(spec)
	library, err := purego.Dlopen(spec.Library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("%w; delete %s to fetch it again", err, spec.Library)
	}
	if spec.Confined {
		if err := confine(spec); err != nil {
			return fmt.Errorf("keeping ClickHouse to its folder: %w", err)
		}
	}
	var (
		run     func(argc int32, argv **byte) uintptr
		errorOf func(result uintptr) string
	)
	purego.RegisterLibFunc(&run, library, "chdb_query_cmdline")
	purego.RegisterLibFunc(&errorOf, library, "chdb_result_error")

	var argv []*byte
	for _, arg := range []string{
		"clickhouse",
		"--config-file=" + configFile,
		"--path=" + spec.Dir,
		"--listen_host=127.0.0.1",
		"--http_port=" + strconv.Itoa(spec.Port),
		"--query=" + serveQuery,
	} {
		argv = append(argv, &append([]byte(arg), 0)[0])
	}
	result := run(int32(len(argv)), &argv[0])
	runtime.KeepAlive(argv)
	return errors.New(errorOf(result))
}
