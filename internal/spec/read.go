package spec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"streamer/internal/suggest"
)

const (
	maxFileSize = 1 << 20
	maxLine     = 1 << 16
	maxDepth    = 64
	maxValues   = 100_000 // tokens as written, and values once aliases are expanded

	tooDeep  = "lists and maps are nested more than %d deep"
	tooLarge = "the file holds more than %d values, counting each use of an alias; split it"
)

// noFileError is fs.ErrNotExist in a user's words.
type noFileError string

func (e noFileError) Error() string { return string(e) }
func (noFileError) Unwrap() error   { return fs.ErrNotExist }

// ReadFile reads a file that Decode may take: enough of it to tell that it is too large.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		nearby, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*.y*ml"))
		return nil, noFileError("there is no file " + path + suggest.Hint(path, nearby))
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileSize+1))
}

type shape uint8

const (
	blankShape shape = iota // nothing was written
	scalarShape
	listShape
	mapShape
)

func (s shape) String() string {
	return [...]string{"nothing", "a single value", "a list", "a map of name: value"}[s]
}

// node is a YAML value with its aliases, merges and ${VAR}s resolved.
type node struct {
	Text
	shape   shape
	items   []*node
	entries Map[*node]
	size    int // values in it, counting each use of an alias
	depth   int
}

// reader turns one file into nodes.
type reader struct {
	file     *file
	getenv   func(string) string
	places   map[*token.Token]extent
	anchors  map[string]*node
	problems []error
}

func read(name string, data []byte, getenv func(string) string) (*node, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))
	r := &reader{file: newFile(name, text), getenv: getenv, anchors: map[string]*node{}}
	start := r.file.pos(0)
	if len(data) > maxFileSize {
		return nil, start.Errorf("the file is larger than %d bytes; split it", maxFileSize)
	}
	for _, at := range r.file.lines {
		switch line := r.file.restOfLine(at); {
		case !utf8.ValidString(line):
			return nil, r.file.pos(at).Errorf("this line is not UTF-8; save the file in that encoding")
		case len(line) > maxLine:
			return nil, r.file.pos(at).Errorf("this line is longer than %d bytes; break it up", maxLine)
		}
	}
	tokens := lexer.Tokenize(text)
	if len(tokens) > maxValues {
		return nil, start.Errorf(tooLarge, maxValues)
	}
	r.places = place(text, tokens)
	tokens = r.joinColons(tokens)
	if err := r.inspect(tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, r.syntaxProblem(err)
	}
	var root *node
	for _, document := range parsed.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive || document.Body == nil {
			continue
		}
		if root != nil {
			return nil, r.pos(document.Start).Errorf("a file holds one YAML document; remove this line, or move what follows it")
		}
		root = r.value(document.Body, start)
	}
	if root == nil {
		return nil, start.Errorf("the file is empty")
	}
	return root, errors.Join(r.problems...)
}

func (r *reader) pos(t *token.Token) Pos { return r.file.pos(r.places[t].start) }

func (r *reader) problem(at Pos, format string, args ...any) {
	r.problems = append(r.problems, at.Errorf(format, args...))
}

// value converts a parsed value. One that was left out has its owner's place.
func (r *reader) value(from ast.Node, owner Pos) *node {
	n := &node{Text: Text{Pos: owner}, size: 1}
	switch from := from.(type) {
	case *ast.AnchorNode:
		n = r.value(from.Value, owner)
		r.anchors[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if anchored := r.anchors[name]; anchored != nil {
			return anchored
		}
		r.problem(r.pos(from.Start), "no anchor of this name stands above; define it with &, or put the value in double quotes")
	case *ast.TagNode:
		r.problem(r.pos(from.Start), "YAML tags are not supported; remove it, or put the value in double quotes")
	case *ast.SequenceNode:
		n.shape, n.Pos = listShape, r.pos(from.Start)
		for _, item := range from.Values {
			n.items = append(n.items, r.within(n, r.value(item, n.Pos)))
		}
	case *ast.MappingNode:
		r.mapping(n, from)
	case *ast.LiteralNode:
		header := r.places[from.Start].start
		n.shape, n.Text = scalarShape, r.text(from.Value.Value, header+len(r.file.restOfLine(header)))
		n.Pos = n.At(0)
		r.expand(&n.Text)
	case ast.ScalarNode:
		if _, written := r.places[from.GetToken()]; written {
			n.shape, n.Text = scalarShape, r.scalar(from.GetToken())
			r.expand(&n.Text)
		}
	}
	return n
}

// within counts a child into its parent. Past a limit it is left out, so that only the first offender is reported.
func (r *reader) within(parent, child *node) *node {
	switch {
	case len(r.problems) > 0 && (parent.size+child.size > maxValues || child.depth >= maxDepth):
	case parent.size+child.size > maxValues:
		r.problem(parent.Pos, tooLarge, maxValues)
	case child.depth >= maxDepth:
		r.problem(parent.Pos, tooDeep, maxDepth)
	default:
		parent.size, parent.depth = parent.size+child.size, max(parent.depth, child.depth+1)
		return child
	}
	return &node{Text: Text{Pos: parent.Pos}}
}

func (r *reader) mapping(n *node, from *ast.MappingNode) {
	n.shape, n.Pos = mapShape, r.pos(from.Start)
	if !from.IsFlowStyle && len(from.Values) > 0 {
		n.Pos = r.pos(from.Values[0].Key.GetToken())
	}
	seen := map[string]Pos{}
	var merged []*node
	for _, pair := range from.Values {
		key := r.scalar(pair.Key.GetToken())
		value := r.within(n, r.value(pair.Value, key.Pos))
		switch pair.Key.(type) {
		case *ast.MergeKeyNode:
			if value.shape == listShape {
				merged = append(merged, value.items...)
			} else {
				merged = append(merged, value)
			}
			continue
		case *ast.AnchorNode, *ast.AliasNode, *ast.TagNode, *ast.MappingKeyNode:
			r.problem(key.Pos, "a name must be plain text; put it in double quotes")
		}
		if first, twice := seen[key.Value]; twice && first == n.Pos && first.Column > 1 {
			r.problem(key.Pos, `%q is given twice; the first is on line %d; if a new item starts here, put "- " before it`, key.Value, first.Line)
		} else if twice {
			r.problem(key.Pos, "%q is given twice; the first is on line %d", key.Value, first.Line)
		}
		seen[key.Value] = key.Pos
		n.entries = append(n.entries, Entry[*node]{key, value})
	}
	var inherited Map[*node]
	for _, m := range merged {
		if m.shape != mapShape && len(r.problems) == 0 {
			r.problem(m.Pos, "<< merges maps, but this is %s", m.shape)
		}
		for _, entry := range m.entries {
			if _, given := seen[entry.Key.Value]; !given {
				seen[entry.Key.Value] = entry.Key.Pos
				inherited = append(inherited, entry)
			}
		}
	}
	n.entries = append(inherited, n.entries...)
}

func (r *reader) text(value string, start int) Text {
	return Text{Pos: r.file.pos(start), Value: value, origin: &origin{file: r.file, start: start, value: value}}
}

// scalar keeps the spelling of a plain value: to an expression, NULL, TRUE and 1.50 mean what they say.
func (r *reader) scalar(t *token.Token) Text {
	here := r.places[t]
	text := r.text(t.Value, here.start)
	if t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType {
		text.Quote = r.file.text[here.start]
		text.origin.start++
	} else if written := r.file.text[here.start:here.end]; strings.Contains(written, "\t") && !strings.Contains(written, "\n") {
		text = r.text(written, here.start) // the lexer drops tabs
	}
	return text
}

var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

// expand reads the environment into ${VAR} and ${VAR:-default}. $${ stands for ${.
func (r *reader) expand(t *Text) {
	var out strings.Builder
	done := 0
	var expansions []expansion
	for _, m := range variable.FindAllStringSubmatchIndex(t.Value, -1) {
		name, value := "", "${"
		if m[2] >= 0 {
			name = t.Value[m[2]:m[3]]
			if value = r.getenv(name); value == "" && m[4] >= 0 {
				value = t.Value[m[4]+len(":-") : m[5]]
			} else if value == "" {
				r.problem(t.At(m[0]), "the environment variable %[1]s is not set; set it, or write ${%[1]s:-default}", name)
			}
		}
		fmt.Fprint(&out, t.Value[done:m[0]], value)
		done = m[1]
		expansions = append(expansions, expansion{m[0], m[1], name, value})
	}
	t.Value, t.origin.expansions = out.String()+t.Value[done:], expansions
}
