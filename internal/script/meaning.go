package script

import (
	"fmt"
	"strings"

	"go.starlark.net/syntax"
)

// Meaning writes out a script without its comments, layout and kinds of quotes. Code that does not parse stays as it is.
func Meaning(code string) string {
	file, err := dialect.Parse("script", code, 0)
	if err != nil {
		return code
	}
	var text strings.Builder
	syntax.Walk(file, func(n syntax.Node) bool {
		if n == nil {
			text.WriteByte(')')
		} else {
			text.WriteString("(" + describeNode(n))
		}
		return true
	})
	return text.String()
}

// describeNode gives a node's kind, and what its children do not tell.
func describeNode(n syntax.Node) string {
	kind := strings.TrimPrefix(fmt.Sprintf("%T", n), "*syntax.")
	switch n := n.(type) {
	case *syntax.Ident:
		return kind + " " + n.Name
	case *syntax.Literal:
		return fmt.Sprintf("%s %q", n.Token, fmt.Sprint(n.Value))
	case *syntax.AssignStmt:
		return kind + n.Op.String()
	case *syntax.BinaryExpr:
		return kind + n.Op.String()
	case *syntax.UnaryExpr:
		return kind + n.Op.String()
	case *syntax.BranchStmt:
		return n.Token.String()
	case *syntax.IfStmt:
		return fmt.Sprintf("%s %d", kind, len(n.True))
	case *syntax.SliceExpr:
		return fmt.Sprintf("%s %t %t", kind, n.Lo != nil, n.Hi != nil)
	}
	return kind
}
