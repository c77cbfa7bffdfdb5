package sinks

// Loader is a Sink that is written whole, and whose rows can be read before they are in place.
type Loader interface {
	// LoadSuffix returns what the name of the table that a load fills has beyond that of the table which it replaces.
	LoadSuffix(load int64) string
}
