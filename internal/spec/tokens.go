package spec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/token"
)

// extent is the bytes of a token in its file.
type extent struct{ start, end int }

// place finds each token in the text. The lexer's own columns are off after trailing spaces, tags and block scalars.
func place(text string, tokens token.Tokens) map[*token.Token]extent {
	places, at := make(map[*token.Token]extent, len(tokens)), 0
	for _, t := range tokens {
		start := -1
		for _, r := range t.Origin {
			if isBlank(r) {
				continue
			}
			i := strings.IndexRune(text[at:], r)
			if i < 0 {
				break
			}
			if start < 0 {
				start = at + i
			}
			at += i + utf8.RuneLen(r)
		}
		if start < 0 {
			start = at
		}
		places[t] = extent{start, at}
	}
	return places
}

// brackets holds the { and [ that are open, the outermost first.
type brackets []*token.Token

func (b *brackets) pass(t *token.Token) {
	switch t.Type {
	case token.MappingStartType, token.SequenceStartType:
		*b = append(*b, t)
	case token.MappingEndType, token.SequenceEndType:
		*b = (*b)[:max(len(*b)-1, 0)]
	}
}

// joinColons mends a list inside braces, where the lexer cuts a plain item such as host:6379 at its colon.
// In YAML a colon ends a name only if a blank follows, or if the name is quoted.
func (r *reader) joinColons(tokens token.Tokens) (joined token.Tokens) {
	isPlain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator }
	var open brackets
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		open.pass(t)
		if len(open) > 0 && open[len(open)-1].Type == token.SequenceStartType && i+2 < len(tokens) && isPlain(t) &&
			tokens[i+1].Type == token.MappingValueType && isPlain(tokens[i+2]) && r.places[tokens[i+1]].end == r.places[tokens[i+2]].start {
			whole := extent{r.places[t].start, r.places[tokens[i+2]].end}
			t = token.String(r.file.text[whole.start:whole.end], r.file.text[whole.start:whole.end], t.Position)
			r.places[t], i = whole, i+2
		}
		t.Next = nil
		joined.Add(t)
	}
	return joined
}

// unclosed returns the first bracket that nothing closes, or nil.
func unclosed(tokens token.Tokens) *token.Token {
	var open brackets
	for _, t := range tokens {
		open.pass(t)
	}
	if len(open) == 0 {
		return nil
	}
	return open[0]
}

// inspect looks at the tokens before they are parsed, for nesting past the limit and for values that YAML has cut up.
func (r *reader) inspect(tokens token.Tokens) error {
	var problems []error
	var open brackets
	run, resume := 0, 0
	for _, t := range tokens {
		here := r.places[t]
		if here.start < resume {
			if here.end > resume || t.Type == token.CommentType {
				break // the lexer has lost its way, so what follows is noise
			}
			continue
		}
		open.pass(t)
		if run++; t.Type != token.SequenceEntryType && t.Type != token.MappingKeyType {
			run = 0
		}
		if len(open)+run > maxDepth {
			return r.file.pos(here.start).Errorf(tooDeep, maxDepth)
		}
		if !r.startsValue(t) {
			continue
		}
		meant := wholeValue(r.file.restOfLine(here.start), len(open) > 0)
		if reason := r.mangling(t, meant); reason != "" {
			fix := "write " + strconv.Quote(meant)
			if r.mayBeSecret(t) {
				fix = "put the whole value in double quotes"
			}
			problems = append(problems, r.file.pos(here.start).Errorf("%s; %s", reason, fix))
			resume = here.start + len(meant)
		}
	}
	// Below a bracket that is left open, every line looks cut up.
	if t := unclosed(tokens); t != nil && (len(problems) == 0 || Problems(problems[0])[0].Line > r.pos(t).Line) {
		return r.pos(t).Errorf("this %s is never closed", t.Value)
	}
	return errors.Join(problems...)
}

var secretMarks = regexp.MustCompile(`://|(?i)(password|token|secret)["']?\s*:`)

// mayBeSecret looks at a value's line, and back to its field's name, which may stand on an earlier one.
func (r *reader) mayBeSecret(value *token.Token) bool {
	start, end := r.places[value.Prev].start, r.places[value].start
	start = r.file.lines[r.file.pos(start).Line-1]
	return secretMarks.MatchString(r.file.text[start:end] + r.file.restOfLine(end))
}

// startsValue reports whether a token begins a value or an item, other than a list, a map or a block of text.
func (r *reader) startsValue(t *token.Token) bool {
	if t.Prev == nil || r.places[t].start == r.places[t].end || t.Type == token.CommentType ||
		strings.IndexByte("{}[],:|>&*-?", r.file.text[r.places[t].start]) >= 0 && t.Indicator != token.NotIndicator {
		return false
	}
	isKey := t.NextType() == token.MappingValueType
	switch t.Prev.Type {
	case token.MappingValueType:
		return !isKey || !strings.Contains(r.file.text[r.places[t.Prev].end:r.places[t].start], "\n")
	case token.SequenceEntryType, token.SequenceStartType, token.CollectEntryType:
		return !isKey
	}
	return false
}

// mangling says what YAML has done to a value that should have been meant, or nothing if it is whole.
func (r *reader) mangling(t *token.Token, meant string) string {
	size := r.places[t].end - r.places[t].start
	switch {
	case meant == "":
		return ""
	case strings.IndexByte("`!@%", meant[0]) >= 0:
		return fmt.Sprintf("a YAML value cannot start with %c", meant[0])
	case len(meant) <= size || t.Type == token.InvalidType:
		return ""
	case meant[0] == '\'' || meant[0] == '"':
		return "YAML ends a value that starts with a quote at the closing quote"
	}
	switch cut := strings.TrimLeft(meant[size:], blanks)[0]; cut {
	case '#':
		return `YAML takes " #" for the start of a comment`
	case ':':
		return `YAML takes ": " for the end of a field's name`
	case ',':
		return "inside { } or [ ], YAML ends this value at its first comma"
	case '{', '}', '[', ']':
		return fmt.Sprintf("inside { } or [ ], YAML ends this value at its %c", cut)
	}
	return ""
}

// wholeValue returns the start of a line as a person reads it, with quotes and brackets holding it together.
// It returns nothing if they do not close.
func wholeValue(line string, inFlow bool) string {
	var quote, before rune
	depth, escaped := 0, false
	for i, r := range line {
		switch {
		case escaped:
			escaped = false
		case quote != 0:
			escaped = r == '\\' && quote == '"'
			if r == quote {
				quote = 0
			}
		case strings.ContainsRune("'\"`", r) && !unicode.IsLetter(before) && !unicode.IsDigit(before):
			quote = r
		case depth == 0 && (r == '#' && isBlank(before) || inFlow && strings.ContainsRune(",]}", r)):
			return strings.TrimRight(line[:i], blanks)
		case r == '#' && isBlank(before):
			return ""
		case strings.ContainsRune("([{", r):
			depth++
		case strings.ContainsRune(")]}", r):
			depth = max(depth-1, 0)
		}
		before = r
	}
	if quote != 0 || depth > 0 {
		return ""
	}
	return strings.TrimRight(line, blanks)
}

// syntaxProblem puts the parser's complaint in plain words. It leaves out the parser's excerpt, which may show a secret.
func (r *reader) syntaxProblem(err error) error {
	var syntax yaml.Error
	if !errors.As(err, &syntax) || syntax.GetToken() == nil {
		return r.file.pos(0).Errorf("this is not valid YAML")
	}
	t, message := syntax.GetToken(), syntax.GetMessage()
	at := r.places[t].start
	switch {
	case strings.Contains(message, "'\t'") || strings.Contains(message, "tab character"):
		line := r.file.lines[min(max(t.Position.Line, 1), len(r.file.lines))-1]
		at = line + max(strings.IndexByte(r.file.restOfLine(line), '\t'), 0)
		message = "YAML does not allow tabs here; indent with spaces"
	case strings.Contains(message, "mapping value is not allowed"):
		if end := r.places[t].end; strings.Contains(r.file.text[at:end], "\n") {
			at = r.file.lines[r.file.pos(end).Line-1]
			at = end - len(strings.TrimLeft(r.file.text[at:end], blanks))
			message = badIndent
		} else {
			message = `YAML takes ": " for the end of a field's name; put the whole value in double quotes`
		}
	case strings.Contains(message, "value is not allowed in this context"), strings.Contains(message, "non-map value"):
		message = badIndent + `, and put ": " after a field's name`
	}
	return r.file.pos(at).Errorf("%s", message)
}

const badIndent = "this line does not fit here; indent it, or the line above, like the fields or items beside it"
