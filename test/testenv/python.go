package testenv

import (
	"bytes"
	"os/exec"
	"testing"
)

// PyArrow runs a Python script, and returns what it prints. It skips the test where pyarrow is missing.
func PyArrow(t testing.TB, script string, args ...string) string {
	t.Helper()
	if exec.Command("python3", "-c", "import importlib.util as u; exit(u.find_spec('pyarrow') is None)").Run() != nil {
		t.Skip("needs pyarrow; install it with: pip3 install pyarrow")
	}
	var complaints bytes.Buffer
	python := exec.Command("python3", append([]string{"-c", script}, args...)...)
	python.Stderr = &complaints
	out, err := python.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &complaints)
	}
	return string(out)
}
