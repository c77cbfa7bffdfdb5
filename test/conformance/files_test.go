package conformance

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/storage"
	"streamer/schemas"
	"streamer/schemas/parquet"
	"streamer/test/enginetest"
	"streamer/test/testenv/s3mock"
)

// parquetSite has its files, or its folders, on the disk or on S3.
func parquetSite(f *enginetest.Feed, folders, onS3 bool) Site {
	root, files, header := f.Dir, storage.Files(storage.Disk{}), ""
	if onS3 {
		s3 := s3mock.Start(f.T)
		root, files, header = "s3://"+s3mock.Bucket, s3.Services.S3, "connections: {"+s3.YAML+"}"
	}
	return Site{
		Header: header,
		Target: func(name string) string {
			if folders {
				return fmt.Sprintf("folder: %s, format: parquet, roll_every: 20ms", Quote(storage.Join(root, name)))
			}
			return "file: " + Quote(storage.Join(root, name+".parquet"))
		},
		Read: func(name string, _ batch.Schema) (rows []Row) {
			folder, prefix := root, name+".parquet"
			if folders {
				folder, prefix = storage.Join(root, name), ""
			}
			found, err := files.List(f.T.Context(), folder, prefix)
			f.Must(err)
			for _, file := range found {
				data, err := storage.ReadAll(f.T.Context(), files, file)
				f.Must(err)
				rows = append(rows, fromParquet(f, string(data))...)
			}
			return rows
		},
	}
}

func fromParquet(f *enginetest.Feed, data string) (rows []Row) {
	file, err := parquet.Open(strings.NewReader(data), int64(len(data)))
	f.Must(err)
	reader := file.NewReader(file.Fields, schemas.TextOptions{}.NewZone, 0)
	for {
		count, err := reader.Read(new(batch.Failures))
		if f.Must(err); count == 0 {
			return rows
		}
		for i := range count {
			row := Row{}
			for at, column := range reader.Columns {
				if !column.IsNull(i) {
					row[file.Fields[at].Name] = string(column.AppendText(nil, i))
				}
			}
			rows = append(rows, row)
		}
	}
}

func TestParquetFilesConform(t *testing.T) {
	conformsOnDiskAndS3(t, Kind{Keys: true, Updates: true, Whole: true, FreezeAt: "opening"})
}

// A folder's files are moved into view behind a commit.
func TestFoldersConform(t *testing.T) { conformsOnDiskAndS3(t, Kind{FreezeAt: "ended"}) }

func conformsOnDiskAndS3(t *testing.T, kind Kind) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for name, onS3 := range map[string]bool{"disk": false, "S3": true} {
		kind := kind
		kind.Open = func(f *enginetest.Feed) Site { return parquetSite(f, !kind.Whole, onS3) }
		tests[name] = func(t *testing.T) { Run(t, kind) }
	}
	enginetest.Together(t, tests)
}
