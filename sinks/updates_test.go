package sinks

import (
	"testing"

	"streamer/internal/batch"
)

func TestChangesOfAKeyComeToTheirNet(t *testing.T) {
	changes := map[rune]batch.Meta{'i': {Flag: batch.FlaggedInsert}, 'u': {Flag: batch.FlaggedUpdate}, 'p': {}, 'd': {Change: batch.Delete}}
	letters := [...]byte{Insert: 'I', Update: 'U', Delete: 'D', Ignore: '-', Reject: '!'}
	for _, c := range []struct {
		updates          Updates
		exists           bool
		changes, actions string
		want             Net
	}{
		{Updates{}, false, "uip", "IUU", Net{true, None, 0, 2}},
		{Updates{}, true, "idd", "UDD", Net{false, 2, None, None}},
		{Updates{OnMissing: Skip}, false, "upiup", "--IUU", Net{true, None, 2, 4}},
		{Updates{OnExisting: Skip}, true, "ipudp", "--UDI", Net{true, 3, 4, None}},
		{Updates{OnMissing: DeadLetterRow, OnExisting: DeadLetterRow}, false, "udiiudu", "!DI!UD!", Net{false, 5, None, None}},
	} {
		net, actions := NewNet(c.exists), ""
		for number, change := range c.changes {
			actions += string(letters[c.updates.Apply(&net, number, new(changes[change]))])
		}
		if actions != c.actions || net != c.want {
			t.Errorf("%s with %+v: %s and %+v, want %s and %+v", c.changes, c.updates, actions, net, c.actions, c.want)
		}
	}
}
