package clickhouse

import (
	"regexp"
	"slices"
	"strings"
)

// Servers before 26 have some facts of a table only in its definition, which they print in one regular form.

const (
	quoted     = `'(?:[^'\\]|\\.)*'|` + backticked
	identifier = `(?:` + backticked + `|\w+)`
)

var (
	engineArgsPattern = regexp.MustCompile(`^\w+\(((?:` + quoted + "|[^)'`])*)\\)")
	targetPattern     = regexp.MustCompile(`^CREATE MATERIALIZED VIEW ` + identifier +
		`\.` + identifier + ` TO (` + identifier + `)\.(` + identifier + `)`)
	ttlPattern = regexp.MustCompile(` TTL (.+) SETTINGS `)
	// Quoted text is matched first, so that nothing inside it is taken for a constraint.
	checkPattern      = regexp.MustCompile(quoted + `|\bCONSTRAINT (` + identifier + `) CHECK `)
	projectionPattern = regexp.MustCompile(quoted + `|(, PROJECTION )`)
)

func (r *tableRecord) engineArgs() []string {
	if m := engineArgsPattern.FindStringSubmatch(r.EngineFull); m != nil {
		return SplitList(m[1])
	}
	return nil
}

func (r *tableRecord) ttl() string {
	if m := ttlPattern.FindStringSubmatch(r.EngineFull); m != nil {
		return m[1]
	}
	return ""
}

func (r *tableRecord) settings(defaults map[string]string) map[string]string {
	settings := map[string]string{}
	if i := strings.LastIndex(r.EngineFull, " SETTINGS "); i >= 0 && strings.HasSuffix(r.Engine, "MergeTree") {
		for _, name := range []string{plainWindowSetting, replicatedWindowSetting, WindowSecondsSetting} {
			settings[name] = defaults[name]
		}
		for _, setting := range SplitList(r.EngineFull[i+len(" SETTINGS "):]) {
			name, value, _ := strings.Cut(setting, " = ")
			settings[name] = Unquote(value)
		}
	}
	return settings
}

func (r *tableRecord) checks() (names []string) {
	for _, m := range checkPattern.FindAllStringSubmatch(r.Definition, -1) {
		if m[1] != "" {
			names = append(names, Unquote(m[1]))
		}
	}
	return names
}

func (r *tableRecord) projected() bool {
	return slices.ContainsFunc(projectionPattern.FindAllStringSubmatch(r.Definition, -1), func(m []string) bool { return m[1] != "" })
}

// target names the table that a materialized view writes to.
func (r *tableRecord) target() Name {
	if m := targetPattern.FindStringSubmatch(r.Definition); m != nil {
		return Name{Unquote(m[1]), Unquote(m[2])}
	}
	if strings.Trim(r.UUID, "0-") == "" {
		return Name{r.Database, ".inner." + r.Name}
	}
	return Name{r.Database, ".inner_id." + r.UUID}
}
