package schemas

// A Drift must see records in their order. Where several decoders share a run of records, all but the first have a relay:
// a Drift that only notes what it is told, until the first one's takes that over.

type relay struct {
	notes   []driftNote
	missing []int
	fields  []*watchedField
}

// driftNote is one call. Its lists end at these places in the relay's.
type driftNote struct {
	records         int64
	missing, fields int
	kind            noteKind
}

type noteKind uint8

const (
	noteField noteKind = iota
	noteRecord
	noteSchema
)

// Relay makes d, which has seen no record and may be nil, a relay.
func (d *Drift) Relay() {
	if d != nil {
		d.relay = new(relay)
	}
}

func (r *relay) note(kind noteKind, records int64, missing []int, fields ...*watchedField) {
	r.missing, r.fields = append(r.missing, missing...), append(r.fields, fields...)
	r.notes = append(r.notes, driftNote{records, len(r.missing), len(r.fields), kind})
}

// TakeOver shows d the records that a relay has seen, as its next ones. Both are nil, or neither.
func (d *Drift) TakeOver(from *Drift) {
	if d == nil {
		return
	}
	before, last := d.records, driftNote{}
	var watched []*watchedField
	for _, note := range from.relay.notes {
		d.records, watched = before+note.records, watched[:0]
		for _, standIn := range from.relay.fields[last.fields:note.fields] {
			if !standIn.settled {
				standIn.standsFor, standIn.settled = d.field(standIn.outcome), true
			}
			if standIn.standsIn = standIn.standsFor.matters(); standIn.standsFor != nil {
				watched = append(watched, standIn.standsFor)
			}
		}
		switch missing := from.relay.missing[last.missing:note.missing]; note.kind {
		case noteRecord:
			d.see(missing, watched)
		case noteSchema:
			d.seeLack(missing, watched)
		}
		last = note
	}
	d.records = before + from.records
	from.Discard()
}

// Discard empties a relay, which may be nil.
func (d *Drift) Discard() {
	if d != nil {
		d.records, *d.relay = 0, relay{d.relay.notes[:0], d.relay.missing[:0], d.relay.fields[:0]}
	}
}
