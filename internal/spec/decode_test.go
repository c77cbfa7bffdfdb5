package spec

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

type sample struct {
	Pos    Pos
	Text   Text                 `yaml:"text"`
	List   []Text               `yaml:"list"`
	Map    Map[Text]            `yaml:"map"`
	Ports  Map[samplePort]      `yaml:"ports"`
	Either sampleChoice         `yaml:"either"`
	Every  Value[time.Duration] `yaml:"every" default:"1s"`
	Inner  sampleInline         `yaml:",inline"`
}

type sampleInline struct {
	Mode  string  `yaml:"mode" enum:"append,replace"`
	Count int32   `yaml:"count"`
	On    bool    `yaml:"on"`
	Share float64 `yaml:"share"`
	Size  Size    `yaml:"size"`
}

type samplePort struct {
	Value Text `yaml:"value" short:"true" required:"true"`
	Type  Text `yaml:"type"`
}

type sampleChoice struct {
	List []string
	Map  Map[string]
}

func (c *sampleChoice) Forms() []any { return []any{&c.List, &c.Map} }

func decodeSample(text string) (sample, error) {
	var s sample
	env := map[string]string{"HOST": "db.internal", "SECRET": "hunter2"}
	err := Decode("f", []byte(text), &s, func(name string) string { return env[name] })
	return s, err
}

func TestValues(t *testing.T) {
	texts := func(s sample) any {
		var values []string
		for _, text := range s.List {
			values = append(values, text.Value)
		}
		for _, entry := range s.Map {
			values = append(values, entry.Key.Value+"="+entry.Value.Value)
		}
		return strings.Join(values, " ")
	}
	for _, c := range []struct {
		yaml string
		get  func(sample) any
		want any
	}{
		{"list: [NULL, TRUE, 1.50, 007, 1_000, ~, '', :LKP.x(a), it's]", texts, "NULL TRUE 1.50 007 1_000 ~  :LKP.x(a) it's"},
		{"{list: [host:6379, 10.0.0.1:1, 08:00:10, c], map: {a: b:1}}", texts, "host:6379 10.0.0.1:1 08:00:10 c a=b:1"},
		{"list: :LKP.x(a, b)", texts, ":LKP.x(a, b)"},
		{"list: a || '\t' || b", texts, "a || '\t' || b"},
		{"list: it's fine # isn't it", texts, "it's fine"},
		{"list: f(x):' 00:00' # a comment", texts, "f(x):' 00:00'"},
		{"list: IIF(a,\n  b, c)", texts, "IIF(a, b, c)"},
		{"\ufefflist:\r\n  - a\r\n  - |\r\n    b\r\n    c\r\n", texts, "a b\nc\n"},
		{"%YAML 1.2\n---\nlist: a\n", texts, "a"},
		{"list: ['${HOST}:1', '${NONE:-x}', '${NONE:-}', '$${HOST}', $$p, '${1}']", texts, "db.internal:1 x  ${HOST} $$p ${1}"},
		{"either: &base {a: 1, b: 2}\nmap:\n  b: 3\n  <<: [*base, {a: 4, c: 5}]", texts, "a=1 c=5 b=3"},
		{"text: &t x\nlist: [*t, *t]", texts, "x x"},
		{"either: a", func(s sample) any { return s.Either.List }, []string{"a"}},
		{"either: {a: b}", func(s sample) any { return s.Either.Map[0].Value }, "b"},
		{"ports: {a: x}", func(s sample) any { return s.Ports[0].Value.Value.Value }, "x"},
		{"text: x", func(s sample) any { return s.Every }, Value[time.Duration]{Value: time.Second}},
		{"every: 1d12h", func(s sample) any { return s.Every }, Value[time.Duration]{Pos{"f", 1, 8}, 36 * time.Hour}},
		{"{mode: append, count: 1_000, on: True, share: 1e-3, size: 1.5GB}",
			func(s sample) any { return s.Inner }, sampleInline{"append", 1000, true, 0.001, 3 << 29}},
		{"size: 512", func(s sample) any { return s.Inner.Size }, Size(512)},
		{"list: ['a', \"b\", c]", func(s sample) any { return []byte{s.List[0].Quote, s.List[1].Quote, s.List[2].Quote} }, []byte{'\'', '"', 0}},
	} {
		s, err := decodeSample(c.yaml)
		if err != nil {
			t.Errorf("%q: %v", c.yaml, err)
		} else if got := c.get(s); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q gave %#v, want %#v", c.yaml, got, c.want)
		}
	}
}

// Each text has one X, whose place At must give.
func TestAt(t *testing.T) {
	for _, text := range []string{
		"text: X", "text:   a + X   \n", "text: éé + X # é", "map: {é: é}\ntext: a +\n\n    b + X",
		"text: 'it''s '' X'", "text: 'a\n  X'", `text: "a\"\n\t\\\u00e9\x41 X"`, "text: \"a \\\n   X\"",
		"text: |\n  X", "text: | # note\n  a\n\n    # b X\n", "text: >-\n  a\n  b\n\n  c X\nmode: append", "text: |2\n     a\n  X",
		"list: |\n  a\n  b\ntext: X", "{mode: append, text: a X}", "text: ${HOST} ${NONE:-} X", "list: &a a X\ntext: *a",
		"list: [\"\\u00e9\", 'a''b']  \ntext: X", "# é\r\ntext: |\r\n  a\r\n  X\r\n",
	} {
		before, _, _ := strings.Cut(text, "X")
		want := Pos{"f", 1 + strings.Count(before, "\n"), 1 + len([]rune(before[strings.LastIndex(before, "\n")+1:]))}
		s, err := decodeSample(text)
		if got := s.Text.At(strings.Index(s.Text.Value, "X")); err != nil || got != want {
			t.Errorf("%q: at %v, want %v; error %v", text, got, want, err)
		}
	}
	if s, _ := decodeSample("text: |\n  a +\n\nmode: append"); s.Text.At(len(s.Text.Value)) != (Pos{"f", 2, 6}) {
		t.Errorf("the end of a block is at %v", s.Text.At(len(s.Text.Value)))
	}
}

func TestProblems(t *testing.T) {
	bomb := "list: &a0 [x, x, x, x, x, x, x, x, x, x]\nmap:\n"
	for i := range 20 {
		bomb += fmt.Sprintf("  k%d: &a%d [%s]\n", i, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	const (
		comma  = "inside { } or [ ], YAML ends this value at its first comma; write "
		indent = "this line does not fit here; indent it, or the line above, like the fields or items beside it"
	)
	for _, c := range []struct{ yaml, want string }{
		{"txet: a\nmode: apend\ncount: 3000000000\non: yes\nshare: .nan\nsize: 4X\nevery: -1s", `f:1:1: unknown field "txet"; did you mean "text"?
f:2:7: mode cannot be "apend"; did you mean "append"?
f:3:8: count: "3000000000" is not a whole number of at most 32 bits
f:4:5: on: "yes" is neither true nor false
f:5:8: share: ".nan" is not a number
f:6:7: size: "4X" is not a size; write one such as 512MB or 4GB
f:7:8: every: "-1s" is not a duration; write one such as 500ms, 30s, 5m, 1h30m or 7d`},
		{"ports:\n  a: {type: x}\n  b: {valeu: x}", "f:2:6: a needs the field \"value\"\nf:3:7: unknown field \"valeu\"; did you mean \"value\"?"},
		{"text: [a]\nmap: a\nlist:\n", "f:1:7: text takes a single value, but this is a list\n" +
			"f:2:6: map takes a map of name: value, but this is a single value\nf:3:1: list has no value"},
		{"- a", "f:1:1: the file takes a map of name: value, but this is a list"},
		{"text: a\nlist: b\ntext: c", `f:3:1: "text" is given twice; the first is on line 1`},
		{"map:\n\ta: b", "f:2:1: YAML does not allow tabs here; indent with spaces"},
		{"map:\n  a: b\n c: d", "f:3:2: " + indent + `, and put ": " after a field's name`},
		{"map:\n  a: b\n   c: d", "f:3:4: " + indent},
		{"list: [a, b\ntext: c", "f:1:7: this [ is never closed"},
		{"map: {a: b\ntext: f(a, b)", "f:1:6: this { is never closed"},
		{"list:\n- a: b\n  a: c", `f:3:3: "a" is given twice; the first is on line 2; if a new item starts here, put "- " before it`},
		{"map: {r: ROUND(x, 2), s: f(y, 'a')}", "f:1:10: " + comma + `"ROUND(x, 2)"` + "\nf:1:26: " + comma + `"f(y, 'a')"`},
		{"ports: {a: {value: x, type: decimal(10,2)}}", "f:1:29: " + comma + `"decimal(10,2)"`},
		{"list: [f(a, b)]", "f:1:8: " + comma + `"f(a, b)"`},
		{"map: {a: ${HOST}/x}", `f:1:10: inside { } or [ ], YAML ends this value at its {; write "${HOST}/x"`},
		{"map: {a: s[1, 2]}", `f:1:10: inside { } or [ ], YAML ends this value at its [; write "s[1, 2]"`},
		{"text: 'a' || b", `f:1:7: YAML ends a value that starts with a quote at the closing quote; write "'a' || b"`},
		{"text: 'a' : b # c", `f:1:7: YAML ends a value that starts with a quote at the closing quote; write "'a' : b"`},
		{"text: a || ' #' || b", `f:1:7: YAML takes " #" for the start of a comment; write "a || ' #' || b"`},
		{"text: a || ': ' || b", `f:1:7: YAML takes ": " for the end of a field's name; write "a || ': ' || b"`},
		{"text: `a b` + 1", "f:1:7: a YAML value cannot start with `; write \"`a b` + 1\""},
		{"text: !ISNULL(a)\n", `f:1:7: a YAML value cannot start with !; write "!ISNULL(a)"`},
		{"map: {password: 'hunter2' x}",
			"f:1:17: YAML ends a value that starts with a quote at the closing quote; put the whole value in double quotes"},
		{"text: a ${NONE}", "f:1:9: the environment variable NONE is not set; set it, or write ${NONE:-default}"},
		{"count: ${SECRET}\nmode: ${SECRET}",
			"f:1:8: count: the value of ${SECRET} is not valid here\nf:2:7: mode cannot be \"${SECRET}\"; choose from append, replace"},
		{"list: &a [*a]", "f:1:11: no anchor of this name stands above; define it with &, or put the value in double quotes"},
		{"map: {<<: a}", "f:1:11: << merges maps, but this is a single value"},
		{"text: a\n---\ntext: b", "f:2:1: a file holds one YAML document; remove this line, or move what follows it"},
		{"# nothing\n", "f:1:1: the file is empty"},
		{"text: a\nlist: \xff", "f:2:1: this line is not UTF-8; save the file in that encoding"},
		{bomb, "f:6:11: the file holds more than 100000 values, counting each use of an alias; split it"},
		{"list: " + strings.Repeat("[", 10000), "f:1:71: lists and maps are nested more than 64 deep"},
		{strings.Repeat("- ", 10000), "f:1:129: lists and maps are nested more than 64 deep"},
		{strings.Repeat("# padding\n", 110000), "f:1:1: the file is larger than 1048576 bytes; split it"},
	} {
		if _, err := decodeSample(c.yaml); fmt.Sprint(err) != c.want {
			t.Errorf("%.80q gave\n%v\nbut should give\n%s", c.yaml, err, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"text: |\n  a\nlist: [a, 'b', \"c\\n\"]",
		"map: &m {a: f(b, c)}\neither: {<<: *m}", "? a\n: !!str ${HOST}\n---\n- >-\n  x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := decodeSample(text)
		for _, problem := range Problems(err) {
			if !problem.Set() && !strings.HasSuffix(problem.Message, "more problems") {
				t.Errorf("no place for %v", problem)
			}
		}
		for offset := range len(s.Text.Value) + 1 {
			if s.Text.Set() && s.Text.At(offset).Line < s.Text.Line {
				t.Errorf("offset %d is above its value", offset)
			}
		}
	})
}

func TestAManglingShowsNoSecret(t *testing.T) {
	for _, text := range []string{"password: !hunter2", "client_secret: !hunter2",
		`"token": !hunter2`, "password:\n  @hunter2", "url: !http://me:hunter2@host"} {
		err := Decode("f.yaml", []byte(text+"\n"), &struct{}{}, nil)
		if err == nil || !strings.Contains(err.Error(), "put the whole value in double quotes") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
