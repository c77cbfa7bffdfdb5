package engine

import (
	"slices"
	"testing"
)

func TestParcelsDoNotOvertakeWhatWentThroughKafka(t *testing.T) {
	c := newCrew("", nil, 3)
	sender, _ := c.join(t.Context(), 0)
	receiver, _ := c.join(t.Context(), 1)
	hand := func(number int64) bool { return sender.hand(1, parcel{news: []int64{number}}) }
	taken := func() (numbers []int64) {
		for p, found := receiver.take(); found; p, found = receiver.take() {
			numbers = append(numbers, p.news...)
		}
		return numbers
	}
	if sender.hand(2, parcel{}) || !hand(1) {
		t.Fatal("parcels are for members, and for no others")
	}
	first, _ := sender.emptyPipes()
	hand(2)
	second, traded := sender.emptyPipes()
	if len(second) != 1 || len(second[0].parcels) != 1 || second[0].parcels[0].news[0] != 2 || !traded {
		t.Fatalf("a closed pipe gave %v for Kafka", second)
	}
	hand(3)
	if receiver.openPipe(tokenIn(tokenRecord(first[0].token))); taken() != nil {
		t.Fatal("a token that has a parcel behind it in Kafka has opened the pipe")
	}
	hand(4)
	if receiver.openPipe(tokenIn(tokenRecord(second[0].token))); !slices.Equal(taken(), []int64{3, 4}) {
		t.Fatal("the last token has not let the parcels through in order")
	}
	if spills, _ := sender.emptyPipes(); spills != nil {
		t.Fatalf("an open pipe gave %v for Kafka", spills)
	}
}
