package lookup

import (
	"sync"
	"testing"
	"time"

	"streamer/internal/retry"
)

func TestHashes(t *testing.T) {
	w := online(t)
	set := func(key string, fields ...string) { w.must(w.Redis.HSet(t.Context(), w.table+key, fields).Err()) }
	set(":de:1", "name", "Tea", "price", "1.5")
	set(":de:2", "other", "x")
	set(":de:3", "name", "", "price", "")
	set(":de:4", "price", "free")
	w.must(w.Redis.Set(t.Context(), w.table+":de:5", "text", 0).Err())

	s := w.shard(`redis: "TABLE_:{shop}:{id}", match: {id: id, shop: shop}, ports: [name, price], types: {price: "decimal(5,2)"}`,
		"id integer, shop string")
	s.expect(`1,"de" | 2,"de" | 3,"de" | 1,"fr" | 1,null`, `"Tea",1.50 | null,null | "",null | - | -`)
	set(":de:1", "name", "Coffee")
	s.expect(`1,"de"`, `"Tea",1.50`)
	s.clock = s.clock.Add(2 * time.Minute)
	s.expect(`1,"de"`, `"Coffee",1.50`)

	_, err := s.find(`4,"de"`)
	expectError(t, err, `:de:4", field price: "free" is not a number`)
	_, err = s.find(`1,"fr" | 5,"de"`)
	expectError(t, err, `:de:5": the Redis server at`)
}

func TestHashesWaitForAServerThatIsDown(t *testing.T) {
	w := online(t)
	server := w.ownRedis()
	server.HSet("p:1", "name", "Tea")
	server.Close()
	s := w.shard(`redis: "p:{id}", match: {id: id}, ports: [name]`, "id integer")
	_, err := s.find("1")
	expectError(t, err, "cannot reach Redis")
	restart := sync.OnceValue(server.Restart)
	s.ctx = retry.Watch(t.Context(), func(string, error) error { return restart() })
	s.expect("1", `"Tea"`)
}
