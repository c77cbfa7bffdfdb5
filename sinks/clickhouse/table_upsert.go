package clickhouse

import (
	"context"
	"fmt"

	"streamer/internal/batch"
	"streamer/internal/retry"
)

// UnaskedRows implements sinks.Upserter.
func (s *sink) UnaskedRows(ctx context.Context, from, until int64) (rows int64, err error) {
	t := s.table
	if t.config.Mode.Set() || !t.in.Keyed || !t.feed.options.Created || t.in.Rebuild > 0 {
		return 0, nil
	}
	version := func(millis int64) string {
		return "toUInt128('" + batch.SourceVersion(millis, 0, 0).Big().String() + "')"
	}
	condition := fmt.Sprintf("%[1]s = %[2]d AND toUInt128(%[3]s) >= %[4]s AND toUInt128(%[3]s) < %[5]s",
		writerColumn, t.in.Writer, versionColumn, version(from), version(until))
	err = retry.Do(ctx, storeName, func() error {
		existing, err := s.client.Table(ctx, t.Name())
		if existing != nil {
			rows, err = (&contents{s.client, existing, t}).rowsWhere(ctx, condition)
		}
		return err
	})
	return rows, err
}
