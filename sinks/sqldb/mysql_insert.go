package sqldb

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"streamer/internal/batch"
)

// statementBytes ends a statement of many rows.
const statementBytes = 1 << 20

func (d *mySQL) insert(t *tx, table string, fields []field, rows []int32) {
	statement := fmt.Appendf(nil, "INSERT INTO %s (%s) VALUES ", table, strings.Join(quoteAll(d, namesOf(fields)), ", "))
	head := len(statement)
	for i := 0; i < len(rows) && t.err == nil; i++ {
		statement = append(statement, '(')
		for _, f := range fields {
			statement = append(appendLiteral(statement, f.values, int(rows[i])), ',')
		}
		if statement[len(statement)-1] = ')'; len(statement) < min(statementBytes, d.longest/2) && i < len(rows)-1 {
			statement = append(statement, ',')
			continue
		}
		d.send(t, statement)
		statement = statement[:head]
	}
}

// send also takes for an error what the server has changed with only a warning, as it does with the spaces that end a long text.
func (d *mySQL) send(t *tx, statement []byte) {
	if len(statement) > d.longest {
		// The server would hang up.
		t.err = &mysql.MySQLError{SQLState: [5]byte([]byte("22001")),
			Message: fmt.Sprintf("the row takes %d bytes, and max_allowed_packet leaves room for %d", len(statement), d.longest)}
		return
	}
	t.exec(string(statement))
	var warning mysql.MySQLError
	var changed error
	t.each("SHOW WARNINGS", func() {
		if slices.Contains(mySQLBadValues, warning.Number) {
			changed = new(warning)
		}
	}, new(string), &warning.Number, &warning.Message)
	if t.err == nil {
		t.err = changed
	}
}

func appendLiteral(dst []byte, c *batch.Column, row int) []byte {
	if c.IsNull(row) {
		return append(dst, "NULL"...)
	}
	switch c.Type.Kind {
	case batch.Integer, batch.Bigint, batch.Decimal:
		return c.AppendText(dst, row)
	case batch.Double:
		return strconv.AppendFloat(dst, c.Floats[row], 'e', -1, 64)
	case batch.String:
		return appendQuoted(dst, c.Bytes(row))
	case batch.Binary:
		return append(hex.AppendEncode(append(dst, "X'"...), c.Bytes(row)), '\'')
	}
	if dst = c.AppendText(append(dst, '\''), row); c.Type.Kind == batch.Timestamp {
		dst = dst[:len(dst)-len("Z")]
	}
	return append(dst, '\'')
}

// appendQuoted is for a session in utf8mb4, in which a backslash escapes.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '\'')
	for _, b := range text {
		switch b {
		case '\'', '\\':
			dst = append(dst, b, b)
		case 0:
			dst = append(dst, `\0`...)
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '\'')
}
