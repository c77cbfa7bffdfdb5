// Package file is the sink of files: one that is written whole, or a folder that gains one every so often.
package file

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"streamer/internal/spec"
	"streamer/internal/storage"
	"streamer/internal/suggest"
	"streamer/schemas"
	"streamer/sinks"
)

// Config is the fields of a target that writes a file or a folder.
type Config struct {
	File      spec.Text                 `yaml:"file" doc:"The CSV, JSON Lines or Parquet file to write, in place of a table: a path, or s3://BUCKET/KEY. Text is gzipped if its name ends in .gz."`
	Folder    spec.Text                 `yaml:"folder" doc:"The folder that gains a file every so often, in place of a table: a path, or s3://BUCKET/PREFIX."`
	RollEvery spec.Value[time.Duration] `yaml:"roll_every" meaning:"none" doc:"How long a folder's file gathers rows. Default: 5m."`
	RollSize  spec.Value[spec.Size]     `yaml:"roll_size" meaning:"none" doc:"How much a folder's file gathers, before compression, until it is written early. Default: 64MB."`

	Delimiter      spec.Text                 `yaml:"delimiter" doc:"What separates CSV cells. Default: a comma, or in a .tsv file a tab."`
	Header         spec.Value[bool]          `yaml:"header" doc:"Whether a text file names its columns. Default: true, but not with widths."`
	Quote          spec.Text                 `yaml:"quote" doc:"The character that encloses a CSV cell which needs it, or none. Default: the double quote."`
	Encoding       spec.Text                 `yaml:"encoding" doc:"The encoding of a text file, such as utf-8-bom, utf-16 or windows-1252. Default: utf-8."`
	LineEnd        spec.Text                 `yaml:"line_end" doc:"What ends a row: lf, crlf, cr or any other text; with widths, also none. Default: lf."`
	Widths         spec.Map[spec.Value[int]] `yaml:"widths" meaning:"unordered" doc:"The width of each port in bytes, for a text file with no delimiters."`
	EscapeFormulas spec.Value[bool]          `yaml:"escape_formulas" doc:"Whether CSV text that a spreadsheet would run as a formula gets an apostrophe before it. Default: true."`
}

// Noun implements sinks.Config.
func (c *Config) Noun() string {
	if c.Folder.Set() || !c.File.Set() && (c.RollEvery.Set() || c.RollSize.Set()) {
		return "folder"
	}
	return "file"
}

// Subject implements sinks.Config.
func (c *Config) Subject() spec.Text {
	if c.Folder.Set() {
		return c.Folder
	}
	return c.File
}

// place is what a file and a folder both are.
type place struct {
	path   string
	files  storage.Files
	in     sinks.Input
	format *format
}

// Plan implements sinks.Config.
func (c *Config) Plan(_ context.Context, env *sinks.Env, in sinks.Input) (sinks.Sink, error) {
	name := c.Subject()
	if c.File.Set() && c.Folder.Set() {
		return nil, c.Folder.Errorf("a target writes a file or a folder; make a second step for the other")
	} else if name.Value == "" {
		return nil, name.Errorf("the path is empty")
	}
	var s3 *storage.S3
	if env.Services != nil {
		s3 = env.Services.S3
	}
	p := place{path: storage.Resolve(env.Dir, name.Value), in: in}
	var err error
	if p.files, err = storage.Of(p.path, s3); err != nil {
		return nil, name.Errorf("%v", err)
	}
	if p.format, err = c.planFormat(in); err != nil {
		return nil, err
	}
	if c.Folder.Set() {
		return c.planFolder(p)
	}
	if storage.OnS3(p.path) && (strings.HasSuffix(p.path, "/") || strings.Count(p.path, "/") < 3) {
		return nil, name.Errorf("this names no file; add its name, or write folder in place of file")
	}
	return &whole{p}, refuseSet("only a folder has this field; remove it, or write folder in place of file", c.RollEvery.Pos, c.RollSize.Pos)
}

// refuseSet refuses the first of some fields that is there.
func refuseSet(message string, fields ...spec.Pos) error {
	if i := slices.IndexFunc(fields, spec.Pos.Set); i >= 0 {
		return fields[i].Errorf("%s", message)
	}
	return nil
}

func (c *Config) widthsPos() spec.Pos {
	if len(c.Widths) == 0 {
		return spec.Pos{}
	}
	return c.Widths[0].Key.Pos
}

func (c *Config) planFormat(in sinks.Input) (*format, error) {
	name, gzipped := strings.CutSuffix(strings.ToLower(c.File.Value), ".gz")
	f := &format{content: content{Gzip: gzipped}, ports: sinks.Unhidden(in.Written())}
	kind := cmp.Or(in.Format.Value, strings.TrimPrefix(filepath.Ext(name), "."))
	onlyOfCells := []spec.Pos{c.Delimiter.Pos, c.Quote.Pos, c.Header.Pos, c.EscapeFormulas.Pos, c.widthsPos()}
	var err error
	switch {
	case kind == "parquet" && gzipped:
		return nil, c.File.Errorf("Parquet is compressed within, and no program reads it gzipped; take .gz off the name")
	case kind == "parquet":
		f.Parquet, f.extension = f.ports, ".parquet"
		return f, refuseSet("Parquet has no such field; remove it", append(onlyOfCells, c.Encoding.Pos, c.LineEnd.Pos)...)
	case kind == "json" || kind == "jsonl" || kind == "ndjson":
		f.text.JSON, f.extension, err = true, ".jsonl", refuseSet("JSON Lines have no such field; remove it", onlyOfCells...)
	case kind != "avro" && len(c.Widths) > 0:
		f.extension, err = ".txt", c.planWidths(f)
	case kind == "csv" || kind == "tsv" || kind != "avro" && c.Delimiter.Set():
		f.extension, err = ".csv", c.planCells(&f.text, kind == "tsv")
	case c.Folder.Set():
		return nil, c.Folder.Errorf("a folder's files are Parquet, CSV or JSON Lines; say format: parquet, csv or json")
	default:
		return nil, c.File.Errorf("a file is written as CSV, JSON Lines or Parquet; end its name in .csv, .jsonl or .parquet, " +
			"or say format: csv, json or parquet")
	}
	if err = errors.Join(err, c.planLines(&f.text)); err != nil {
		return nil, err
	}
	if f.Head, err = schemas.NewTextWriter(f.text, f.ports).Head(); err != nil {
		return nil, c.Subject().Errorf("%v", err)
	}
	return f, nil
}

func (c *Config) planWidths(f *format) error {
	problems := []error{refuseSet("a file with widths has no such field; remove it", c.Delimiter.Pos, c.Quote.Pos, c.EscapeFormulas.Pos)}
	f.text.Header, f.text.Widths = c.Header.Value, make([]int, len(f.ports))
	const widest = 1 << 20
	for _, entry := range c.Widths {
		switch i, width := f.ports.Index(entry.Key.Value), entry.Value; {
		case i < 0:
			problems = append(problems,
				entry.Key.Errorf("the target writes no port %q%s", entry.Key.Value, suggest.Hint(entry.Key.Value, f.ports.Names())))
		case width.Value < 1 || width.Value > widest:
			problems = append(problems, width.Errorf("a width is from 1 to %d", widest))
		default:
			f.text.Widths[i] = width.Value
		}
	}
	if i := slices.Index(f.text.Widths, 0); i >= 0 && errors.Join(problems...) == nil {
		return c.widthsPos().Errorf("port %q has no width; give it one, or leave it out with ports", f.ports[i].Name)
	}
	return errors.Join(problems...)
}

func (c *Config) planCells(l *schemas.TextLayout, tabs bool) error {
	dialect := c.dialect()
	if l.Delimiter, l.Quote = dialect.Delimiter, dialect.Quote; !c.Delimiter.Set() && tabs {
		l.Delimiter = "\t"
	} else if !c.Delimiter.Set() {
		l.Delimiter = ","
	}
	l.Header, l.EscapeFormulas = c.Header.Value || !c.Header.Set(), c.EscapeFormulas.Value || !c.EscapeFormulas.Set()
	switch {
	case l.Delimiter == "":
		return c.Delimiter.Errorf(`the delimiter is empty; write it in quotes, such as ";" or "\t", or give widths in its place`)
	case len(l.Quote) > 1 || strings.ContainsAny(l.Quote, "\r\n"):
		return c.Quote.Errorf("the quote is one ASCII character, or none")
	case strings.ContainsAny(l.Delimiter, l.Quote+"\r\n"):
		return cmp.Or(c.Delimiter.Pos, c.Quote.Pos).Errorf("the delimiter must not hold the quote or a line break")
	case l.EscapeFormulas && strings.Contains(l.Quote+l.Delimiter+c.LineEnd.Value, "'"):
		return c.Subject().Errorf("the apostrophe before a formula would be taken for a part of the layout; add escape_formulas: false")
	}
	return nil
}

func (c *Config) dialect() schemas.Dialect {
	return schemas.ParseDialect(c.Delimiter, c.Quote, c.LineEnd)
}

func (c *Config) planLines(l *schemas.TextLayout) (err error) {
	if l.Charset, err = schemas.FindCharset(c.Encoding.Value); err != nil {
		return c.Encoding.Errorf("%v", err)
	}
	if l.LineEnd = "\n"; !c.LineEnd.Set() {
		return nil
	}
	if l.LineEnd = c.dialect().LineEnd; strings.EqualFold(l.LineEnd, "none") {
		l.LineEnd = ""
	}
	switch {
	case l.JSON && l.LineEnd != "\n" && l.LineEnd != "\r\n":
		return c.LineEnd.Errorf("JSON Lines end in lf or crlf")
	case l.LineEnd == "" && l.Widths == nil:
		return c.LineEnd.Errorf("only rows of fixed widths need no line end")
	case l.Delimiter != "" && (strings.Contains(l.LineEnd, l.Delimiter) || strings.Contains(l.Delimiter, l.LineEnd)) ||
		strings.ContainsAny(l.LineEnd, l.Quote):
		return c.LineEnd.Errorf("the line end must not hold the delimiter or the quote, nor be a part of them")
	}
	return nil
}
