package schemas_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"streamer/internal/batch"
)

type object = map[string]any

// jsonText marks a value that a string column holds as JSON.
type jsonText struct{ value any }

type nesting int

const (
	inPorts nesting = iota
	inItems
	inText
)

// An oracle says what goavro's reading of a value should look like in columns. It holds the named types.
type oracle map[string]object

func newOracle(schema any) oracle {
	o := oracle{}
	var collect func(any)
	collect = func(tree any) {
		switch tree := tree.(type) {
		case []any:
			for _, inner := range tree {
				collect(inner)
			}
		case object:
			if slices.Contains([]any{"record", "enum", "fixed"}, any(fmt.Sprint(tree["type"]))) {
				o[lastName(tree["name"].(string))] = tree
			}
			for _, key := range []string{"type", "fields", "items", "values"} {
				collect(tree[key])
			}
		}
	}
	collect(schema)
	return o
}

func lastName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

func (o oracle) resolve(schema any) object {
	if name, ok := schema.(string); ok {
		if named := o[lastName(name)]; named != nil {
			return named
		}
		return object{"type": name}
	}
	return schema.(object)
}

func (o oracle) want(schema, native any, at nesting) any {
	if native == nil {
		return nil
	}
	if branches, ok := schema.([]any); ok {
		return o.wantUnion(branches, native.(object), at)
	}
	s := o.resolve(schema)
	switch s["type"] {
	case "record":
		if at == inItems {
			return jsonText{o.want(s, native, inText)}
		}
		fields := object{}
		for _, f := range s["fields"].([]any) {
			name := f.(object)["name"].(string)
			fields[name] = o.want(f.(object)["type"], native.(object)[name], at)
		}
		return fields
	case "array":
		items := []any{}
		for _, item := range native.([]any) {
			items = append(items, o.want(s["items"], item, max(at, inItems)))
		}
		return items
	case "map":
		entries := object{}
		for key, item := range native.(object) {
			entries[key] = o.want(s["values"], item, max(at, inItems))
		}
		return entries
	}
	logical, _ := s["logicalType"].(string)
	return wantScalar(logical, native)
}

func (o oracle) wantUnion(branches []any, native object, at nesting) any {
	branches = slices.DeleteFunc(slices.Clone(branches), func(b any) bool { return b == "null" })
	for name, value := range native {
		for _, branch := range branches {
			switch s := o.resolve(branch); {
			case len(branches) == 1:
				return o.want(s, value, at)
			case branchName(s) != name:
			case at == inText:
				return o.want(s, value, inText)
			default:
				return jsonText{o.want(s, value, inText)}
			}
		}
	}
	panic(fmt.Sprint("no branch of ", branches, " is ", native))
}

// branchName is goavro's key for a union's value.
func branchName(s object) string {
	if name, ok := s["name"].(string); ok {
		return name
	}
	if logical, ok := s["logicalType"].(string); ok && logical != "uuid" {
		return s["type"].(string) + "." + logical
	}
	return s["type"].(string)
}

func wantScalar(logical string, native any) any {
	switch v := native.(type) {
	case int32:
		return big.NewRat(int64(v), 1)
	case int64:
		for unit, at := range map[string]time.Time{"millis": time.UnixMilli(v), "micros": time.UnixMicro(v), "nanos": time.Unix(0, v)} {
			if strings.HasSuffix(logical, "timestamp-"+unit) {
				return wantScalar(logical, at.Truncate(time.Microsecond))
			}
		}
		return big.NewRat(v, 1)
	case float32:
		return float64(v)
	case time.Time:
		if logical == "date" {
			return v.UTC().Format(time.DateOnly)
		}
		return v.UTC().Format(time.RFC3339Nano)
	case time.Duration:
		return time.Time{}.Add(v).Format("15:04:05.999999")
	case []byte:
		switch le := binary.LittleEndian; logical {
		case "uuid":
			return uuid.UUID(v).String()
		case "duration":
			return fmt.Sprintf("P%dM%dDT%vS", le.Uint32(v), le.Uint32(v[4:]), float64(le.Uint32(v[8:]))/1000)
		}
		return base64.StdEncoding.EncodeToString(v)
	}
	return native
}

func parseJSON(text []byte) (tree any) {
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	return tree
}

func same(got, want any) bool {
	switch want := want.(type) {
	case jsonText:
		text, ok := got.(string)
		return ok && same(parseJSON([]byte(text)), want.value)
	case *big.Rat:
		number, _ := got.(json.Number)
		r, ok := new(big.Rat).SetString(string(number))
		return ok && r.Cmp(want) == 0
	case float64:
		number, _ := got.(json.Number)
		f, err := number.Float64()
		return err == nil && f == want || math.IsNaN(want) && got == "NaN"
	case []any:
		items, ok := got.([]any)
		return ok && slices.EqualFunc(items, want, same)
	case object:
		members, ok := got.(object)
		for key, value := range want {
			member, given := members[key]
			ok = ok && given && same(member, value)
		}
		return ok && len(members) == len(want)
	}
	return got == want
}

// checkRow compares every port with the field at its path.
func checkRow(t *testing.T, b *batch.Batch, row int, record any) {
	t.Helper()
	for i, port := range b.Ports {
		want := record
		for name := range strings.SplitSeq(port.Name, ".") {
			if want != nil {
				want = want.(object)[name]
			}
		}
		if got := b.Columns[i].AppendJSON(nil, row); !same(parseJSON(got), want) || want == nil && port.Type.NotNull {
			t.Fatalf("row %d, port %s %s: got %s, want %v", row, port.Name, port.Type, got, want)
		}
	}
}
