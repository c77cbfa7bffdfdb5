package accidents

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"streamer/internal/embedded"
	"streamer/test/testenv/services"
)

var (
	binary    = flag.String("binary", os.Getenv("STREAMER_TEST_BINARY"), "the streamer to test (default: build today's)")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence; the others count on from it")
	sequences = flag.Uint64("sequences", 40, "how many sequences to play")
	only      = flag.String("only", "", "the kinds of step to take besides run, with commas between them (default: all)")
)

func TestMain(m *testing.M) {
	embedded.ServeIfChild()
	// Sequences mostly wait, so many more run at once than there are cores. The command line still has the last word.
	_ = flag.Set("test.parallel", "20")
	os.Exit(services.Run(m))
}

func TestTablesAreRightOrSaidNotToBe(t *testing.T) {
	kinds, err := kindsNamed(*only)
	if err != nil {
		t.Fatal(err)
	}
	program := *binary
	if program == "" {
		program = filepath.Join(t.TempDir(), "streamer")
		if output, err := exec.Command("go", "build", "-o", program, "streamer/cmd/streamer").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			o := newOperator(newSite(t, program), seed)
			defer func() {
				again := fmt.Sprintf("go test ./test/accidents -seed %d -sequences 1", seed)
				if *only != "" {
					again += " -only " + *only
				}
				t.Logf("%s\n%s", again, &o.diary)
			}()
			defer o.clear()
			o.play(kinds)
		})
	}
}
