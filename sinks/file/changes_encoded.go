package file

import (
	"streamer/internal/batch"
	"streamer/sinks"
)

// encodedChanges keeps rows as the blocks that their file is made of. With a key, each change is a record,
// whose body is its line, or empty for a delete.
type encodedChanges struct {
	spool        *spool
	in           *sinks.Input
	encoder      *encoder
	columns, key []*batch.Column
	record       []byte
}

func (c *encodedChanges) Write(in *batch.Batch, failures *batch.Failures) error {
	c.columns, c.key = in.Pick(c.columns, c.in.Write), in.Pick(c.key, c.in.Key)
	if !c.in.Keyed {
		c.record = c.encoder.appendBlock(newRecord(c.record), c.columns, in.Len(), failures)
		return c.spool.add(c.record, spoolHeader, batch.Int128{})
	}
	for row := range in.Meta {
		c.record = batch.AppendValues(newRecord(c.record), c.key, row)
		keyEnd := len(c.record)
		if in.Meta[row].Change != batch.Delete {
			if c.record = c.encoder.appendLine(c.record, c.columns, row, failures); failures.Has(row) {
				continue
			}
		}
		if err := c.spool.add(c.record, keyEnd, in.Meta[row].Version); err != nil {
			return err
		}
	}
	return nil
}

func (c *encodedChanges) result(visit func(block []byte) error) error {
	if !c.in.Keyed {
		return c.spool.scan(func(_ batch.Int128, _, block []byte) error { return visit(block) })
	}
	type change struct {
		version batch.Int128
		number  int
	}
	winners, number := map[string]change{}, 0
	if err := c.spool.scan(func(version batch.Int128, key, _ []byte) error {
		if number++; !version.Less(winners[string(key)].version) {
			winners[string(key)] = change{version, number}
		}
		return nil
	}); err != nil {
		return err
	}
	number = 0
	return c.spool.scan(func(_ batch.Int128, key, line []byte) error {
		if number++; winners[string(key)].number != number {
			return nil
		}
		return visit(line)
	})
}
