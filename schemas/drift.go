package schemas

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"streamer/internal/batch"
)

// The outcomes that a Drift counts begin so, and end in a port or a field.
const (
	missingOutcome  = "missing."
	appearedOutcome = "appeared."
)

const (
	// enoughRecords is how many records must show a thing before it is not taken for chance.
	enoughRecords = 10
	// longRun is as many for a port that goes with nothing in its place.
	longRun = 1000
	// Fields come from the data, and their outcomes end in checkpoints and metrics.
	maxWatchedFields, maxAppearedFields = 4096, 16
)

// Drift notices that a source's records have changed, so that a port is now NULL with no error: the port's field has gone,
// and one that no port takes has come. An optional field is no such change, as it was missing all along. It serves one goroutine.
type Drift struct {
	ports    []watchedPort
	fields   map[string]*watchedField
	records  int64
	appeared int
	counts   map[string]int
	relay    *relay // or nil
}

// Watched is a Decoder that tells a Drift of its records.
type Watched interface{ Drift() *Drift }

type watchedPort struct {
	outcome string
	missed  int64 // records that lacked it
	// firstMissed is how many records came before the first of those.
	firstMissed int64
	gone        bool
	counted     int64 // how many of missed have been counted, or came before it went
}

// A watchedField is a key that no port takes.
type watchedField struct {
	outcome string
	before  int64 // records that came before its first
	seen    int64
	// replaces has the ports that no record with the field has had. The field is of no interest once there are none.
	replaces []replacedPort
	appeared bool
	// In a relay, outcome is the path, and the field stands for one of the Drift that takes over, once that is settled.
	standsFor *watchedField
	settled   bool
	// standsIn is true until that one is known not to matter.
	standsIn bool
}

func (f *watchedField) matters() bool { return f != nil && (len(f.replaces) > 0 || f.standsIn) }

type replacedPort struct {
	port         int
	missedBefore int64
}

// NewDrift returns a Drift that has seen no record.
func NewDrift(ports batch.Schema) *Drift {
	d := &Drift{ports: make([]watchedPort, len(ports)), fields: map[string]*watchedField{}, counts: map[string]int{}}
	for i, port := range ports {
		d.ports[i].outcome = missingOutcome + port.Name
	}
	return d
}

// Begun reports whether d has seen a record.
func (d *Drift) Begun() bool { return d.records > 0 }

// field returns what watches a key of the record being read, or nil if that key is of no interest.
func (d *Drift) field(path string) *watchedField {
	if d == nil {
		return nil
	}
	f, known := d.fields[path]
	if known || len(d.fields) >= maxWatchedFields {
		return f
	}
	if d.relay != nil {
		f = &watchedField{outcome: path, standsIn: true}
		d.relay.note(noteField, d.records, nil, f)
	} else if d.records >= enoughRecords {
		f = &watchedField{outcome: appearedOutcome + path, before: d.records}
		for i, port := range d.ports {
			if d.records-port.missed >= enoughRecords {
				f.replaces = append(f.replaces, replacedPort{i, port.missed})
			}
		}
	}
	d.fields[path] = f
	return f
}

// see takes in a record that lacks some ports, given in order, or has some watched fields.
func (d *Drift) see(missing []int, fields []*watchedField) {
	if d.relay != nil {
		d.relay.note(noteRecord, d.records, missing, fields...)
		return
	}
	for _, i := range missing {
		port := &d.ports[i]
		if port.missed++; port.missed == 1 {
			port.firstMissed = d.records - 1
		}
		port.gone = port.gone || port.missed == longRun && port.firstMissed >= longRun && port.firstMissed+longRun == d.records
	}
	for _, f := range fields {
		f.seen++
		f.replaces = slices.DeleteFunc(f.replaces, func(r replacedPort) bool {
			_, lacked := slices.BinarySearch(missing, r.port)
			return !lacked
		})
		if f.appeared && len(f.replaces) > 0 {
			d.counts[f.outcome]++
		} else if !f.appeared {
			d.judge(f)
		}
	}
}

// seeLack is see for a record whose schema lacks the ports. One that only drops a field says so plainly, and is no drift.
func (d *Drift) seeLack(missing []int, fields []*watchedField) {
	switch {
	case d.relay != nil:
		d.relay.note(noteSchema, d.records, missing, fields...)
	case len(fields) > 0:
		d.see(missing, fields)
	default:
		for _, port := range missing {
			d.ports[port].missed++
		}
	}
}

// judge finds that a field has replaced ports, once it is too common to have been missed before,
// and the ports have become rarer by about as many records as have it.
func (d *Drift) judge(f *watchedField) {
	since := float64(d.records - f.before)
	if f.seen < enoughRecords || float64(f.seen)/since*float64(f.before) < enoughRecords {
		return
	}
	for _, r := range f.replaces {
		port := &d.ports[r.port]
		usual := float64(r.missedBefore) / float64(f.before)
		// Chance alone moves the share of an optional field, and the more so the fewer records it is known from.
		excess, variance := float64(port.missed-r.missedBefore)-usual*since, usual*(1-usual)*since*(1+since/float64(f.before))
		if 2*excess < float64(f.seen) || excess*excess < 25*variance {
			continue
		}
		if !port.gone {
			port.gone, port.counted = true, r.missedBefore
		}
		if !f.appeared && d.appeared < maxAppearedFields {
			f.appeared, d.appeared, d.counts[f.outcome] = true, d.appeared+1, int(f.seen)
		}
	}
}

// TakeCounts returns, by outcome, the records since the last call that lack a port which has gone, or have a field in its place.
// It is nil while there are none, and for a nil Drift.
func (d *Drift) TakeCounts() map[string]int {
	if d == nil {
		return nil
	}
	for i := range d.ports {
		if port := &d.ports[i]; port.gone && port.missed > port.counted {
			d.counts[port.outcome], port.counted = int(port.missed-port.counted), port.missed
		}
	}
	if len(d.counts) == 0 {
		return nil
	}
	counts := d.counts
	d.counts = map[string]int{}
	return counts
}

// IsDrift reports whether an outcome is one that a Drift counts.
func IsDrift(outcome string) bool {
	return strings.HasPrefix(outcome, missingOutcome) || strings.HasPrefix(outcome, appearedOutcome)
}

// DescribeDrift says what a source's outcomes show of a change in its records, or nothing if they show none.
func DescribeDrift[N int | int64](outcomes map[string]N) string {
	var ports, fields []string
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		if port, ok := strings.CutPrefix(outcome, missingOutcome); ok {
			ports = append(ports, fmt.Sprintf("the port %q went missing from %d records", port, outcomes[outcome]))
		} else if field, ok := strings.CutPrefix(outcome, appearedOutcome); ok {
			fields = append(fields, fmt.Sprintf("the field %q appeared in %d", field, outcomes[outcome]))
		}
	}
	if len(ports) == 0 {
		return ""
	}
	return strings.Join(append(ports, cmp.Or(strings.Join(fields, ", "), "no field took its place")), ", ") +
		"; if a field was renamed, declare both names under ports, join them with COALESCE, and replay the records since"
}
