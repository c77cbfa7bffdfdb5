package conformance

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/test/enginetest"
)

func TestMain(m *testing.M) { enginetest.Main(m) }

func TestClickHouseConforms(t *testing.T) {
	t.Parallel()
	Run(t, Kind{Keys: true, Updates: true, Table: true, KillAt: []string{"inserting", "inserted"},
		FreezeAt: "inserting", Open: func(f *enginetest.Feed) Site {
			return Site{
				Target: func(name string) string { return "table: " + Quote(clickhouse.QuoteName(name)) },
				Read: func(name string, ports batch.Schema) []Row {
					var columns []string
					for _, port := range ports {
						column := clickhouse.QuoteName(port.Name)
						if port.Type.Kind == batch.Binary {
							column = "base64Encode(" + column + ") AS " + column
						}
						columns = append(columns, column)
					}
					return FromJSON(f.Query("SELECT " + strings.Join(columns, ", ") + " FROM " + clickhouse.QuoteName(name) + " FORMAT JSONEachRow"))
				},
			}
		}})
}

func TestTopicsConform(t *testing.T) {
	t.Parallel()
	Run(t, Kind{Keys: true, Updates: true, FreezeAt: "produced", Open: func(f *enginetest.Feed) Site {
		topic := func(name string) string { return fmt.Sprint(f.Name, "-", crc32.ChecksumIEEE([]byte(name))) }
		return Site{
			Target: func(name string) string { return "topic: " + topic(name) },
			Read: func(name string, _ batch.Schema) (rows []Row) {
				last := map[string][]byte{}
				for _, record := range f.Records(topic(name)) {
					if record.Key == nil {
						rows = append(rows, FromJSON(string(record.Value))...)
					} else {
						last[string(record.Key)] = record.Value
					}
				}
				for _, value := range last {
					rows = append(rows, FromJSON(string(value))...)
				}
				return rows
			},
		}
	}})
}

// fileKind is frozen when it has read its checkpoint, and not yet locked its spool.
func fileKind(extension string, read func(text string) []Row) Kind {
	return Kind{Keys: true, Updates: true, Whole: true, FreezeAt: "opening", Open: func(f *enginetest.Feed) Site {
		return Site{
			Target: func(name string) string { return "file: " + Quote(name+extension) },
			Read: func(name string, _ batch.Schema) []Row {
				text, err := os.ReadFile(filepath.Join(f.Dir, name+extension))
				f.Must(err)
				return read(string(text))
			},
		}
	}}
}

func TestJSONFilesConform(t *testing.T) {
	t.Parallel()
	Run(t, fileKind(".jsonl", FromJSON))
}

func TestCSVFilesConform(t *testing.T) {
	t.Parallel()
	Run(t, fileKind(".csv", fromCSV))
}

var csvCell = regexp.MustCompile(`(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])`)

// fromCSV tells NULL from empty text, which encoding/csv cannot.
func fromCSV(text string) (rows []Row) {
	var names []string
	row, place := Row{}, 0
	for _, cell := range csvCell.FindAllStringSubmatch(text, -1) {
		if value := strings.ReplaceAll(cell[1], `""`, `"`) + cell[2]; rows == nil {
			names = append(names, value)
		} else if len(cell[0]) > 1 {
			row[names[place]] = value
		}
		if place++; cell[3] == "\n" {
			rows, row, place = append(rows, row), Row{}, 0
		}
	}
	return rows[1:]
}
