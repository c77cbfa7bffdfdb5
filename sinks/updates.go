package sinks

import (
	"slices"

	"streamer/internal/batch"
	"streamer/internal/spec"
)

// Policy is a value of on_missing or on_existing.
type Policy uint8

// The policies.
const (
	Pass Policy = iota
	Skip
	DeadLetterRow
)

// Updates is what a change does to its key's row. The zero value writes whole rows, and needs no look at what is there.
//
//	The change       The key has no row    The key has a row
//	DD_INSERT        inserts               OnExisting; Pass updates
//	DD_UPDATE        OnMissing; Pass       updates
//	                 inserts
//	with no flag     as DD_UPDATE          as DD_INSERT
//	a delete         nothing               deletes the whole row
//
// To insert is to write all of Input.Write, with defaults in any other column. To update is to set the columns of Ports,
// also to NULL, and to leave all others. Each change meets the row as the changes before it have left it, in whichever
// batch, block or commit they came. A change that the sink fails for its values has no effect on the row.
// One that is older by Meta.Version than a change which its key has taken, as a redriven one may be, has none either.
//
// Only an update strategy flags rows. The plan has refused every stream in which flags are lost or changes are folded.
type Updates struct {
	// At is where the first of the fields is written.
	At spec.Pos
	// Ports are the written ports that an update sets, in the order of Input.Write. None is of the key. Without Partial,
	// they are all the others, if there are any.
	Ports []int
	// Partial is true if the target lists them.
	Partial               bool
	OnMissing, OnExisting Policy
	// Ordered is true if a change that comes behind later ones of its key may leave another row than it would have in its turn.
	Ordered bool
}

// Set reports whether the target has any of the fields at another value than its default. It then has a Key.
func (u *Updates) Set() bool { return u.Partial || u.OnMissing != Pass || u.OnExisting != Pass }

// Kept returns the written ports that an update leaves as they are, but for the key.
func (in Input) Kept() []int {
	return slices.DeleteFunc(slices.Clone(in.Write), func(port int) bool {
		return slices.Contains(in.Key, port) || slices.Contains(in.Updates.Ports, port)
	})
}

// Action is what one change does.
type Action uint8

// The actions. The last two leave the row as it is.
const (
	Insert Action = iota
	Update
	Delete
	Ignore
	Reject
)

// Decide returns what a change does, given whether its key has a row. A delete of no row is a Delete.
func (u *Updates) Decide(exists bool, change *batch.Meta) Action {
	action, policy := Insert, Pass
	switch {
	case change.Change == batch.Delete:
		return Delete
	case exists && change.Flag == batch.FlaggedUpdate:
		return Update
	case exists:
		action, policy = Update, u.OnExisting
	case change.Flag != batch.FlaggedInsert:
		policy = u.OnMissing
	}
	return [...]Action{Pass: action, Skip: Ignore, DeadLetterRow: Reject}[policy]
}

// DecideAfter is Decide for a key that has taken a change of version last. It ignores an older one, unless that is rejected.
func (u *Updates) DecideAfter(last batch.Int128, exists bool, change *batch.Meta) Action {
	action := u.Decide(exists, change)
	if action != Reject && change.Version.Less(last) {
		return Ignore
	}
	return action
}

// Leave adds a change whose Action is Ignore or Reject to the failures of a Write.
func Leave(failures *batch.Failures, row int, action Action, exists bool) {
	cause := batch.RowError{Code: batch.CodeSkipped}
	if action == Reject {
		cause = Rejection(exists)
	}
	failures.Add(row, cause.Code, cause.Message)
}

// Rejection is the error of a change whose Action is Reject.
func Rejection(exists bool) batch.RowError {
	if exists {
		return batch.RowError{Code: batch.CodeExisting, Message: "the key has a row already, and on_existing is dead_letter"}
	}
	return batch.RowError{Code: batch.CodeMissing, Message: "the key has no row to update, and on_missing is dead_letter"}
}

// None stands for no change in a Net.
const None = -1

// Net is what some changes of one key come to: a delete, an insert and an update, each if it is there, in that order.
type Net struct {
	// Exists is whether the key has a row afterwards.
	Exists bool
	// Each is the number of a change, or None. Deleted is the last delete, even of no row.
	Deleted, Inserted, Updated int
}

// NewNet returns the Net of no changes.
func NewNet(exists bool) Net { return Net{exists, None, None, None} }

// Apply adds the key's next change to net, under a number of the caller's, and returns what the change does.
func (u *Updates) Apply(net *Net, number int, change *batch.Meta) Action {
	action := u.Decide(net.Exists, change)
	switch action {
	case Insert:
		net.Exists, net.Inserted = true, number
	case Update:
		net.Updated = number
	case Delete:
		*net = Net{false, number, None, None}
	}
	return action
}
