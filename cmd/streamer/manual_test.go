package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"streamer/test/testenv"
)

// page is one Markdown file of the manual.
type page struct {
	path   string
	prose  string // all but the blocks
	blocks []block
}

// block is fenced text.
type block struct {
	language, text string
	lead           string // the prose since the block before
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```\n")

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	p, leads := page{path: path}, fence.Split(string(text), -1)
	for i, parts := range fence.FindAllStringSubmatch(string(text), -1) {
		p.blocks = append(p.blocks, block{language: parts[1], text: parts[2], lead: leads[i]})
	}
	p.prose = strings.Join(leads, "")
	return p
}

func eachPage(t *testing.T, check func(*testing.T, page)) {
	root := testenv.Root(t)
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern))
		if len(paths) == 0 {
			t.Errorf("no page matches %s", pattern)
		}
		for _, path := range paths {
			t.Run(strings.TrimPrefix(path, root+"/"), func(t *testing.T) { check(t, readPage(t, path)) })
		}
	}
}

var (
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	link        = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func (p page) anchors() (anchors []string) {
	for _, parts := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(parts[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinksResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		for _, parts := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
			path, anchor := p.path, parts[2]
			if parts[1] != "" {
				path = filepath.Join(filepath.Dir(p.path), parts[1])
			}
			if _, err := os.Stat(path); err != nil {
				t.Error(err)
			} else if anchor != "" && !slices.Contains(readPage(t, path).anchors(), anchor) {
				t.Errorf("%s has no heading for #%s", path, anchor)
			}
		}
	})
}

func TestReadmeLinksEveryPage(t *testing.T) {
	root := testenv.Root(t)
	readme := readPage(t, filepath.Join(root, "README.md"))
	paths, _ := filepath.Glob(filepath.Join(root, "docs/*.md"))
	for _, path := range paths {
		if name := "docs/" + filepath.Base(path); !strings.Contains(readme.prose, "]("+name) {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

var (
	// A call ends with its line, or where the shell takes over.
	shownCall = regexp.MustCompile(`(?m)(?:^|^\$ |^ +|&& |bin/)streamer ([^\n#&|>;]*)`)
	quoted    = regexp.MustCompile(`"[^"\n]*"|'[^'\n]*'`)
	shownFlag = regexp.MustCompile(`(?:^|[ \[])--([a-z][a-z-]*)`)
)

// checkCalls finds the commands and flags in text that streamer does not have.
func checkCalls(t *testing.T, root *cobra.Command, text string) {
	t.Helper()
	for _, call := range shownCall.FindAllStringSubmatch(quoted.ReplaceAllString(text, "TEXT"), -1) {
		if strings.HasPrefix(call[1], "COMMAND") {
			continue
		}
		cmd, rest, err := root.Find(strings.Fields(call[1]))
		if err != nil || cmd.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
			t.Errorf("there is no command for: streamer %s", call[1])
			continue
		}
		cmd.InitDefaultHelpFlag()
		for _, flag := range shownFlag.FindAllStringSubmatch(call[1], -1) {
			if cmd.Flag(flag[1]) == nil {
				t.Errorf("%s has no flag --%s", cmd.CommandPath(), flag[1])
			}
		}
	}
}

// wholeRoot has the commands and flags that cobra adds when it runs.
func wholeRoot() *cobra.Command {
	root := new(app).root()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpFlag()
	root.InitDefaultVersionFlag()
	return root
}

func anyHasFlag(cmd *cobra.Command, name string) bool {
	return cmd.Flag(name) != nil || slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return anyHasFlag(sub, name) })
}

func TestShownCommandsExist(t *testing.T) {
	root := wholeRoot()
	eachPage(t, func(t *testing.T, p page) {
		for _, b := range p.blocks {
			if b.language == "sh" || b.language == "console" {
				checkCalls(t, root, b.text)
			}
		}
		for _, span := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
			checkCalls(t, root, span[1])
			if flag := shownFlag.FindStringSubmatch(span[1]); flag != nil && strings.HasPrefix(span[1], "--") && !anyHasFlag(root, flag[1]) {
				t.Errorf("no command has the flag --%s", flag[1])
			}
		}
	})
}

func TestEveryCommandIsListed(t *testing.T) {
	listed := readPage(t, filepath.Join(testenv.Root(t), "docs/commands.md")).prose
	for _, cmd := range new(app).root().Commands() {
		if !regexp.MustCompile("`" + cmd.Name() + "[ `]").MatchString(listed) {
			t.Errorf("docs/commands.md lacks %s", cmd.Name())
		}
	}
}
