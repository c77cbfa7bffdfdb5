package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
)

const smallRows = 1000

var notInFileName = regexp.MustCompile(`\W+`)

// A group is one file in wide/, and one table. A row's neighbours are the others of its group.
type group struct {
	name   string
	chains []chain
}

// A chain is a topology, with the rows that time commands on it, one after the other.
// Its texts may hold the names in job.expand, and those of inputs, each as ${NAME}.
type chain struct {
	First row   `yaml:",inline"`
	Then  []row `yaml:"then"`
	// OneIn cuts the large input to this part, so that the whole table takes minutes.
	OneIn int    `yaml:"one_in"`
	Setup string `yaml:"setup"` // SQL
	// Steps are those of job.yaml. Files are others beside it.
	Steps string            `yaml:"steps"`
	Files map[string]string `yaml:"files"`
	Cold  bool              `yaml:"cold"` // the topics are read from the disk
}

// A row times one command of streamer.
type row struct {
	Name    string `yaml:"name"`
	Command string `yaml:"command"` // by default, a run of job.yaml
	// Before and After are commands that are not timed.
	Before []string `yaml:"before"`
	After  []string `yaml:"after"`
	// Spoil is SQL that makes the tables wrong first, so that a command that did nothing would fail.
	Spoil string `yaml:"spoil"`
	// The queries Got and Want must give the same rows at the end.
	Got  string `yaml:"got"`
	Want string `yaml:"want"`
	// Constant says that the command does not read the input, and so has no cost a byte.
	Constant bool `yaml:"constant"`
	// Reason is shown if the row costs much more than its neighbours.
	Reason string `yaml:"reason"`
}

func (g group) key(r row) string { return g.name + "/" + r.Name }
func (c chain) rows() []row      { return append([]row{c.First}, c.Then...) }

func readGroups() (groups []group, err error) {
	for _, name := range []string{"operators", "sources", "targets", "shapes", "commands"} {
		g, path := group{name: name}, "test/bench/wide/"+name+".yaml"
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalWithOptions(text, &g.chains, yaml.Strict()); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		groups = append(groups, g)
	}
	return groups, nil
}

func runWide(ctx context.Context, s *stack, opts options, b *book) (failures error) {
	groups, err := readGroups()
	if err != nil {
		return err
	}
	w, chosen := wide{stack: s, opts: opts, sizes: map[int]*wideSize{}}, 0
	for _, g := range groups {
		for _, c := range g.chains {
			if ctx.Err() != nil || !slices.ContainsFunc(c.rows(), func(r row) bool { return opts.rows.MatchString(g.key(r)) }) {
				continue
			}
			chosen++
			// One row's failure should not cost the figures of the others.
			if err := w.measure(ctx, g, c, b); err != nil {
				log.Printf("%s failed", g.key(c.First))
				failures = errors.Join(failures, fmt.Errorf("%s: %w", g.key(c.First), err))
			}
		}
	}
	if chosen == 0 {
		return errors.New("no row matches -rows: see the files in test/bench/wide")
	}
	return errors.Join(failures, ctx.Err())
}

// wide is one run of the wide table.
type wide struct {
	stack *stack
	opts  options
	sizes map[int]*wideSize
}

func (w wide) measure(ctx context.Context, g group, c chain, b *book) error {
	small, err := w.repeat(ctx, c, smallRows)
	if err != nil {
		return err
	}
	records, large := w.opts.orders, small
	if !w.opts.full {
		records /= max(c.OneIn, 1)
	}
	if records > smallRows {
		if large, err = w.repeat(ctx, c, records); err != nil {
			return err
		}
	}
	for i, r := range c.rows() {
		result := wideResult{g.key(r), small[i], large[i]}
		log.Printf("%s, %s rows: %.2f s, %.2f s of CPU, %.0f MB", result.Row,
			count(large[i].Records), large[i].Seconds, large[i].CPU, large[i].PeakMB)
		if err := b.record(func(r *results) { r.addWide(result) }); err != nil {
			return err
		}
	}
	return nil
}

// repeat returns the cost of each of the chain's rows.
func (w wide) repeat(ctx context.Context, c chain, records int) (costs []cost, err error) {
	if w.sizes[records] == nil {
		if w.sizes[records], err = newWideSize(ctx, w.stack, records); err != nil {
			return nil, err
		}
	}
	size, samples := w.sizes[records], make([][]sample, len(c.rows()))
	var bytes int64
	for range w.opts.runsOr(1) {
		err := w.stack.inNewDatabase(ctx, func(db clickHouse) error {
			j := job{wide: w, size: size, db: db, dir: w.stack.path("job"), inputs: map[string]prepared{}}
			if err := j.prepare(ctx, c); err != nil {
				return err
			}
			for i, r := range c.rows() {
				u, err := j.time(ctx, r)
				if err != nil {
					return fmt.Errorf("%s, at %d rows: %w", r.Name, records, err)
				}
				samples[i] = append(samples[i], sample{usage: u})
			}
			bytes = j.inputBytes()
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, ofRow := range samples {
		cost := costOf(records, ofRow)
		cost.Bytes = bytes
		costs = append(costs, cost)
	}
	return costs, nil
}

// A job is one run of a chain, in an empty database and folder.
type job struct {
	wide
	size   *wideSize
	db     clickHouse
	dir    string
	inputs map[string]prepared
}

const (
	orderPorts = `{order_id: bigint not null, customer_id: bigint not null, product_id: integer not null, quantity: integer not null, ` +
		`unit_price: "decimal(12,2) not null", status: string not null, country: string not null, city: string not null, ` +
		`email: string not null, note: string, ordered_at: timestamp not null}`
	orderColumns = `order_id, customer_id, product_id, quantity, toInt64(unit_price * 100), status, country, city, email, ` +
		`ifNull(note, 'NULL'), toUnixTimestamp64Milli(ordered_at)`
)

// expand fills in each ${NAME}, and makes the inputs among them.
func (j job) expand(ctx context.Context, text string) (expanded string, failure error) {
	values := map[string]string{
		"RUN": j.db.Database, "ROWS": strconv.Itoa(j.size.records), "IN": j.size.views.Database, "DIR": j.dir,
		"PORTS": orderPorts, "COLUMNS": orderColumns,
		"STDOUT": fmt.Sprintf("file('%s/stdout', JSONAsString)", j.dir),
	}
	expanded = os.Expand(text, func(name string) string {
		if value, known := values[name]; known {
			return value
		}
		input, err := j.size.input(ctx, name)
		j.inputs[name], failure = input, errors.Join(failure, err)
		return input.name
	})
	return expanded, failure
}

func (j job) inputBytes() (bytes int64) {
	for _, input := range j.inputs {
		bytes += input.bytes
	}
	return bytes
}

func (j job) prepare(ctx context.Context, c chain) error {
	if err := errors.Join(os.RemoveAll(j.dir), os.Mkdir(j.dir, 0o755)); err != nil {
		return err
	}
	files := map[string]string{"job.yaml": "name: wide-${RUN}\nsteps:\n" + c.Steps}
	maps.Copy(files, c.Files)
	for name, text := range files {
		text, err := j.expand(ctx, text)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(j.dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	if c.Cold {
		for _, input := range j.inputs {
			if err := evict(j.stack.filesOf(input.name)); err != nil {
				return err
			}
		}
	}
	return j.execute(ctx, c.Setup)
}

func (j job) execute(ctx context.Context, script string) error {
	script, err := j.expand(ctx, script)
	if err != nil {
		return err
	}
	return j.db.execute(ctx, script)
}

func (j job) time(ctx context.Context, r row) (timed usage, err error) {
	if err := j.execute(ctx, r.Spoil); err != nil {
		return timed, err
	}
	for i, command := range slices.Concat(r.Before, []string{cmp.Or(r.Command, "run job.yaml --until-end")}, r.After) {
		args := strings.Fields(command)
		if j.opts.profile && i == len(r.Before) {
			args = append(args, "--cpu-profile", j.stack.path(notInFileName.ReplaceAllString(r.Name, "_")+".pprof"))
		}
		u, err := j.run(ctx, args)
		if err != nil {
			return timed, err
		} else if i == len(r.Before) {
			timed = u
		}
	}
	got, gotErr := j.expand(ctx, r.Got)
	want, wantErr := j.expand(ctx, r.Want)
	if err := errors.Join(gotErr, wantErr); err != nil {
		return timed, err
	}
	return timed, j.db.agree(ctx, got, want)
}

// run leaves the command's output in the file that ${STDOUT} reads.
func (j job) run(ctx context.Context, args []string) (usage, error) {
	for i := range args {
		var err error
		if args[i], err = j.expand(ctx, args[i]); err != nil {
			return usage{}, err
		}
	}
	stdout, err := os.Create(filepath.Join(j.dir, "stdout"))
	if err != nil {
		return usage{}, err
	}
	defer stdout.Close()
	c := j.stack.call(ctx, j.opts.binary, j.db, args...)
	c.Dir, c.Stdout = j.dir, stdout
	return c.run()
}
