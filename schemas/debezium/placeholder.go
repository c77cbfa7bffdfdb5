package debezium

import (
	"crypto/md5" //nolint:gosec // It names a value as Java's UUID.nameUUIDFromBytes does, and guards nothing.
	"encoding/base64"
	"encoding/hex"
	"encoding/json"

	"github.com/google/uuid"

	"streamer/internal/batch"
)

// Placeholders returns the values that stand for an unchanged large value in a port of this type,
// as batch.Column.AppendValue writes them.
func Placeholders(placeholder string, t batch.Type) (values [][]byte) {
	if storage := t.Storage(); storage != batch.InBytes && storage != batch.InItems {
		return nil
	}
	raw := []byte(placeholder)
	id := uuid.UUID(md5.Sum(raw)) //nolint:gosec // As above.
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	quoted, encoded := string(batch.AppendJSONString(nil, raw)), base64.StdEncoding.EncodeToString(raw)
	numbers, _ := json.Marshal([]rune(placeholder))
	// Bytes may travel as text, and arrays and maps have forms of their own.
	for _, form := range []string{
		placeholder, encoded, base64.URLEncoding.EncodeToString(raw), hex.EncodeToString(raw), string(numbers),
		"[" + quoted + "]", `["` + encoded + `"]`, `["` + id.String() + `"]`, "{" + quoted + ":" + quoted + "}",
	} {
		if c := batch.NewColumn(t); c.AppendParsed([]byte(form), nil) == nil {
			values = append(values, c.AppendValue(nil, 0))
		}
	}
	return values
}
