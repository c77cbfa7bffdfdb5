package deployment

import (
	"encoding/json"
	"maps"
	"strconv"
)

// migrate completes a checkpoint of format 1, which knew one store, and had fields for each kind of target.
func (c *Checkpoint) migrate(document []byte) error {
	var old struct {
		Warehouse                  string
		Outboxed, Delivered, Lease int64
		Spools                     map[string]int64
		Load                       struct{ Replacements map[string]string }
	}
	if err := json.Unmarshal(document, &old); err != nil {
		return err
	}
	c.Outbox, c.Bookmarks = Outbox{}, map[string]string{}
	if old.Warehouse != "" {
		c.Outbox["clickhouse"] = Delivery{Identity: old.Warehouse, Outboxed: old.Outboxed, Delivered: old.Delivered, Lease: old.Lease}
	}
	maps.Copy(c.Bookmarks, old.Load.Replacements)
	for step, length := range old.Spools {
		c.Bookmarks[step] = strconv.FormatInt(length, 10)
	}
	return nil
}
