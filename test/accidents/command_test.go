package accidents

import (
	"slices"
	"strconv"
	"strings"
)

// command is a call of the binary, without its file and params. A flag and its value are one item.
type command struct {
	verb  string
	flags []string
}

var runToEnd = command{verb: "run"}.with("--until-end")

func (c command) String() string { return strings.Join(append([]string{c.verb}, c.flags...), " ") }

func (c command) has(flag string) bool { return slices.Contains(c.flags, flag) }

func (c command) with(flags ...string) command {
	for _, flag := range flags {
		if flag = strings.Replace(flag, "=", " ", 1); !c.has(flag) {
			c.flags = append(slices.Clip(c.flags), flag)
		}
	}
	return c
}

// values returns what follows each use of a flag, taken apart at commas.
func (c command) values(name string) (values []string) {
	for _, flag := range c.flags {
		if value, found := strings.CutPrefix(flag, name+" "); found {
			values = append(values, strings.Split(value, ",")...)
		}
	}
	return values
}

// edge returns the offset that --from or --to gives for a partition.
func (c command) edge(name string, partition int, otherwise int64) int64 {
	for _, value := range c.values(name) {
		if text, found := strings.CutPrefix(value, strconv.Itoa(partition)+":"); found {
			if offset, err := strconv.ParseInt(text, 10, 64); err == nil {
				return offset
			}
		}
	}
	return otherwise
}

func (c command) arguments(file string, d definition) []string {
	arguments := slices.Concat(strings.Fields(c.verb), []string{file}, strings.Fields(strings.Join(c.flags, " ")), d.params())
	if c.verb == "reset" {
		arguments = append(arguments, "--yes")
	}
	return arguments
}
