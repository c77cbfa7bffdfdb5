package clickhouse

import (
	"context"
	"regexp"
	"strings"
)

// Storage is what holds for every table of a server.
type Storage struct {
	// AllYears is set when DateTime64 reaches from the year 1 to 9999, and not only from 1900 to 2299.
	AllYears bool
	// Settings has every setting that a MergeTree table can have, with its default.
	Settings map[string]string
}

const storageQuery = `SELECT toBool(toYear(fromUnixTimestamp64Micro(toInt64(253402300799000000), 'UTC')) = 9999) AS allYears,
	mapFromArrays(groupArray(name), groupArray(value)) AS settings FROM system.merge_tree_settings`

// Storage returns what holds for every table. It seldom has to ask.
func (c *Client) Storage(ctx context.Context) (*Storage, error) {
	server, err := c.Server(ctx)
	if err != nil {
		return nil, err
	}
	if known := server.storage.Load(); known != nil {
		return known, nil
	}
	found, err := Records[Storage](ctx, c, storageQuery)
	if len(found) == 0 {
		return &Storage{}, err
	}
	server.storage.Store(&found[0])
	return &found[0], err
}

// StoredAs is the columns of system.tables that tell one table from another of the same name.
type StoredAs struct {
	UUID  string
	Paths []string `json:"data_paths"`
}

const noUUID = "00000000-0000-0000-0000-000000000000"

var uuidInPath = regexp.MustCompile(`/store/[0-9a-f]{3}/([0-9a-f-]{36})/`)

// ID returns the table's UUID, or nothing in a database that gives none.
// An Overlay database, such as the embedded server's default, shows its tables' UUIDs only in their paths.
func (s StoredAs) ID() string {
	if s.UUID != noUUID {
		return s.UUID
	}
	if found := uuidInPath.FindStringSubmatch(strings.Join(s.Paths, " ")); found != nil {
		return found[1]
	}
	return ""
}
