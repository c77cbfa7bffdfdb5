package schemas_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"streamer/internal/batch/batchtest"
	"streamer/schemas"
)

func TestCSVRecords(t *testing.T) {
	ports := batchtest.Ports(t, "id bigint not null, name string, day date")
	d := schemas.NewCSVDecoder(ports, schemas.ByPosition(3, 3),
		schemas.Dialect{Delimiter: ",", Quote: `"`}, schemas.TextOptions{Nulls: []string{"NA"}})
	for record, want := range map[string]string{
		"1,\"a,\n\"\"b\",2020-01-02\r\n": `{"id":1,"name":"a,\n\"b","day":"2020-01-02"}`,
		"1,,":                            `{"id":1,"name":"","day":null}`,
		"1,NA,NA,":                       `{"id":1,"name":null,"day":null}`,
		",x,":                            `null: column "id"`,
		"1,x":                            "decode: the row has 2 of 3 cells",
		"":                               "decode: the row has 0 of 3 cells",
		"1,x,,y":                         "decode: the row has 4 cells, not 3",
		"1,x,\n2,y,":                     "decode: the record holds more than one row",
		`1,"x,`:                          "decode: a quoted cell has no closing quote",
		`1,"x"y,`:                        "decode: text follows",
		strings.Repeat(",", 1e6):         "limit",
	} {
		wantPrefix(t, outcome(t, d, ports, []byte(record)), want)
	}
}

// A row that encoding/csv reads splits the same, and a row cut short asks for more or splits as the whole does.
func FuzzSplitter(f *testing.F) {
	for _, seed := range []string{"a,b,,cdefghijk,l\nm", "\"a\"\"b\",\"c\nd\",e\n", "\"a\"x,b\nc\"\n"} {
		f.Add(seed, 5)
	}
	f.Fuzz(func(t *testing.T, text string, cut int) {
		for _, dialect := range []schemas.Dialect{{Delimiter: "+|", LineEnd: "&|\n", Quote: "''"}, {Delimiter: ",", Quote: `"`}} {
			s := schemas.NewSplitter(dialect)
			part, _ := s.Split([]byte(text[:uint(cut)%uint(len(text)+1)]), false)
			whole, err := s.Split([]byte(text), true)
			if part.Size != 0 && part.Size != whole.Size || whole.Size == 0 && text != "" {
				t.Fatalf("%q has a row of %d bytes, but of %d when cut at %d", text, whole.Size, part.Size, cut)
			}
			want, refused := csv.NewReader(strings.NewReader(text)).Read()
			if dialect.Delimiter != "," || refused != nil || strings.Contains(text, "\r") || text[0] == '\n' {
				continue
			}
			if got := fmt.Sprintf("%q", s.Cells); err != nil || got != fmt.Sprintf("%q", want) {
				t.Fatalf("%q gave %s, %v; want %q", text, got, err, want)
			}
		}
	})
}
