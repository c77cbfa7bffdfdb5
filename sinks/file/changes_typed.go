package file

import (
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/schemas"
	"streamer/sinks"
)

// typedChanges keeps the changes of a keyed target as encoded batches, for a file whose rows are not simply some of its
// lines: Parquet, or one with updates. The spool has only the changes that have an effect, and they are numbered in its order.
type typedChanges struct {
	spool   *spool
	target  *place
	updates *sinks.Updates
	// key and updated are places among the written ports.
	key, updated []int
	// inserts and partial check the values of a change, if the file is text.
	inserts, partial *schemas.TextWriter

	keys    map[string]*keyState
	spooled int

	view, kept   batch.Batch
	picked       []*batch.Column
	rows         []int32
	name, record []byte
}

type keyState struct {
	version batch.Int128
	sinks.Net
}

func openTypedChanges(s *spool, target *place) (*typedChanges, error) {
	in, format := &target.in, target.format
	written := func(ports []int) (places []int) {
		for _, port := range ports {
			places = append(places, slices.Index(in.Write, port))
		}
		return places
	}
	c := &typedChanges{
		spool: s, target: target, updates: &in.Updates, key: written(in.Key), updated: written(in.Updates.Ports),
		keys: map[string]*keyState{}, kept: *batch.New(format.ports),
	}
	if layout := format.text; format.isText() {
		c.inserts = schemas.NewTextWriter(layout, format.ports)
		if layout.Widths != nil {
			layout.Widths = []int{}
			for _, port := range c.updated {
				layout.Widths = append(layout.Widths, format.text.Widths[port])
			}
		}
		c.partial = schemas.NewTextWriter(layout, format.ports.Pick(c.updated))
	}
	return c, c.scan(func(rows *batch.Batch, _ int) error {
		for row := range rows.Meta {
			c.apply(c.stateOf(rows, row), &rows.Meta[row])
		}
		return nil
	})
}

// stateOf returns that of a row's key, or nil for one that has had no change. It leaves the key in name.
func (c *typedChanges) stateOf(rows *batch.Batch, row int) *keyState {
	c.picked = rows.Pick(c.picked, c.key)
	c.name = batch.AppendValues(c.name[:0], c.picked, row)
	return c.keys[string(c.name)]
}

// apply counts a change of the key in name.
func (c *typedChanges) apply(state *keyState, change *batch.Meta) {
	if state == nil {
		state = &keyState{Net: sinks.NewNet(false)}
		c.keys[string(c.name)] = state
	}
	c.updates.Apply(&state.Net, c.spooled, change)
	state.version, c.spooled = change.Version, c.spooled+1
}

func (c *typedChanges) Write(in *batch.Batch, failures *batch.Failures) error {
	c.view.Columns, c.view.Meta, c.rows = in.Pick(c.view.Columns, c.target.in.Write), in.Meta, c.rows[:0]
	for row := range in.Meta {
		state, change := c.stateOf(&c.view, row), &in.Meta[row]
		if state != nil && change.Version.Less(state.version) {
			continue
		}
		exists := state != nil && state.Exists
		action := c.updates.Decide(exists, change)
		if err := c.check(action, exists, row); err != nil {
			failures.Add(row, err.Code, err.Message)
		} else if action != sinks.Ignore {
			c.apply(state, change)
			c.rows = append(c.rows, int32(row))
		}
	}
	c.kept.Gather(&c.view, c.rows)
	c.record = c.kept.Encode(newRecord(c.record))
	return c.spool.add(c.record, spoolHeader, batch.Int128{})
}

// check looks only at the values that the action writes.
func (c *typedChanges) check(action sinks.Action, exists bool, row int) (err *batch.RowError) {
	switch {
	case action == sinks.Reject:
		return new(sinks.Rejection(exists))
	case c.inserts == nil:
	case action == sinks.Update && c.updates.Partial:
		c.picked = c.view.Pick(c.picked, c.updated)
		c.record, err = c.partial.Append(c.record[:0], c.picked, row)
	case action == sinks.Insert || action == sinks.Update:
		c.record, err = c.inserts.Append(c.record[:0], c.view.Columns, row)
	}
	return err
}

// scan visits the spooled batches, each with the number of its first change.
func (c *typedChanges) scan(visit func(rows *batch.Batch, first int) error) error {
	rows, next := batch.New(c.target.format.ports), 0
	return c.spool.scan(func(_ batch.Int128, _, body []byte) error {
		if err := rows.Decode(body); err != nil {
			return fmt.Errorf("%s is damaged, so start again with streamer reset: %w", c.spool.file.Name(), err)
		}
		next += rows.Len()
		return visit(rows, next-rows.Len())
	})
}

func (c *typedChanges) result(visit func(block []byte) error) error {
	// A key's row is that of its base change, with the listed ports of its last update over it.
	bases, overlays := make([]bool, c.spooled), map[int]int{}
	for _, state := range c.keys {
		switch {
		case !state.Exists:
		case state.Updated == sinks.None:
			bases[state.Inserted] = true
		case c.updates.Partial:
			bases[state.Inserted], overlays[state.Updated] = true, state.Inserted
		default:
			bases[state.Updated] = true
		}
	}
	updates, updateOf, err := c.readOverlays(overlays)
	if err != nil {
		return err
	}
	encoder, out := c.target.format.newEncoder(), batch.New(c.target.format.ports)
	return c.scan(func(rows *batch.Batch, first int) error {
		c.rows = slices.DeleteFunc(batch.Sequence(c.rows, rows.Len()), func(row int32) bool { return !bases[first+int(row)] })
		out.Gather(rows, c.rows)
		for i := 0; i < len(c.updated) && len(updateOf) > 0; i++ {
			column := out.Columns[c.updated[i]]
			column.Reset()
			for _, row := range c.rows {
				if update, found := updateOf[first+int(row)]; found {
					column.AppendRow(updates[update.batch].Columns[i], update.row)
				} else {
					column.AppendRow(rows.Columns[c.updated[i]], int(row))
				}
			}
		}
		var unfit batch.Failures
		if c.record = encoder.appendBlock(c.record[:0], out.Columns, out.Len(), &unfit); unfit.Len() > 0 {
			return &unfit.List()[0].RowError
		}
		return visit(c.record)
	})
}

type overlay struct{ batch, row int }

// readOverlays copies the listed ports of some updates, which are given with their bases. It returns where each base has its own.
func (c *typedChanges) readOverlays(overlays map[int]int) (updates []*batch.Batch, updateOf map[int]overlay, err error) {
	if len(overlays) == 0 {
		return nil, nil, nil
	}
	updateOf = make(map[int]overlay, len(overlays))
	err = c.scan(func(rows *batch.Batch, first int) error {
		c.rows = c.rows[:0]
		for row := range rows.Meta {
			if base, found := overlays[first+row]; found {
				updateOf[base], c.rows = overlay{len(updates), len(c.rows)}, append(c.rows, int32(row))
			}
		}
		kept := batch.New(c.target.format.ports.Pick(c.updated))
		kept.AppendRows(&batch.Batch{Columns: rows.Pick(nil, c.updated), Meta: rows.Meta}, c.rows)
		updates = append(updates, kept)
		return nil
	})
	return updates, updateOf, err
}
