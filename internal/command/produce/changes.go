package produce

import (
	"context"
	"fmt"

	"streamer/internal/batch"
	"streamer/internal/sources"
	"streamer/internal/spec"
	"streamer/schemas"
)

// planChanges returns the input of a file that starts with a Debezium event, and nil for any other.
func planChanges(options Options) *input {
	file, err := sources.PlanLines(spec.Text{Value: options.File})
	if err != nil {
		return nil
	}
	lines, err := file.Open(context.Background())
	if err != nil {
		return nil
	}
	defer lines.Close()
	if _, _, err := lines.Read(); err != nil || !schemas.IsChangeEvent(lines.Raw(0)) {
		return nil
	}
	in := &input{file: file, verbatim: true}
	if len(options.Key) > 0 {
		in.changeKey = newChangeKey(options.Key)
	}
	return in
}

// changeKey makes the record keys of Debezium events.
type changeKey struct {
	names   []string
	decoder *schemas.JSONDecoder
	found   *batch.Batch // the key in after, the key in before, and op
}

func newChangeKey(names []string) *changeKey {
	var ports batch.Schema
	for _, image := range []string{"after.", "before."} {
		for _, name := range names {
			ports = append(ports, batch.Port{Name: image + name, Type: batch.Of(batch.String)})
		}
	}
	ports = append(ports, batch.Port{Name: "op", Type: batch.Of(batch.String)})
	k := &changeKey{names: names, decoder: schemas.NewJSONDecoder(ports, schemas.TextOptions{}), found: batch.New(ports)}
	k.decoder.Verbatim = true
	return k
}

// append returns nil for a truncate or a delete that has no key.
func (k *changeKey) append(dst, event []byte) ([]byte, error) {
	k.found.Reset()
	if bad := k.decoder.Fill(schemas.ConnectPayload(event), k.found.Columns); bad != nil {
		return nil, bad
	}
	image, op := k.found.Columns, string(k.found.Columns[2*len(k.names)].Bytes(0))
	if op == `"d"` {
		image = image[len(k.names):]
	}
	dst = append(dst, '{')
	for i, name := range k.names {
		if missing := image[i].IsNull(0); missing && (op == `"d"` || op == `"t"`) {
			return nil, nil
		} else if missing {
			return nil, fmt.Errorf("the event's after has no value for the key %q", name)
		}
		dst = append(append(append(batch.AppendJSONString(dst, []byte(name)), ':'), image[i].Bytes(0)...), ',')
	}
	dst[len(dst)-1] = '}'
	return dst, nil
}
