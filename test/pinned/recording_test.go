package pinned

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"streamer/test/testenv/services"
)

// recording is all that a deployment has stored. To read one: zcat FILE.json.gz
type recording struct {
	Name         string
	DatabaseUUID string
	Tables       []table
	Topics       []topic
	Files        []file
}

// table is a table with all of its columns, hidden ones too, or a view.
type table struct {
	Name    string
	Create  string // with its UUID
	Columns string `json:",omitempty"`
	Rows    []byte `json:",omitempty"` // as RowBinary
}

type file struct {
	Name     string
	Modified time.Time // a load knows its files by it
	Content  []byte
}

func (d *deployment) record() *recording {
	d.t.Helper()
	r := &recording{Name: d.name, DatabaseUUID: d.query("SELECT uuid FROM system.databases WHERE name = currentDatabase()")}
	tables := d.query("SELECT name, engine FROM system.tables WHERE database = currentDatabase() ORDER BY engine = 'View', name")
	for line := range strings.Lines(tables) {
		name, engine, _ := strings.Cut(strings.TrimSpace(line), "\t")
		t := table{Name: name, Create: d.query("SHOW CREATE " + name + " FORMAT TSVRaw SETTINGS show_table_uuid_in_table_create_query_if_not_nil = 1")}
		if engine != "View" {
			t.Columns = d.query(`SELECT arrayStringConcat(groupArray(concat('"', name, '"')), ', ') FROM system.columns
				WHERE database = currentDatabase() AND table = '` + name + `' AND default_kind != 'ALIAS'`)
			// As text, since Query takes a last line end off.
			encoded := d.query(fmt.Sprintf(`SELECT concat('"', base64Encode(arrayStringConcat(groupArray(formatRow('RowBinary', %s)))), '"') FROM %s`,
				t.Columns, name))
			d.must(json.Unmarshal([]byte(encoded), &t.Rows))
		}
		r.Tables = append(r.Tables, t)
	}
	for _, name := range d.topicsEndingIn("") {
		r.Topics = append(r.Topics, d.recordTopic(name))
	}
	entries, err := os.ReadDir(d.dir)
	d.must(err)
	for _, entry := range entries {
		info, err := entry.Info()
		d.must(err)
		r.Files = append(r.Files, file{Name: entry.Name(), Modified: info.ModTime(), Content: []byte(d.readFile(entry.Name()))})
	}
	return r
}

func restore(t *testing.T, r *recording) *deployment {
	t.Helper()
	d := emptyDeployment(t, r.Name)
	services.Query(t, d.server, fmt.Sprintf("CREATE DATABASE %s UUID '%s'", r.Name, r.DatabaseUUID))
	for _, table := range r.Tables {
		if d.query(table.Create); len(table.Rows) > 0 {
			d.query(fmt.Sprintf("INSERT INTO %s (%s) SETTINGS insert_allow_materialized_columns = 1, optimize_on_insert = 0 FORMAT RowBinary\n%s",
				table.Name, table.Columns, table.Rows))
		}
	}
	for _, topic := range r.Topics {
		d.restoreTopic(topic)
	}
	for _, file := range r.Files {
		d.writeFile(file.Name, string(file.Content))
		d.must(os.Chtimes(filepath.Join(d.dir, file.Name), file.Modified, file.Modified))
	}
	return d
}

func (r *recording) save(path string) error {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	encoder := json.NewEncoder(zipper)
	encoder.SetIndent("", " ")
	if err := errors.Join(encoder.Encode(r), zipper.Close(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, zipped.Bytes(), 0o644)
}

func parseRecording(zipped []byte) (*recording, error) {
	text, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	var r recording
	return &r, json.NewDecoder(text).Decode(&r)
}
