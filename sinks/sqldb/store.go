package sqldb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/retry"
	"streamer/internal/sqldb"
	"streamer/sinks"
)

// store is one connection, as the outbox and the ledger see it.
type store struct{ db *sqldb.DB }

// Stores returns one for each connection that can be written. It calls no service.
func Stores(databases sqldb.Set) (stores sinks.Stores) {
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		if dialectOf(databases[name].Product()) != nil {
			stores = append(stores, store{databases[name]})
		}
	}
	return stores
}

func (s store) Name() string { return s.db.Name }
func (s store) Noun() string { return s.db.Product() + " database" }

// Identity is the database's name, since a feed must go on after a failover or a move to another server.
// One that only has the same name lacks the feed's cursors, which Compare finds.
func (s store) Identity(ctx context.Context) (name string, err error) {
	err = retry.Do(ctx, s.db.Name, func() error {
		return transact(ctx, s.db, readOnly, func(t *tx) {
			if t.row("SELECT "+t.database(), &name) && name == "" {
				t.refuse("connection %s names no database; add one to its URL", s.db.Name)
			}
		})
	})
	return s.db.Product() + " " + name, err
}

func (s store) OpenBlock(sealed []byte) (sinks.Block, error) {
	b, err := openBlock(sealed)
	if b == nil || b.Store != s.db.Name {
		return nil, err
	}
	return b, nil
}

func (s store) NewCourier(terms sinks.LeaseTerms, sender sinks.Sender) sinks.Courier {
	return &courier{db: s.db, terms: terms, sender: sender, swaps: map[sqldb.Name]string{},
		clashed: map[sqldb.Name]bool{}, updated: map[sqldb.Name]bool{}}
}

func (store) AwaitLease(context.Context, int64) error { return nil }

func (s store) OpenReplacement(plan json.RawMessage) (sinks.Replacement, error) {
	r := &replacement{db: s.db}
	if err := json.Unmarshal(plan, r); err != nil || r.Layout == nil {
		return nil, errors.New("the ledger holds a replacement that this streamer cannot read; use a newer streamer")
	}
	return r, nil
}

// sighting is as much of a table and of a shard's lane as a checkpoint keeps.
type sighting struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Storage string `json:"storage,omitempty"`
	incidents
	Replaced map[uint32]int64 `json:"replaced,omitempty"`
	// Lacking counts the rows of the Lane that the database has no record of.
	Lane    string `json:"lane,omitempty"`
	Lacking int64  `json:"lacking,omitempty"`
}

// Compare changes nothing. What it finds in the table's rows, the next delivery finds too, and enters in the account.
func (s store) Compare(ctx context.Context, qualified string, history sinks.History, _ time.Time) (sinks.Finding, error) {
	var before sighting
	if seen := history.Latest.Seen; seen != nil {
		if err := json.Unmarshal(seen, &before); err != nil {
			return sinks.Finding{}, retry.Permanent(fmt.Errorf("the checkpoint is damaged: %w", err))
		}
	}
	name, _ := s.db.Unqualify(qualified)
	at, err := s.db.Locate(ctx, sqldb.ParseName(name))
	now := sighting{Name: qualified, ID: at.ID}
	if err == nil && at.Exists {
		err = transact(ctx, s.db, usualPatience, func(t *tx) { now.take(t, at.Name, parsePlace(history.LastBlock), before) })
	}
	if _, dropped := errors.AsType[droppedError](err); dropped {
		at.Exists = false
	} else if err != nil {
		return sinks.Finding{}, err
	}
	found := now.judge(before, at.Exists)
	if history.Rows == 0 && found.Verdict > sinks.Edited {
		found = sinks.Finding{Verdict: sinks.Edited} // what has gone is not the shard's
	}
	found.Seen, _ = json.Marshal(now) // it holds nothing that can fail
	found.Same = now.ID == before.ID
	return found, nil
}

func (now *sighting) take(t *tx, name sqldb.Name, delivered place, before sighting) {
	found := t.open(name)
	a := t.keptAccount(name)
	if t.err != nil {
		return
	}
	switch now.Storage = a.storageOf(t, found); now.Storage {
	case a.Storage:
	case before.Storage:
		a.incidents = before.incidents
	default:
		if a.Rows > 0 {
			a, _ = t.account(name, forUpdate)
			a.audit(t, found)
		}
	}
	var at cursor
	if delivered.Lane != "" && t.describe(t, beside(name, cursorsTable)) != nil {
		at, _ = t.cursor(name, delivered.Lane, "")
	}
	now.incidents, now.Lane, now.Lacking = a.incidents, delivered.Lane, max(at.reached, delivered.Reached)-at.received
	now.Replaced = a.Replaced
}

func (now *sighting) replacedByAnother(before sighting) bool {
	for writer, times := range now.Replaced {
		if times > before.Replaced[writer] && !isLaneOf(now.Lane, writer) {
			return true
		}
	}
	return false
}

func (now *sighting) judge(before sighting, exists bool) sinks.Finding {
	if now.Lane != before.Lane {
		before.Lacking = 0
	}
	found := sinks.Finding{Verdict: sinks.Lost, Cause: now.Cause, Missing: now.Missing, Emptied: now.Emptied}
	switch {
	case before.ID == "", now.ID != before.ID && now.Name != before.Name:
		return sinks.Finding{Verdict: sinks.Edited, Emptied: !exists}
	case !exists:
		return sinks.Finding{Verdict: sinks.Lost, Cause: "it has been dropped", Emptied: true}
	case now.ID != before.ID:
		return sinks.Finding{Verdict: sinks.Lost, Cause: "its name stands for a table of another schema now"}
	case now.Losses > before.Losses:
		return found
	case now.replacedByAnother(before):
		return sinks.Finding{Verdict: sinks.Lost, Cause: "a rebuild or a load of another topology has replaced its rows", Emptied: true}
	case now.Lacking > before.Lacking:
		return sinks.Finding{Verdict: sinks.Lost, Missing: now.Lacking - before.Lacking,
			Cause: "its database is as it was some time ago, or is another one, or has lost its table " + cursorsTable}
	case now.Doubts > before.Doubts:
		found.Verdict = sinks.Doubtful
		return found
	}
	return sinks.Finding{Verdict: sinks.Intact}
}
