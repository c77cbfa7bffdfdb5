package state

import "testing"

func TestReferencesNeverWrap(t *testing.T) {
	store := NewStore()
	table := store.Table("totals", "groups")
	table.pages = make([]page, maxPages-sparePages, maxPages) // as if these were in use
	table.cells.extend(len(table.pages), 0)
	if node := store.Full(); node != "" {
		t.Fatalf("%s is full too soon", node)
	}
	table.Put([]byte("a"), nil)
	if node := store.Full(); node != "totals" {
		t.Fatalf("the full node is %q", node)
	}

	table.cells.extend(maxPages-1-len(table.pages), 0)
	table.pages = table.pages[:maxPages-1]
	last := table.Put([]byte("b"), make([]byte, pageSize))
	if last.page() != maxPages-1 || string(table.Key(last)) != "b" {
		t.Fatalf("the last page's entry is at %d", last)
	}
	defer func() {
		if recover() == nil {
			t.Error("a table took more pages than a Ref can name")
		}
	}()
	table.Put([]byte("c"), make([]byte, pageSize))
}
