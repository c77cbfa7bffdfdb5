package sources

import (
	"context"
	"fmt"
	"io"

	"streamer/internal/batch"
	"streamer/schemas"
	"streamer/schemas/avro"
)

// planAvro treats the files' schemas as versions of one, the last file's being the latest.
func (f *File) planAvro(ctx context.Context) error {
	var versions []avro.Version
	err := f.eachStart(ctx, func(path string, content io.Reader) error {
		container, err := avro.OpenContainer(content)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		versions = append(versions, avro.Version{Name: path, Schema: container.Schema})
		return nil
	})
	if err != nil {
		return err
	}
	if f.layout, err = avro.LayoutOfVersions(versions); err != nil {
		return err
	}
	f.fields, f.ports, err = f.cfg.pickFields(f.layout.Ports())
	return err
}

// avroPart reads the records of one container file.
type avroPart struct {
	container        *avro.Container
	decoder, skipper *avro.Decoder
	block            []byte
	left, records    int64 // in the block, and passed in the file
	decoded          *batch.Batch
	converters       []*batch.Converter
	unfit            batch.Failures
	all              []int32
}

func (f *File) newAvroPart(path string, content io.Reader) (partReader, error) {
	container, err := avro.OpenContainer(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p := &avroPart{
		container: container, decoded: batch.New(f.fields),
		decoder: f.layout.Compile(container.Schema, f.fields, f.options.Zone).With(f.options.Nanos),
		skipper: f.layout.Compile(container.Schema, nil, nil),
	}
	p.decoder.Unit = f.options.Unit
	for i, field := range f.fields {
		p.converters = append(p.converters, f.options.Converter(field.Type, f.ports[i]))
	}
	return p, nil
}

func (p *avroPart) fill(r *FileReader) (err error) {
	if p.left == 0 {
		if len(p.block) > 0 {
			return fmt.Errorf("the Avro file is damaged: bytes are left after record %d", p.records)
		}
		p.block, p.left, err = p.container.Next()
		return err
	}
	p.decoded.Reset()
	for ; p.left > 0 && r.rows.Len() < batch.Size; p.left-- {
		if err := p.record(r); err != nil {
			return err
		}
	}
	p.all = batch.Sequence(p.all, r.rows.Len())
	for i, converter := range p.converters {
		r.convert(i, converter, p.decoded.Columns[i], p.all, &p.unfit)
	}
	return nil
}

func (p *avroPart) record(r *FileReader) error {
	p.records++
	var size int
	var bad *batch.RowError
	seen := p.records <= r.seen()
	if !seen {
		size, bad = p.decoder.Decode(p.block, p.decoded.Columns)
	}
	if seen || bad != nil {
		// Records have no frames, so one that cannot even be skipped hides where the next begins.
		var damage *batch.RowError
		if size, damage = p.skipper.Decode(p.block, nil); damage != nil {
			return fmt.Errorf("the Avro file is damaged at record %d: %s", p.records, damage.Message)
		}
	}
	if bad != nil {
		schemas.NullRow(p.decoded.Columns, r.rows.Len())
	}
	if !seen {
		r.endRow(p.records, p.block[:size], bad)
	}
	p.block = p.block[size:]
	return nil
}
