package script

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Starlark counts steps but not memory, and one step can double a value. So meter rewrites a script to send
// whatever can make a large value through a builtin that first charges an estimate of its size to a budget.
// The count is of bytes made, not of bytes alive, so that a row fails or passes alike in every run.

const (
	budgetKey = "budget"
	itemBytes = 16
	maxNest   = 100

	// No script can spell these names.
	callName    = "<call>"
	operateName = "<operate>"
	operandName = "<operand>"
	copiedName  = "<copied>"
	holderName  = "<holder>"
	indexName   = "<index>"
)

var errMemory = fmt.Errorf("it made more than %d MB of values, or nested them more than %d deep", maxBytes>>20, maxNest)

// meter rewrites a file, and returns the builtins that it then needs.
func meter(file *syntax.File) starlark.StringDict {
	rewrite(reflect.ValueOf(&file.Stmts).Elem())
	builtins := starlark.StringDict{}
	for name, f := range map[string]func(*budget, *starlark.Thread, starlark.Tuple, []starlark.Tuple) (starlark.Value, error){
		callName: (*budget).call, operateName: (*budget).operate, operandName: (*budget).operand, copiedName: (*budget).copied,
	} {
		builtins[name] = starlark.NewBuiltin(name,
			func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
				return f(thread.Local(budgetKey).(*budget), thread, args, kwargs)
			})
	}
	return builtins
}

// rewrite visits the syntax tree from its leaves up.
func rewrite(v reflect.Value) {
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			rewrite(v.Index(i))
		}
	case reflect.Interface, reflect.Pointer:
		node, ok := v.Interface().(syntax.Node)
		if !ok || v.IsNil() {
			return
		}
		for field, value := range reflect.ValueOf(node).Elem().Fields() {
			if field.IsExported() {
				rewrite(value)
			}
		}
		v.Set(reflect.ValueOf(metered(node)))
	}
}

var growingOperators = []syntax.Token{syntax.PLUS, syntax.MINUS, syntax.STAR, syntax.PERCENT, syntax.PIPE, syntax.AMP, syntax.CIRCUMFLEX, syntax.LTLT}

func metered(node syntax.Node) syntax.Node {
	switch n := node.(type) {
	case *syntax.CallExpr:
		for _, arg := range n.Args {
			if spread, ok := arg.(*syntax.UnaryExpr); ok && (spread.Op == syntax.STAR || spread.Op == syntax.STARSTAR) {
				spread.X = invoke(copiedName, spread.OpPos, spread.X)
			}
		}
		return invoke(callName, n.Lparen, append([]syntax.Expr{n.Fn}, n.Args...)...)
	case *syntax.SliceExpr:
		return invoke(copiedName, n.Lbrack, n)
	case *syntax.BinaryExpr:
		if slices.Contains(growingOperators, n.Op) {
			return invoke(operateName, n.OpPos, literal(n.Op), n.X, n.Y)
		}
	case *syntax.AssignStmt:
		return meteredUpdate(n)
	}
	return node
}

// meteredUpdate turns x += y into x += operand(+, x, y). The parts of x[i] are evaluated once, into temporaries.
func meteredUpdate(n *syntax.AssignStmt) syntax.Stmt {
	op := n.Op - syntax.PLUS_EQ + syntax.PLUS
	if n.Op == syntax.EQ || !slices.Contains(growingOperators, op) {
		return n
	}
	name := func(name string) *syntax.Ident { return &syntax.Ident{NamePos: n.OpPos, Name: name} }
	switch target := unparen(n.LHS).(type) {
	case *syntax.Ident:
		n.RHS = invoke(operandName, n.OpPos, literal(op), name(target.Name), n.RHS)
	case *syntax.IndexExpr:
		element := func() syntax.Expr {
			return &syntax.IndexExpr{X: name(holderName), Lbrack: target.Lbrack, Y: name(indexName), Rbrack: target.Rbrack}
		}
		n.LHS, n.RHS = element(), invoke(operandName, n.OpPos, literal(op), element(), n.RHS)
		return &syntax.IfStmt{If: n.OpPos, Cond: literal(op), True: []syntax.Stmt{
			&syntax.AssignStmt{OpPos: n.OpPos, Op: syntax.EQ, LHS: name(holderName), RHS: target.X},
			&syntax.AssignStmt{OpPos: n.OpPos, Op: syntax.EQ, LHS: name(indexName), RHS: target.Y},
			n,
		}}
	}
	return n
}

func unparen(e syntax.Expr) syntax.Expr {
	if paren, ok := e.(*syntax.ParenExpr); ok {
		return unparen(paren.X)
	}
	return e
}

func invoke(name string, at syntax.Position, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: &syntax.Ident{NamePos: at, Name: name}, Lparen: at, Args: args, Rparen: at}
}

func literal(op syntax.Token) syntax.Expr {
	return &syntax.Literal{Token: syntax.INT, Value: int64(op)}
}

// budget is the bytes that a call may still make. It is a float, as estimates are products that may overflow.
type budget struct{ left float64 }

func (b *budget) charge(bytes float64) error {
	if b.left -= bytes; b.left < 0 {
		return errMemory
	}
	return nil
}

// size estimates the memory of a value, without that of its items.
func size(v starlark.Value) float64 {
	switch v := v.(type) {
	case starlark.String, starlark.Bytes:
		return float64(starlark.Len(v))
	case starlark.Int:
		if _, small := v.Int64(); !small {
			return float64(v.BigInt().BitLen() / 8)
		}
	}
	return itemBytes * float64(max(starlark.Len(v), 0))
}

// chargeDeep charges what it takes to print or copy values with all their items.
func (b *budget) chargeDeep(depth int, values ...starlark.Value) error {
	for _, v := range values {
		if depth > maxNest || b.charge(size(v)) != nil {
			return errMemory
		}
		var items []starlark.Value
		switch v := v.(type) {
		case *starlark.Dict:
			for key, value := range v.Entries() {
				items = append(items, key, value)
			}
		case *starlark.List, starlark.Tuple, *starlark.Set:
			items = slices.Collect(starlark.Elements(v.(starlark.Iterable)))
		}
		if err := b.chargeDeep(depth+1, items...); err != nil {
			return err
		}
	}
	return nil
}

// chargeOperation takes an operator and its two operands.
func (b *budget) chargeOperation(args starlark.Tuple, inPlace bool) (syntax.Token, error) {
	code, _ := args[0].(starlark.Int).Int64()
	op, x, y := syntax.Token(code), args[1], args[2]
	if _, times := x.(starlark.Int); times {
		x, y = y, x
	}
	count, times := y.(starlark.Int)
	format, isText := x.(starlark.String)
	_, isList := x.(*starlark.List)
	switch {
	case op == syntax.STAR && times && starlark.Len(x) > 0:
		return op, b.charge(size(x) * max(float64(count.Float()), 0))
	case op == syntax.PERCENT && isText:
		return op, b.chargeFormat(format, "%(", y)
	case isList && inPlace:
		return op, b.charge(size(y))
	}
	return op, b.charge(size(x) + size(y))
}

// chargeFormat allows for each mark in a template to repeat the values.
func (b *budget) chargeFormat(template starlark.String, mark string, values ...starlark.Value) error {
	before := b.left
	if err := b.chargeDeep(0, values...); err != nil {
		return err
	}
	return b.charge(size(template) + (before-b.left)*float64(strings.Count(string(template), mark)))
}

func (b *budget) operate(_ *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	op, err := b.chargeOperation(args, false)
	if err != nil {
		return nil, err
	}
	return starlark.Binary(op, args[1], args[2])
}

func (b *budget) operand(_ *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	_, err := b.chargeOperation(args, true)
	return args[2], err
}

func (b *budget) copied(_ *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	return args[0], b.charge(size(args[0]))
}

var (
	// These builtins make nothing large.
	cheap = []string{"append", "bool", "count", "endswith", "find", "get", "hasattr",
		"index", "len", "pop", "range", "setdefault", "startswith", "type"}
	// These print their arguments with all their items.
	printing = []string{"fail", "json.encode", "json.encode_indent", "json.indent", "print", "repr", "str"}
)

func (b *budget) call(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	f, args := args[0], args[1:]
	builtin, ok := f.(*starlark.Builtin)
	if !ok || slices.Contains(cheap, builtin.Name()) {
		return starlark.Call(thread, f, args, kwargs)
	}
	values := slices.Clone(args)
	for _, pair := range kwargs {
		values = append(values, pair[1])
	}
	if err := b.chargeCall(builtin, values); err != nil {
		return nil, err
	}
	result, err := starlark.Call(thread, f, args, kwargs)
	if err != nil {
		return nil, err
	}
	return result, b.charge(size(result))
}

func (b *budget) chargeCall(builtin *starlark.Builtin, values starlark.Tuple) error {
	text, ofText := builtin.Receiver().(starlark.String)
	switch name := builtin.Name(); {
	case slices.Contains(printing, name):
		return b.chargeDeep(0, values...)
	case ofText && name == "format":
		return b.chargeFormat(text, "{", values...)
	case ofText && name == "replace" && len(values) >= 2:
		old, _ := starlark.AsString(values[0])
		return b.charge(size(values[1]) * float64(strings.Count(string(text), old)))
	case ofText && name == "join" && len(values) == 1:
		b.left -= size(text) * size(values[0]) / itemBytes
		return b.chargeDeep(0, values...)
	}
	for _, v := range values {
		b.left -= size(v)
	}
	return b.charge(0)
}
