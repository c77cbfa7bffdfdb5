package deployment

import "testing"

func TestAShardHasNotReceivedBeforeItsPartOfTheSendersTransaction(t *testing.T) {
	senders := []*Checkpoint{{Commit: 9, Joint: []int64{9, 5}}, {Commit: 4}}
	for commit, want := range map[int64]bool{4: false, 5: true, 6: true} {
		if got := (&Checkpoint{Commit: commit}).HasReceived(1, senders); got != want {
			t.Errorf("at commit %d: %v", commit, got)
		}
	}
}
