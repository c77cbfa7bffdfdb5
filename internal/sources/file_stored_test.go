package sources

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/retry"
	"streamer/internal/spec"
	"streamer/internal/storage"
	"streamer/schemas/parquet"
	"streamer/test/testenv/s3mock"
)

func putParquet(t *testing.T, files storage.Files, path, ports string, rows ...string) {
	t.Helper()
	var file bytes.Buffer
	w := parquet.NewWriter(&file, batchtest.Ports(t, ports))
	for _, err := range []error{w.Write(batchtest.Rows(t, batchtest.Ports(t, ports), rows...)),
		w.Close(), files.Put(t.Context(), path, file.Bytes())} {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func storedConfig(t *testing.T, path, ports string) FileConfig {
	cfg := FileConfig{File: spec.Text{Value: path}}
	for i := 0; ports != "" && i < len(batchtest.Ports(t, ports)); i++ {
		port := batchtest.Ports(t, ports)[i]
		cfg.Ports = append(cfg.Ports,
			spec.Entry[spec.Value[batch.Type]]{Key: spec.Text{Value: port.Name}, Value: spec.Value[batch.Type]{Value: port.Type}})
	}
	return cfg
}

// storedRows returns each row as JSON, or as the code of its failure.
func storedRows(reader *FileReader, err error) (lines []string, _ error) {
	if err != nil {
		return nil, err
	}
	err = Drain(reader, func(rows *batch.Batch, failures *batch.Failures) error {
		lines = append(lines, batchtest.JSON(rows)...)
		for _, failure := range failures.List() {
			lines[len(lines)-rows.Len()+int(failure.Row)] = string(failure.Code)
		}
		return nil
	})
	return lines, err
}

func TestParquetFilesOfSeveralVersionsAreReadAsOne(t *testing.T) {
	s3 := s3mock.Start(t).Services.S3
	for root, files := range map[string]storage.Files{t.TempDir(): storage.Disk{}, "s3://" + s3mock.Bucket + "/in": s3} {
		putParquet(t, files, root+"/1.parquet", "id integer not null, v double", `{"id":1,"v":1.5}`, `{"id":2,"v":2}`)
		putParquet(t, files, root+"/2.parquet", "note string not null, id bigint not null", `{"id":5000000000,"note":"a"}`)
		putParquet(t, files, root+"/.3.parquet", "id string")
		putParquet(t, files, root+"/deeper/4.parquet", "id string")
		for _, c := range []struct {
			declared, ports string
			after           batch.Position
			rows            []string
		}{
			{"", "id bigint not null, v double, note string", batch.Position{Offset: 1},
				[]string{`{"id":2,"v":2,"note":null}`, `{"id":5000000000,"v":null,"note":"a"}`}},
			{"v integer, id integer", "v integer, id integer", batch.Position{}, []string{"overflow", `{"v":2,"id":2}`, "overflow"}},
			{"note string not null", "note string not null", batch.Position{}, []string{"null", "null", `{"note":"a"}`}},
		} {
			file, err := PlanStoredFile(t.Context(), s3, storedConfig(t, root+"/*.parquet", c.declared), "", nil)
			if err != nil {
				t.Fatal(err)
			}
			if rows, err := storedRows(file.OpenAfter(t.Context(), c.after)); err != nil ||
				file.Ports().String() != c.ports || !cmp.Equal(rows, c.rows) {
				t.Errorf("%s with %q: %s, %s, %v", root, c.declared, file.Ports(), rows, err)
			}
		}
		putParquet(t, files, root+"/5.parquet", "id string")
		if err := files.Put(t.Context(), root+"/text.parquet", []byte("id\n1\n")); err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{
			"[15].parquet": `the column "id" is string, but integer`, "text.parquet": "cannot be read as Parquet",
			"6.parquet": "there is no file", "6*": "no file matches", "[": "not a valid glob",
		} {
			if _, err := PlanStoredFile(t.Context(), s3, storedConfig(t, root+"/"+name, ""), "", nil); err == nil ||
				!strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", filepath.Join(root, name), err, want)
			}
		}
	}
}

func TestAFileOnS3IsReadWholeOrNotAtAll(t *testing.T) {
	mock, path := s3mock.Start(t), "s3://"+s3mock.Bucket+"/a.csv"
	s3, ctx := mock.Services.S3, retry.Watch(t.Context(), func(string, error) error { return nil })
	if err := s3.Put(ctx, path, []byte("id\n1\n2\n")); err != nil {
		t.Fatal(err)
	}
	file, err := PlanStoredFile(ctx, s3, storedConfig(t, path, ""), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	info, _ := s3.Stat(ctx, path)
	var requests atomic.Int64
	mock.Intercept.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		switch requests.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2: // a reply that is cut short
			w.Header().Set("ETag", info.Tag)
			w.Header().Set("Last-Modified", info.Modified.Format(http.TimeFormat))
			w.Header().Set("Content-Length", fmt.Sprint(info.Size))
			_, _ = io.WriteString(w, "id\n1\n")
		default:
			return false
		}
		return true
	}))
	if rows, err := storedRows(file.Open(ctx)); err != nil || len(rows) != 2 {
		t.Errorf("through failures: %s, %v", rows, err)
	}
	if err := s3.Put(ctx, path, []byte("id\n3\n4\n")); err != nil {
		t.Fatal(err)
	}
	if rows, err := storedRows(file.Open(ctx)); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("a file that was replaced: %s, %v", rows, err)
	}
	if again, err := PlanStoredFile(ctx, s3, storedConfig(t, path, ""), "", nil); err != nil || again.Fingerprint() == file.Fingerprint() {
		t.Errorf("it has the same fingerprint: %v", err)
	}
	mock.Intercept.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusForbidden)
		return true
	}))
	_, err = PlanStoredFile(ctx, s3, storedConfig(t, path, ""), "", nil)
	if err == nil || !strings.Contains(err.Error(), "S3 refuses "+path) || strings.Contains(err.Error(), s3mock.Secret) {
		t.Errorf("a refusal gave %v", err)
	}
}
