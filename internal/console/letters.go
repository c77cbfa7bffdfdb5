package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"streamer/internal/command/replay"
	"streamer/internal/engine/ledger"
	"streamer/internal/lineage"
	"streamer/sinks"
)

const (
	scanLimit    = 20 * time.Second
	lettersShown = 20
	longestText  = 2000 // bytes
)

type causesReply struct {
	Causes []*replay.Tally `json:"causes,omitempty"`
	// Partial is true if the topic is too long to be read in time.
	Partial bool `json:"partial,omitempty"`
}

func (c *Console) causes(r request) (reply causesReply, err error) {
	reply.Partial, err = c.scan(r, func(ctx context.Context) (err error) {
		reply.Causes, err = replay.Tallies(ctx, r.plan.Topology, c.services, ledger.Filter{})
		return err
	})
	for _, cause := range reply.Causes {
		cause.Error = r.shown(cause.Error)
	}
	return reply, err
}

// scan reads the dead-letter topic for as long as a page may wait.
func (c *Console) scan(r request, read func(context.Context) error) (partial bool, err error) {
	ctx, done, err := alone(r, c.scanning, scanLimit)
	if err != nil {
		return false, err
	}
	defer done()
	if err = read(ctx); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return true, nil
	}
	return false, err
}

type lettersReply struct {
	Letters []letter `json:"letters,omitempty"` // the newest first
	Partial bool     `json:"partial,omitempty"`
}

type letter struct {
	FailedAt time.Time `json:"failed_at"`
	Error    string    `json:"error"`
	// At is the source record's place, if the row has one.
	At  string      `json:"at,omitempty"`
	Row lineage.Row `json:"row,omitempty"`
	// Record is shown if it gave no row.
	Record string `json:"record,omitempty"`
}

func (c *Console) letters(r request) (reply lettersReply, err error) {
	filter := ledger.Filter{Step: r.FormValue("step"), Code: r.FormValue("code")}
	var newest []sinks.ShownLetter
	reply.Partial, err = c.scan(r, func(ctx context.Context) error {
		return replay.Letters(ctx, r.plan.Topology, c.services, filter, func(l *sinks.Letter) error {
			at, _ := slices.BinarySearchFunc(newest, l.Time,
				func(kept sinks.ShownLetter, ms int64) int { return int(ms - kept.FailedAt.UnixMilli()) })
			if at < lettersShown {
				newest = slices.Insert(newest[:min(len(newest), lettersShown-1)], at, l.Shown())
			}
			return nil
		})
	})
	for _, l := range newest {
		reply.Letters = append(reply.Letters, r.letter(l))
	}
	return reply, err
}

func (r request) letter(l sinks.ShownLetter) letter {
	shown := letter{FailedAt: l.FailedAt, Error: r.shown(l.Error)}
	if l.Topic != "" {
		shown.At = lineage.Place{Source: l.Topic, Partition: *l.Partition, Offset: *l.Offset}.String()
	}
	// A browser would round long numbers, so values go as text.
	for port, value := range gjson.ParseBytes(l.Row).ForEach {
		shown.Row = append(shown.Row, lineage.Value{Port: port.Str, Text: r.shown(value.Raw)})
	}
	if l.Value != nil {
		shown.Record = r.shown(*l.Value)
	} else if l.ValueBase64 != nil {
		shown.Record = lineage.Shorten(fmt.Sprintf("% x", r.shown(string(l.ValueBase64))), longestText)
	}
	return shown
}

func (r request) shown(text string) string { return lineage.Shorten(r.secrets.hide(text), longestText) }
