package clickhouse

import "strconv"

// LoadSuffix implements sinks.Loader.
func (*sink) LoadSuffix(load int64) string { return loadingInfix + strconv.FormatInt(load, 10) }
