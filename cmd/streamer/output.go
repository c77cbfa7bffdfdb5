package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"streamer/internal/batch"
)

// quietProgress is how often progress is printed where a line cannot be rewritten.
const quietProgress = 10 * time.Second

// progress is the one line on standard error that a long command keeps up to date.
var progress struct {
	sync.Mutex
	line    string
	printed time.Time
}

func showProgress(line string) {
	progress.Lock()
	defer progress.Unlock()
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		fmt.Fprintf(os.Stderr, "\r\x1b[K%.*s", width-1, line)
	} else if line != progress.line && time.Since(progress.printed) >= quietProgress {
		fmt.Fprintln(os.Stderr, line)
	} else {
		return
	}
	progress.line, progress.printed = line, time.Now()
}

// progressBar draws a share from 0 to 1.
func progressBar(share float64) string {
	const width = 20
	filled := min(int(share*width), width)
	return fmt.Sprintf("[%s%s] %3.0f%%", strings.Repeat("#", filled), strings.Repeat("-", width-filled), 100*share)
}

func clearProgress() {
	progress.Lock()
	defer progress.Unlock()
	if progress.line != "" && term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		progress.line = ""
	}
}

// logWriter writes to standard error, over the progress line.
type logWriter struct{}

func (logWriter) Write(p []byte) (int, error) {
	clearProgress()
	return os.Stderr.Write(p)
}

func newLogger(w io.Writer, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}

func writeJSON[T any](w io.Writer, lines ...T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

// english groups the digits of counts.
var english = message.NewPrinter(language.English)

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return english.Sprintf("%d %ss", n, noun)
}

func deadLetters(n int64) string { return counted(n, "dead letter") }

// say tells a person what is going on. Programs, which ask for JSON, are spared it.
func (a *app) say(text string) {
	if !a.json {
		fmt.Fprintln(logWriter{}, text)
	}
}

func writeRows(w io.Writer, rows *batch.Batch) error {
	out, objects := bufio.NewWriterSize(w, 64<<10), batch.NewJSONWriter(rows.Ports)
	for row := range rows.Len() {
		_, _ = out.Write(append(objects.Append(out.AvailableBuffer(), rows.Columns, row), '\n'))
	}
	return out.Flush()
}

func writeTable(w io.Writer, rows *batch.Batch) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  "+strings.Join(rows.Ports.Names(), "\t"))
	for row := range rows.Len() {
		cells := make([]string, len(rows.Columns))
		for i, column := range rows.Columns {
			if cells[i] = "NULL"; !column.IsNull(row) {
				cells[i] = printable(string(column.AppendText(nil, row)))
			}
		}
		fmt.Fprintln(table, "  "+strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// printable keeps text from a record from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
