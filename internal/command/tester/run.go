package tester

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/preview"
	"streamer/internal/sources"
	"streamer/internal/spec"
	"streamer/internal/suggest"
	"streamer/operators"
	"streamer/topology"
)

// Result is the outcome of one case.
type Result struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Case   string `json:"case"`
	Passed bool   `json:"passed"`
	// Variation says how the case was run, if it passes in the plain way and fails in this one.
	Variation   string       `json:"variation,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// Run runs the cases of a topology, and reports each. With a text in only, it runs
// the cases whose name holds it. Its error has the mistakes in the two files; cases that have none still run.
func Run(ctx context.Context, path, only string, report func(Result)) error {
	// Loaded here too, so that a missing topology is not blamed on its cases.
	t, err := topology.Load(path, topology.Options{})
	if err != nil {
		return spec.Sorted(err)
	}
	doc, err := readDocument(testFileOf(path))
	if err != nil {
		return spec.Sorted(err)
	}
	var problems []error
	for _, c := range doc.Cases {
		if !strings.Contains(c.Name.Value, only) {
			continue
		}
		r := &caseRun{doc: doc, testCase: &c, setup: c.Setup.over(doc.Setup)}
		result, err := r.run(ctx, t)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for _, problem := range spec.Problems(err) {
			problems = append(problems, problem.Errorf("%s", r.relocate(problem.Message)))
		}
		if err == nil {
			report(result)
		}
	}
	return spec.Sorted(errors.Join(problems...))
}

// caseRun is one case being run.
type caseRun struct {
	*testCase
	standIns
	doc   *document
	setup setup
	plan  *topology.Plan
	now   time.Time
}

func (r *caseRun) run(ctx context.Context, declared *topology.Topology) (result Result, err error) {
	r.standIns = standIns{files: map[string]string{}, rows: map[string]*given{}}
	if r.dir, err = os.MkdirTemp("", "streamer-test-"); err != nil {
		return result, err
	}
	defer os.RemoveAll(r.dir)
	if err := r.makePlan(ctx, declared); err != nil {
		return result, err
	}
	result = Result{File: r.Name.File, Line: r.Name.Line, Case: r.Name.Value}
	for _, v := range r.variations() {
		if result.Differences, err = r.attempt(ctx, v); err != nil || len(result.Differences) > 0 {
			result.Variation = v.String()
			return result, err
		}
	}
	result.Passed = true
	return result, nil
}

func (r *caseRun) makePlan(ctx context.Context, declared *topology.Topology) error {
	params, known := map[string]string{}, declared.ParamNames()
	for _, param := range r.setup.Params {
		name := param.Key
		if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name.Value) }) {
			return name.Errorf("the topology has no param %q%s", name.Value, suggest.Hint(name.Value, known))
		}
		params[name.Value] = param.Value.Value
	}
	t, err := topology.Load(declared.Path, topology.Options{Params: params})
	if err != nil {
		return err
	}
	if r.now = time.Now(); r.setup.Now.Set() {
		if r.now, err = sources.ParseTime(r.setup.Now.Value, t.Zone); err != nil {
			return r.setup.Now.Errorf("now: %v", err)
		}
	}
	if err := r.prepare(t, r.doc, r.testCase, r.setup.Given); err != nil {
		return err
	}
	if r.plan, err = t.Plan(ctx, topology.Catalog{Inputs: r.files}); err != nil {
		return err
	}
	problems := []error{r.checkPorts(r.plan)}
	for _, expectation := range r.Expect {
		if err := preview.CheckShown(r.plan, expectation.Key.Value); err != nil {
			problems = append(problems, expectation.Key.Errorf("%v", err))
		}
	}
	return errors.Join(problems...)
}

// variation is one way to run a case. The zero value is the plain way.
type variation struct {
	batchSize, shards int
	seed              uint64 // of the commits, crashes and turns; 0 is none
}

func (v variation) String() string {
	switch {
	case v.seed > 0:
		return fmt.Sprintf("on %d shard(s), with commits and crashes between rows (seed %d)", v.shards, v.seed)
	case v.batchSize > 0:
		return "one row at a time"
	}
	return ""
}

// variations returns the ways to run the case that must all give one answer.
func (r *caseRun) variations() []variation {
	merges := slices.ContainsFunc(r.plan.Nodes, func(n *operators.Node) bool { return len(n.Inputs) > 1 })
	shards := 3
	if r.plan.DependsOnArrival() {
		shards = 1
	}
	all := []variation{{}}
	if r.Vary && (shards > 1 || !merges) {
		all = append(all, variation{batchSize: 1})
		for seed := range uint64(3) {
			all = append(all, variation{batchSize: 2, shards: shards, seed: seed + 1})
		}
	}
	return all
}

func (r *caseRun) attempt(ctx context.Context, v variation) (differences []Difference, err error) {
	zone := r.plan.Env.NewZone()
	options := preview.Options{
		Show: r.Expect.Keys(), Now: r.now, BatchSize: v.batchSize, Shards: v.shards,
		Amend: func(source *topology.Source, rows *batch.Batch) { r.amend(source, rows, zone) },
	}
	if v.seed > 0 {
		options.Chance = rand.New(rand.NewPCG(v.seed, 0))
	}
	results, failure := preview.Run(ctx, r.plan, options)
	switch err := errors.Join(r.problems...); {
	case err != nil:
		return nil, err
	case failure == nil && r.Fails.Set():
		return []Difference{{Error: fmt.Sprintf("the run did not fail with %q", r.Fails.Value)}}, nil
	case failure != nil && r.Fails.Set() && strings.Contains(failure.Error(), r.Fails.Value):
		return nil, nil
	case failure != nil:
		return []Difference{{Error: "the run failed: " + r.relocate(failure.Error())}}, nil
	}
	var problems []error
	for _, expectation := range r.Expect {
		step := expectation.Key.Value
		rows, ordered := expectation.Value.rows()
		patterns, err := newPatterns(step, rows, results.Rows[step].Ports, zone)
		if problems = append(problems, err); err != nil {
			continue
		}
		for _, d := range compare(patterns, results.Rows[step], ordered && v == variation{}) {
			d.Step, d.Got = step, JSON(r.relocate(string(d.Got)))
			differences = append(differences, d)
		}
	}
	for _, letter := range results.DeadLetters {
		if r.Expect.Find(letter.Step+"."+operators.ErrorsRoute) == nil {
			differences = append(differences, Difference{Step: letter.Step, Got: JSON(letter.Row), Error: r.relocate(letter.Message)})
		}
	}
	return differences, errors.Join(problems...)
}
