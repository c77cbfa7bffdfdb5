package embedded

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func ask(server, sql string, headers ...string) (status int, text string) {
	request := must(http.NewRequest(http.MethodPost, server, strings.NewReader(sql)))
	for ; len(headers) > 0; headers = headers[2:] {
		if request.Header.Set(headers[0], headers[1]); headers[0] == "Host" {
			request.Host = headers[1]
		}
	}
	reply := must(http.DefaultClient.Do(request))
	defer reply.Body.Close()
	return reply.StatusCode, string(must(io.ReadAll(reply.Body)))
}

func TestDevServicesKeepToThemselves(t *testing.T) {
	s := must(Start(t.Context(), Options{}))
	t.Cleanup(func() { check(s.Close()) })
	server := s.ClickHouse.URL
	query(server, "CREATE TABLE t (n Int8) ENGINE = MergeTree ORDER BY n")
	query(server, "INSERT INTO t VALUES (7)")
	query(server, "OPTIMIZE TABLE t FINAL")
	query(server, "SELECT now('Europe/Paris'), generateUUIDv4()")

	t.Run("web pages", func(t *testing.T) {
		if status, text := ask(server, "SELECT n FROM t", "Host", "localhost:8123"); text != "7\n" {
			t.Errorf("curl gets %d %s", status, text)
		}
		for _, header := range [][]string{
			{"Origin", "https://site.example"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"},
			{"Host", "site.example:8123"}, {"Host", "localhost.site.example"},
		} {
			if status, text := ask(server, "SELECT n FROM t", header...); status != http.StatusForbidden {
				t.Errorf("with %q, the answer is %d %s", header, status, text)
			}
		}
		status, text := ask(s.Registry.URL+"/subjects/s/versions", `{"schema": "\"int\""}`, "Origin", "https://site.example")
		if status != http.StatusForbidden {
			t.Errorf("the registry answers a page with %d %s", status, text)
		}
	})

	t.Run("files", func(t *testing.T) {
		outside := t.TempDir()
		check(os.WriteFile(filepath.Join(outside, "a.csv"), []byte("1,private\n"), 0o600))
		attempts := []string{
			"SELECT * FROM file('DIR/a.csv')",
			"SELECT * FROM 'DIR/a.csv'",
			"SELECT * FROM url('file://DIR/a.csv', CSV)",
			"INSERT INTO FUNCTION file('DIR/b.csv') SELECT 1",
		}
		if runtime.GOOS == "linux" {
			attempts = append(attempts,
				"SELECT file('DIR/a.csv')",
				"CREATE TABLE f (n Int8, s String) ENGINE = File(CSV, 'DIR/a.csv'); SELECT * FROM f",
				"CREATE DICTIONARY d (n UInt64, s String) PRIMARY KEY n SOURCE(FILE(path 'DIR/a.csv' format CSV)) LAYOUT(FLAT()) LIFETIME(0); "+
					"SELECT * FROM d",
				"CREATE TABLE e (n Int8) ENGINE = MergeTree ORDER BY n SETTINGS disk = disk(type = local, path = 'DIR/disk/')",
				"SELECT 1 SETTINGS format_template_resultset = 'DIR/a.csv', format_template_row_format = '${0:CSV}' FORMAT Template")
		}
		for _, attempt := range attempts {
			var status int
			var text string
			for statement := range strings.SplitSeq(attempt, "; ") {
				status, text = ask(server, strings.ReplaceAll(statement, "DIR", outside))
			}
			if status == http.StatusOK || strings.Contains(text, "private") {
				t.Errorf("%s gives %d %s", attempt, status, text)
			}
		}
		if files := must(os.ReadDir(outside)); len(files) != 1 {
			t.Errorf("the folder outside holds %v", files)
		}
	})
}
