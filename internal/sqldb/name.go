package sqldb

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Qualify returns what messages, flags and checkpoints call a table: CONNECTION:TABLE, or in the warehouse just TABLE.
func Qualify(connection, table string) string {
	if connection == "" || connection == Warehouse || table == "" {
		return table
	}
	return connection + ":" + table
}

// Unqualify returns a table of this connection as its step names it, and whether it is one.
func (db *DB) Unqualify(qualified string) (table string, ours bool) {
	return strings.CutPrefix(qualified, db.Name+":")
}

// BareName returns the part of a qualified name that all of its spellings share.
func BareName(qualified string) string {
	table := ParseName(qualified).Table
	return table[strings.LastIndexByte(table, ':')+1:]
}

// Name is a table's. Schema, which in MySQL is a database, may be empty.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table"`
}

// ParseName reads "table" or "schema.table".
func ParseName(text string) Name { return nameOf(splitName(text)) }

func nameOf(parts []string) (name Name) {
	if len(parts) > 0 {
		name = Name{strings.Join(parts[:len(parts)-1], "."), parts[len(parts)-1]}
	}
	return name
}

func (n Name) parts() []string {
	if n.Schema == "" {
		return []string{n.Table}
	}
	return []string{n.Schema, n.Table}
}

// String spells the name for ParseName.
func (n Name) String() string {
	parts := n.parts()
	for i, part := range parts {
		if strings.ContainsAny(part, ".\"`[") {
			parts[i] = postgres.quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// With names a table that goes with this one. It shortens a long name, so that no database cuts a suffix of up to 30 bytes.
func (n Name) With(suffix string) Name {
	if len(n.Table) > 30 {
		n.Table = fmt.Sprintf("%s_%.4x", strings.ToValidUTF8(n.Table[:21], ""), sha256.Sum256([]byte(n.Table)))
	}
	n.Table += suffix
	return n
}

// Quote spells a column's name in a statement.
func (db *DB) Quote(name string) string { return db.dialect.quote(name) }

// QuoteTable spells a table's name in a statement.
func (db *DB) QuoteTable(name Name) string { return db.dialect.quoteTable(name.parts()) }

// Written returns the name that some text in a statement stands for. PostgreSQL reads what has no quotes in lower case.
func (db *DB) Written(text string) Name {
	if db.dialect == postgres {
		text = namePart.ReplaceAllStringFunc(text, func(part string) string {
			if part[0] == '"' {
				return part
			}
			return strings.ToLower(part)
		})
	}
	return ParseName(text)
}
