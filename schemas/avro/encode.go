package avro

import (
	"fmt"
	"slices"

	"github.com/linkedin/goavro/v2"

	"streamer/batch"
)

// Encoder writes rows in a schema's binary encoding. It serves one goroutine.
type Encoder struct {
	codec *goavro.Codec
	names plainNames
	root  *origin
}

// An origin says where the value of a field comes from.
type origin struct {
	*shape
	name, path string
	columns    []int // at or under it
	fields     []*origin
	// fallback stands in for a NULL that the field cannot hold, and for a port that is absent.
	fallback    any
	hasFallback bool
	// The maps that goavro reads are used again for every row.
	record, branch map[string]any
	branchName     string
}

// InputPorts lists the ports that an Encoder takes: those of Ports, with NULL allowed where there is a default.
func (l *Layout) InputPorts() batch.Schema { return l.root.ports(nil, "", false, true) }

// NewEncoder returns an encoder of rows with these ports, each of which has the kind that InputPorts gives it.
// The layout is from NewLayout.
func (l *Layout) NewEncoder(ports batch.Schema) (*Encoder, error) {
	e := &Encoder{names: plainNames{}}
	var err error
	if e.codec, err = e.names.codec(l.root.declared); err != nil {
		return nil, fmt.Errorf("the schema cannot be written: %w", err)
	}
	if e.root, err = e.origin(&slot{shape: l.root}, "", ports); err != nil {
		return nil, err
	}
	return e, e.root.checkSupplied()
}

func (e *Encoder) origin(s *slot, path string, ports batch.Schema) (o *origin, err error) {
	o = &origin{shape: s.shape, name: s.name, path: portName(path), record: map[string]any{}}
	if s.declared.kind == kindUnion && s.schema.kind != kindUnion {
		o.branch, o.branchName = map[string]any{}, e.names.of(s.schema)
	}
	if o.hasFallback = s.fallback != nil; o.hasFallback {
		if o.fallback, err = e.names.fallback(s.fallback); err != nil {
			return nil, fmt.Errorf("the default of %q cannot be written: %w", path, err)
		}
	}
	if column := slices.IndexFunc(ports, func(p batch.Port) bool { return p.Name == o.path && !p.Hidden }); column >= 0 && s.form != asFields {
		o.columns = []int{column}
	}
	for _, inner := range s.slots {
		f, err := e.origin(inner, join(path, inner.name), ports)
		if err != nil {
			return nil, err
		}
		o.fields, o.columns = append(o.fields, f), append(o.columns, f.columns...)
	}
	return o, nil
}

func (o *origin) checkSupplied() error {
	switch {
	case len(o.columns) == 0 && (o.hasFallback || o.nullable):
		return nil
	case len(o.columns) == 0 && o.form != asFields:
		return fmt.Errorf("there is no column for the field %q, which has no default and cannot be null", o.path)
	}
	for _, f := range o.fields {
		if err := f.checkSupplied(); err != nil {
			return err
		}
	}
	return nil
}

// Encode appends one row.
func (e *Encoder) Encode(dst []byte, columns []*batch.Column, row int) ([]byte, *batch.RowError) {
	native, unfit := e.field(e.root, columns, row)
	if unfit != nil {
		return dst, unfit
	}
	out, err := e.codec.BinaryFromNative(dst, native)
	if err != nil {
		return dst, &batch.RowError{Code: batch.CodeConversion, Message: err.Error()}
	}
	return out, nil
}

func (e *Encoder) field(o *origin, columns []*batch.Column, row int) (native any, err *batch.RowError) {
	null := !slices.ContainsFunc(o.columns, func(i int) bool { return !columns[i].IsNull(row) })
	switch {
	case null && o.hasFallback && (len(o.columns) == 0 || !o.nullable && o.form != asFields):
		return o.fallback, nil
	case null && o.nullable:
		return nil, nil
	case o.form == asFields:
		for _, f := range o.fields {
			if o.record[f.name], err = e.field(f, columns, row); err != nil {
				if null && o.hasFallback {
					return o.fallback, nil
				}
				return nil, err
			}
		}
		native = o.record
	default:
		if native, err = e.value(o.shape, columns[o.columns[0]], row); err != nil {
			return nil, &batch.RowError{Code: err.Code, Message: fmt.Sprintf("field %q: %s", o.path, err.Message)}
		}
	}
	if o.branch == nil {
		return native, nil
	}
	o.branch[o.branchName] = native
	return o.branch, nil
}

// value converts what is in a column, without the union that makes it nullable.
func (e *Encoder) value(s *shape, c *batch.Column, row int) (any, *batch.RowError) {
	switch {
	case c.IsNull(row):
		return nil, &batch.RowError{Code: batch.CodeNull, Message: "it is NULL, which the schema does not allow"}
	case s.form == asScalar:
		return nativeScalar(s.schema, c, row)
	case s.form == asJSON:
		var tree any
		if err := unmarshal(c.Bytes(row), &tree); err != nil {
			tree = string(c.Bytes(row))
		}
		return e.fromJSON(s.schema, tree, 0)
	}
	items, entries := []any{}, map[string]any{}
	for i := int(c.Spans[row].Start); i < int(c.Spans[row].End); i++ {
		var item any
		if !c.Items.IsNull(i) || !s.items.nullable {
			var err *batch.RowError
			if item, err = e.value(s.items, c.Items, i); err != nil {
				return nil, err
			}
			if s.items.declared != s.items.schema {
				item = goavro.Union(e.names.of(s.items.schema), item)
			}
		}
		if c.Keys != nil {
			entries[string(c.Keys.Bytes(i))] = item
		} else {
			items = append(items, item)
		}
	}
	if c.Keys != nil {
		return entries, nil
	}
	return items, nil
}
