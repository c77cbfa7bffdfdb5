package script

import (
	"strings"
	"testing"

	"go.starlark.net/starlark"

	"streamer/internal/batch"
)

func runner(t *testing.T, body string) *Runner {
	t.Helper()
	compiled, err := Compile("seen = []\ndef transform(row):\n  " + strings.ReplaceAll(body, "\n", "\n  "))
	if err != nil {
		t.Fatal(err)
	}
	return compiled.Runner()
}

func TestMeteringKeepsTheMeaning(t *testing.T) {
	for body, want := range map[string]string{
		`x = 1 + 2 * 3 - (7 % 4) << 1 | 1`:                                               "9",
		`x = "%s-%d" % ("a", 2) + "ab"[1:] * 2 + 2 * "c"`:                                `"a-2bbcc"`,
		"a = [1]\nx = a\na += [2]":                                                       "[1, 2]",
		"x = {'k': 1}\nkeys = ['z', 'k']\nx[keys.pop()] += 2\nx['left'] = keys":          `{"k": 3, "left": ["z"]}`,
		"def f(a, b=1+1, *c, **d): return [a, b, c, d]\nx = f(1) + f(z=5, *[1, 2, 3])":   `[1, 2, (), {}, 1, 2, (3,), {"z": 5}]`,
		`x = sorted([i * i for i in range(4) if i % 2], key=lambda v: -v)`:               "[9, 1]",
		`x = ",".join(["{}!".format(1), "aXa".replace("X", "")]) + str(math.floor(1.5))`: `"1!,aa1"`,
	} {
		rows, failure := runner(t, body+"\nreturn {'x': x}").Transform(starlark.NewDict(0))
		if failure != nil || rows[0].String() != `{"x": `+want+"}" {
			t.Errorf("%s\ngave %v, %v; want %s", body, rows, failure, want)
		}
	}
}

func TestLimits(t *testing.T) {
	const big, shared = "s = 'x' * 100000\n", "l = ['x']\nfor i in range(60): l = [l, l]\n"
	for _, body := range []string{
		"while True: pass",
		"s = 'x' * 500000000",
		"s = 500000000 * [0]",
		"s = 'x'\nwhile True: s = s + s",
		"s = 'x'\nwhile True: s += s",
		"d = {'s': 'xx'}\nd['s'] *= 200000000",
		"l = [0]\nwhile True: l.extend(l)",
		"n = 3\nwhile True: n = n << 500",
		"list(range(2000000000))",
		"len(*range(2000000000))",
		"r = range(2000000000)\nlen(*r)",
		big + "s.replace('', s)",
		big + "s.join(s.elems())",
		big + "''.join([s] * 10000)",
		big + "('{0}' * 10000).format(s)",
		big + "('%(s)s' * 10000) % {'s': s}",
		big + "l = [s.upper() for i in range(10000)]",
		"l = [0] * 100000\nm = [l[:] for i in range(10000)]",
		shared + "str(l)",
		shared + "json.encode(l)",
		shared + "return {'l': l}",
		"l = []\nl.append(l)\nreturn {'l': l}",
	} {
		r := runner(t, "if not row: return None\n"+body)
		row := starlark.NewDict(1)
		if err := row.SetKey(starlark.String("go"), starlark.True); err != nil {
			t.Fatal(err)
		}
		if _, failure := r.Transform(row); failure == nil || failure.Code != batch.CodeLimit {
			t.Errorf("%s\ngave %v, want a limit", body, failure)
		}
		if _, failure := r.Transform(starlark.NewDict(0)); failure != nil {
			t.Errorf("%s\nspoilt the next row: %v", body, failure)
		}
	}
}

func TestRowsCannotAffectEachOther(t *testing.T) {
	if _, failure := runner(t, "seen.append(row)").Transform(starlark.NewDict(0)); failure == nil || !strings.Contains(failure.Message, "frozen") {
		t.Fatalf("got %v, want the global to be frozen", failure)
	}
}

func TestMistakes(t *testing.T) {
	for code, want := range map[string]string{
		"x = 1":                   "line 1: a script needs def transform(row), which returns None, a dict, or a list of dicts",
		"\ndef transform(row)\n":  "line 3: got newline, want ':'",
		"load('other.star', 'x')": "line 1: cannot load other.star: a script cannot load files; json and math are there already",
		"open('data.csv')":        "line 1: undefined: open",
		"while True: pass":        "line 1: Starlark computation cancelled: it took more than 1000000 steps",
	} {
		if _, err := Compile(code); err == nil || err.Error() != want {
			t.Errorf("%q gave %v, want %s", code, err, want)
		}
	}
}
