package topology

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"streamer/internal/spec"
)

var update = flag.Bool("update", false, "write the generated parts of docs/")

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func requireCurrent(t *testing.T, path string, want []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(must(os.ReadFile(path))(t), want) {
		t.Errorf("%s is out of date; run: go test ./topology -update", path)
	}
}

func TestSchemaIsCurrent(t *testing.T) {
	requireCurrent(t, "../docs/topology.schema.json", must(jsonSchema())(t))
}

// Any page may ask for the table of the fields at a path, such as steps.source.
func TestFieldTablesAreCurrent(t *testing.T) {
	marker := regexp.MustCompile(`(?s)(<!-- fields: ?([\w.]*) ?-->\n).*?<!-- end -->`)
	for _, path := range must(filepath.Glob("../docs/*.md"))(t) {
		page := marker.ReplaceAllStringFunc(string(must(os.ReadFile(path))(t)), func(block string) string {
			parts := marker.FindStringSubmatch(block)
			names := strings.FieldsFunc(parts[2], func(r rune) bool { return r == '.' })
			return parts[1] + must(spec.FieldTable[document](names))(t) + "<!-- end -->"
		})
		requireCurrent(t, path, []byte(page))
	}
}

func firstExample(t *testing.T) string {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("../docs/topology.md"))(t)), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	return example
}

func TestFirstExamplePlans(t *testing.T) {
	if plan := must(planFiles(t, firstExample(t)))(t); len(plan.Targets) != 1 {
		t.Errorf("planned %d targets", len(plan.Targets))
	}
}

// judge returns what an independent validator and the parser each say of a topology.
func judge(t *testing.T, text string) (schemaErr, parserErr error) {
	parse := func(data []byte) any { return must(jsonschema.UnmarshalJSON(bytes.NewReader(data)))(t) }
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", parse(must(jsonSchema())(t))); err != nil {
		t.Fatal(err)
	}
	schemaErr = must(compiler.Compile("schema.json"))(t).Validate(parse(must(yaml.YAMLToJSON([]byte(text)))(t)))
	return schemaErr, spec.Decode("t.yaml", []byte(text), new(document), func(string) string { return "1" })
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	valid := map[string]bool{
		firstExample(t): true, wholeTopology: true, branching: true,
		"steps: []": false,
		"{name: a, steps: [{name: b, filtre: x}]}":                     false,
		"{name: a, steps: [{name: b, on_error: ignore}]}":              false,
		"{name: a, steps: [{name: b, expression: {ports: {c: [1]}}}]}": false,
		"{name: a, steps: [], shards: many}":                           false,
		"{name: a, steps: [], connections: {erp: {url: x}}}":           false,
		"{name: a, steps: [], shards: '${SHARDS}'}":                    true,
	}
	for text, want := range valid {
		if schemaErr, parserErr := judge(t, text); (schemaErr == nil) != want || (parserErr == nil) != want {
			t.Errorf("%s\nshould be valid: %t\nschema: %v\nparser: %v", text, want, schemaErr, parserErr)
		}
	}
}

func TestShippedTopologiesMeetTheSchema(t *testing.T) {
	checked := 0
	for _, pattern := range []string{"../test/bench/topologies/*.yaml", "../examples/*.yaml", "../examples/*/*.yaml"} {
		for _, path := range must(filepath.Glob(pattern))(t) {
			if text := string(must(os.ReadFile(path))(t)); strings.Contains(text, "\nsteps:") {
				if err := errors.Join(judge(t, text)); err != nil {
					t.Errorf("%s: %v", path, err)
				}
				checked++
			}
		}
	}
	if checked == 0 {
		t.Error("found no topologies")
	}
}

func jsonSchema() ([]byte, error) { return spec.JSONSchema[document]("streamer topology") }
