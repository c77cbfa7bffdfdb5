package schemas

import (
	"cmp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func TestCellsAreReadBackAsTheyWereOrRefused(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		layout := TextLayout{
			Delimiter: rapid.SampledFrom([]string{",", "||", "+|", "§", "-"}).Draw(t, "delimiter"),
			Quote:     rapid.SampledFrom([]string{"", `"`, "'"}).Draw(t, "quote"),
			LineEnd:   rapid.SampledFrom([]string{"\n", "\r\n", "&~\n", "~~"}).Draw(t, "line end"),
		}
		ports := batchtest.Ports(t, "a string not null, n integer not null, b string not null")
		rows, text := batch.New(ports), rapid.StringOfN(rapid.SampledFrom([]rune("ab,|+§-\"'&~\r\n")), 0, 3, -1)
		rows.Columns[0].AppendString(text.Draw(t, "a"))
		rows.Columns[1].Ints = []int64{rapid.Int64Range(-1, 1).Draw(t, "n")}
		rows.Columns[2].AppendString(text.Draw(t, "b"))
		line, bad := NewTextWriter(layout, ports).Append(nil, rows.Columns, 0)
		if bad != nil {
			if layout.Quote != "" || len(line) > 0 {
				t.Fatalf("wrote %q, and refused it: %v", line, bad)
			}
			return
		}
		splitter := NewSplitter(Dialect{Delimiter: layout.Delimiter, Quote: layout.Quote, LineEnd: layout.LineEnd})
		if row, bad := splitter.Split(append(line, line...), true); bad != nil || row.Size != len(line) || len(splitter.Cells) != len(ports) {
			t.Fatalf("%q splits into %q: %v", line, splitter.Cells, bad)
		}
		for i, cell := range splitter.Cells {
			if string(cell) != string(rows.Columns[i].AppendText(nil, 0)) {
				t.Fatalf("%q splits into %q", line, splitter.Cells)
			}
		}
	})
}

func TestTextIsWrittenInItsEncodingOrRefused(t *testing.T) {
	for _, c := range []struct{ charset, text, want string }{
		{"windows-1252", "€é", "\x80\xe9\n"}, {"ISO-8859-1", "é", "\xe9\n"}, {"latin1", "€", ""}, {"ascii", "é", ""},
		{"shift_jis", "名", "\x96\xbc\n"}, {"shift_jis", "🙂", ""}, {"ibm037", "A", "\xc1\x25"},
		{"utf-16", "é", "\xff\xfe\xe9\x00\n\x00"}, {"utf-16be", "é", "\x00\xe9\x00\n"}, {"utf-8-bom", "é", "\ufeffé\n"},
	} {
		charset, err := FindCharset(c.charset)
		if err != nil {
			t.Fatal(err)
		}
		w := NewTextWriter(TextLayout{Delimiter: ",", LineEnd: "\n", Charset: charset}, batchtest.Ports(t, "s string"))
		head, err := w.Head()
		column := batch.NewColumn(batch.Of(batch.String))
		column.AppendString(c.text)
		got, bad := w.Append(head, []*batch.Column{column}, 0)
		if err != nil || string(got) != c.want || (c.want == "") != strings.Contains(cmp.Or(bad, new(batch.RowError)).Message, `port "s"`) {
			t.Errorf("%q in %s: %q, %v, %v; want %q", c.text, c.charset, got, bad, err, c.want)
		}
	}
	for _, name := range []string{"klingon", "iso88591", "iso-2022-kr", "csutf16"} {
		if _, err := FindCharset(name); err == nil {
			t.Errorf("%s is taken", name)
		}
	}
}
