package schemas_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"streamer/internal/batch"
	"streamer/schemas"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

type registry struct {
	*schemas.Registry
	fake *srfake.Registry
}

func newRegistry(t testing.TB) registry {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return registry{must(schemas.NewRegistry(fake.URL(), nil)), fake}
}

func (r registry) add(subject, avsc string, references ...sr.SchemaReference) int32 {
	id, _, err := r.fake.RegisterSchema(subject, sr.Schema{Schema: avsc, References: references})
	return int32(must(id, err))
}

// record makes a schema from fields written as name:type, where the type may be followed by more members.
func record(fields ...string) string {
	for i, f := range fields {
		name, rest, _ := strings.Cut(f, ":")
		fields[i] = fmt.Sprintf(`{"name":%q,"type":%s}`, name, rest)
	}
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

// frame encodes a record by hand: an int is a varint, a string has its length first, and bytes stay as they are.
func frame(id int32, values ...any) []byte {
	data := binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
	for _, value := range values {
		switch v := value.(type) {
		case int:
			data = binary.AppendVarint(data, int64(v))
		case string:
			data = append(binary.AppendVarint(data, int64(len(v))), v...)
		case []byte:
			data = append(data, v...)
		}
	}
	return data
}

// outcome decodes a record behind a row of NULLs, and returns its JSON or "code: message".
func outcome(t testing.TB, d schemas.Decoder, ports batch.Schema, value []byte) string {
	t.Helper()
	b := batch.New(ports)
	schemas.NullRow(b.Columns, 0)
	err := d.Decode(t.Context(), value, b.Columns)
	bad, isBad := errors.AsType[*batch.RowError](err)
	rows := 2
	if isBad {
		rows = 1
	} else if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(b.Columns, func(c *batch.Column) bool { return c.Len() != rows }) {
		t.Fatalf("after %q with the error %v, not every column has %d rows", value, err, rows)
	}
	if isBad {
		return string(bad.Code) + ": " + bad.Message
	}
	return string(b.AppendJSON(nil, 1))
}

func wantPrefix(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}
