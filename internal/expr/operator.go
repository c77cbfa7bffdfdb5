package expr

import (
	"slices"

	"streamer/internal/batch"
)

func (c *compiler) compileOperator(n *Node) *term {
	if n.Name == "-" && len(n.Args) == 1 && n.Args[0].Kind == NumberNode {
		return c.compileNumber("-"+n.Args[0].Name, n.Offset)
	}
	if n.bareNot != nil && !c.readingsAgree(n) {
		return c.fail(n.Offset, "%s", n.bareNot.explain())
	}
	k := &call{compiler: c, name: n.Name, offset: n.Offset, args: c.compileAll(operands(n))}
	param, bind := operatorOf(n.Name, len(k.args))
	for i, arg := range k.args {
		if n.Name == ":" && arg.typ.Kind.Temporal() {
			arg = k.with(arg).inPercentFormat()
		}
		k.args[i] = c.coerce(arg, param, "an operand of "+n.Name)
	}
	if c.err != nil {
		return nullTerm(batch.Type{})
	}
	return bind(k)
}

// operands returns all parts of a chain of joins, so that each is copied once.
func operands(n *Node) []*Node {
	if n.Name != "||" && n.Name != ":" {
		return n.Args
	}
	var chain []*Node
	for name := n.Name; n.Kind == OperatorNode && n.Name == name; n = n.Args[0] {
		chain = append(chain, n.Args[1])
	}
	chain = append(chain, n)
	slices.Reverse(chain)
	return chain
}

// operatorOf returns the kind of an operator's operands, and its binder.
func operatorOf(name string, operands int) (param string, bind binder) {
	switch name {
	case "||":
		return "text", concat
	case ":":
		return "text", texts(appendAll)
	case "AND", "OR":
		return "flag", logic
	case "NOT":
		return "flag", negation
	case "+", "-", "*", "/", "%":
		if operands == 1 {
			return "number", sign
		}
		return "number", arithmetic(name[0])
	}
	return "any", compare
}

func sign(c *call) *term {
	operand := c.args[0]
	if c.name == "+" {
		return operand
	}
	negated := arithmetic('-')(c.with(intTerm(0), operand))
	if operand.typ.Kind == batch.Decimal {
		return c.convert(negated, operand.typ)
	}
	return negated
}

// concat skips NULL, unless every operand is.
func concat(c *call) *term {
	c.takesNull = slices.Repeat([]bool{true}, len(c.args))
	t := texts(func(s *site, dst []byte) []byte {
		if dst = appendAll(s, dst); len(dst) == s.start && !slices.ContainsFunc(s.args, func(arg *batch.Column) bool { return !arg.IsNull(s.row) }) {
			s.setNull()
		}
		return dst
	})(c)
	t.typ.NotNull = slices.ContainsFunc(c.args, neverNull)
	return t
}

func neverNull(t *term) bool { return t.typ.NotNull }

func appendAll(s *site, dst []byte) []byte {
	for _, arg := range s.args {
		if !arg.IsNull(s.row) && !s.full(dst) {
			dst = append(dst, arg.Bytes(s.row)...)
		}
	}
	return dst
}

func negation(c *call) *term {
	return harmless(c.columnwise(batch.Of(batch.Boolean), func(s *site) {
		copy(s.out.Ints, s.args[0].Ints)
		invert(s.out.Ints)
	}))
}

func invert(bits []int64) {
	for row := range bits {
		bits[row] ^= 1
	}
}

// logic is three-valued. A right side that could fail runs only where the left does not decide.
func logic(c *call) *term {
	decisive, eager := bit(c.name == "OR"), c.args[1].safe()
	t := batch.Type{Kind: batch.Boolean, NotNull: c.args[0].typ.NotNull && c.args[1].typ.NotNull}
	return &term{typ: t, args: c.args, harmless: true, run: func(s *site) *batch.Column {
		left := s.inputs[0].eval(s.frame)
		if eager {
			return s.combine(left, s.inputs[1].eval(s.frame), decisive)
		}
		undecided, n := batch.Sized(s.chosen, s.rows), 0
		for row, v := range left.Ints {
			undecided[n] = int32(row)
			n += int(bit(v != decisive) | bit(left.IsNull(row)))
		}
		if s.chosen = undecided[:n]; n == 0 {
			return left
		}
		right := stateOf[batch.Column](s)
		right.Resize(s.rows)
		clear(right.Ints)
		scatter(right, s.chosen, s.evalOn(1, s.chosen))
		return s.combine(left, right, decisive)
	}}
}

func (s *site) combine(left, right *batch.Column, decisive int64) *batch.Column {
	s.out.Resize(s.rows)
	out, a, b := s.out.Ints, left.Ints[:s.rows], right.Ints[:s.rows]
	if !left.MayHaveNulls() && !right.MayHaveNulls() {
		for row := range out {
			out[row] = a[row]&b[row] | (a[row]|b[row])&decisive
		}
		return s.out
	}
	nulls := s.out.NullMask()
	for row := range out {
		aNull, bNull := bit(left.IsNull(row)), bit(right.IsNull(row))
		decided := bit(a[row] == decisive)&^aNull | bit(b[row] == decisive)&^bNull
		out[row], nulls[row] = decided^decisive^1, (aNull|bNull)&^decided != 0
	}
	return s.out
}
