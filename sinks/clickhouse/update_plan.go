package clickhouse

import (
	"slices"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
)

// ClickHouse has no update that is both cheap and safe, so one is an insert of the whole row, in two steps.
//
//  1. Before the commit, the writer asks which keys have rows, and folds each key's changes into one. See updateWriter.
//  2. After it, one statement joins those with the table's rows, and inserts the results. See courier.merge.
//
// Such a row's version is no time, but its *life*: an odd number that an update keeps, and that an insert or a delete raises
// by the least amount. Among rows of one version the last wins. Therefore:
//
//   - A whole row from a feed without updates, whose version is a time, wins over all that was merged from an older one.
//   - A block that comes again changes only its own columns, and only in the lives that it was made for.

// mergePlan is how a block's rows meet the table's.
type mergePlan struct {
	Key []string `json:"key"`
	// Set has the columns that an update changes.
	Set     []string `json:"set"`
	Version string   `json:"version"`
	Deleted string   `json:"deleted,omitempty"`
	// Life and Flag are columns of the block. A row that is FlaggedInsert updates none, and one that is FlaggedUpdate inserts none.
	Life string `json:"life"`
	Flag string `json:"flag"`
}

func (p *tablePlanner) checkUpdates() {
	switch {
	case !p.in.Updates.Set():
	case p.Version.Set():
		p.fail(p.Version.Pos, "with update, on_missing or on_existing, changes apply in source order; remove version")
	case p.Mode.Value == "replace":
		p.fail(p.Mode.Pos, "mode: replace starts from an empty table, which has no row to update; remove mode, "+
			"or remove update, on_missing and on_existing")
	}
}

// planMerge adds to the feed of a keyed table, which is nil if missing.
func (p *tablePlanner) planMerge(existing *clickhouse.Table) {
	f, merge := p.feed, &mergePlan{Key: p.keyNames(), Version: versionColumn, Deleted: deletedColumn}
	table := &clickhouse.Table{}
	if existing != nil {
		table = storedIn(existing)
	}
	if args := table.EngineArgs; !f.options.Created && !table.Replicated() {
		if merge.Version, merge.Deleted = clickhouse.Unquote(args[0]), ""; len(args) > 1 {
			merge.Deleted = clickhouse.Unquote(args[1])
		}
	}
	p.checkMergeable(table, merge)
	for _, c := range p.columns {
		if slices.Contains(p.in.Updates.Ports, c.index) {
			merge.Set = append(merge.Set, c.Name)
		}
	}
	merge.Set = append(merge.Set, sourceColumn, partitionColumn, offsetColumn, runColumn)
	f.keys = &feed{options: f.options}
	for i := range f.inputs {
		f.inputs[i].ignoredByUpdate = f.inputs[i].derive == nil && slices.Contains(p.in.Kept(), f.inputs[i].port)
	}
	for _, c := range p.columns {
		if c.key {
			a := *f.insert.assignment(c.Name)
			in := f.inputs[slices.IndexFunc(f.inputs, func(in input) bool { return in.name == inputsOf(a)[0] })]
			f.keys.assign(c.Name, cast(f.keys.add(in), clickhouse.ParseType(a.Type).String()))
		}
	}
	lives := len(p.in.Ports)
	merge.Life = f.addDerived("UInt128", func(in *batch.Batch, into *batch.Column) {
		if len(in.Columns) > lives { // rows that are only checked have none
			copy(into.Wides, in.Columns[lives].Wides)
		}
	})
	merge.Flag = f.addDerived("UInt8", func(in *batch.Batch, into *batch.Column) {
		for row := range in.Meta {
			into.Ints[row] = int64(in.Meta[row].Flag)
		}
	})
	f.insert.Merge = merge
}

func (p *tablePlanner) checkMergeable(table *clickhouse.Table, merge *mergePlan) {
	const instead = "remove update, on_missing and on_existing, write whole rows to a table of their own, and join that in a view"
	refuse := func(why string) { p.fail(p.in.Updates.At, "%s; %s", why, instead) }
	if table.Replicated() || table.Engine == "" && p.placement.Replicated {
		refuse("it is replicated, and two replicas could each update a row without seeing what the other has written")
	} else if len(table.Views) > 0 {
		refuse("it feeds the materialized view " + table.Views[0].Name.String() + ", which would get a repeated update twice")
	}
	for _, c := range table.Columns {
		if c.DefaultKind == "EPHEMERAL" {
			refuse("an update cannot keep what was computed from its EPHEMERAL column " + c.Name)
		} else if c.Name == merge.Version && c.Declared != "UInt128" {
			refuse("its version column " + c.Name + " is no UInt128")
		}
	}
}

func lifeOf(version batch.Int128) batch.Int128 {
	return batch.Int128{Hi: version.Hi, Lo: version.Lo | 1}
}

func lifeAfter(version batch.Int128) batch.Int128 {
	next, _ := lifeOf(version).Add(batch.Wide(2))
	return next
}
