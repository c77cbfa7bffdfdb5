package expr

import (
	"fmt"
	"strings"

	"streamer/internal/batch"
)

// bareNot is a NOT whose operand is followed by an operator that binds tighter than AND. PowerCenter reads NOT a = 2
// as (NOT a) = 2, and SQL as NOT (a = 2). Either may be meant, so it is refused where the two can differ.
type bareNot struct {
	following    string // all the text after the NOT
	comparedWith *Node  // the right side, if the operator is one = or <>
}

func (p *parser) beforeTightOperator() bool {
	return precedence[p.peek().spelling()] > precedence["AND"]
}

// readingsAgree is also true of NOT before a number, which nobody writes but to try the precedence.
func (c *compiler) readingsAgree(not *Node) bool {
	operand, other := not.Args[0], not.bareNot.comparedWith
	if operand.Kind == NumberNode || other == nil {
		return operand.Kind == NumberNode
	}
	left, right := c.compile(operand).typ.Kind, c.compile(other)
	var constant string
	if right.constant != nil && !right.isNull() && right.typ.Kind != batch.String {
		constant = string(right.constant.AppendText(nil, 0))
	}
	if left == batch.Boolean {
		return right.typ.Kind == batch.Boolean || constant == "0" || constant == "1"
	}
	return left.Numeric() && (constant == "0" || constant == "false")
}

// explain shows both bracketings.
func (b *bareNot) explain() string {
	tokens, _ := scan(b.following) // it has been scanned before
	textOf := func(read func(*parser) *Node) string {
		p := &parser{text: b.following, tokens: tokens}
		read(p)
		return strings.TrimSpace(b.following[:tokens[len(tokens)-len(p.tokens)-1].end])
	}
	operand, whole := textOf((*parser).unary), textOf(func(p *parser) *Node { return p.expression(precedence["AND"]) })
	return fmt.Sprintf("this NOT has two readings; write NOT (%s), as SQL reads it, or (NOT %s)%s, as PowerCenter does",
		whole, operand, strings.TrimPrefix(whole, operand))
}
