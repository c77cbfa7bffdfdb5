package operators

import (
	"streamer/internal/batch"
)

// versionFeed passes on, at each commit, what the dimension step of its shard has made of any span of any key:
// the results, whether there are any, the key, and the span's start and end.
type versionFeed struct {
	*memberLookup
	changed *tableRows
	until   []int64
	spans   *batch.Batch
}

func (l *memberLookup) newVersionFeed(rt *Runtime, ports batch.Schema) *versionFeed {
	f := &versionFeed{memberLookup: l, changed: l.dimension.newTableRows(), spans: batch.New(ports)}
	if step := rt.dimensions[l.dimension]; step != nil {
		step.followers = append(step.followers, f)
	}
	return f
}

func (f *versionFeed) add(m *member, until int64) error {
	f.until = append(f.until, until)
	return f.dimension.appendRow(f.changed, m, batch.Meta{})
}

func (f *versionFeed) Process(*batch.Batch, Output) error { return nil }

func (f *versionFeed) Flush(out Output) error {
	bounds := f.changed.Columns[f.dimension.history:]
	for row, until := range f.until {
		from, to := bounds[validFrom].Ints[row], bounds[validTo].Ints[row]
		f.addSpan(row, true, from, to)
		if f.addSpan(row, false, to, until); f.spans.Len() >= batch.Size {
			if err := emitAndReset(f.spans, out); err != nil {
				return err
			}
		}
	}
	f.changed.Reset()
	f.until = f.until[:0]
	return emitAndReset(f.spans, out)
}

func (f *versionFeed) addSpan(row int, found bool, from, to int64) {
	if from >= to {
		return
	}
	f.spans.Meta = append(f.spans.Meta, batch.Meta{Time: batch.NoTime})
	for i, port := range f.results {
		if found {
			f.spans.Columns[i].AppendRow(f.changed.Columns[port], row)
		} else {
			f.spans.Columns[i].AppendNull()
		}
	}
	rest := f.spans.Columns[len(f.results):]
	for i, column := range f.changed.byRule.columns[ruleKey] {
		rest[1+i].AppendRow(column, row)
	}
	bounds := rest[1+len(f.keys):]
	rest[0].Ints, bounds[0].Ints, bounds[1].Ints = append(rest[0].Ints, oneIf(found)), append(bounds[0].Ints, from), append(bounds[1].Ints, to)
}
