package accidents

import (
	"fmt"
	"slices"
	"strings"

	"streamer/test/testenv/services"
)

func (s *site) query(sql string) string {
	s.t.Helper()
	return services.Query(s.t, s.database, sql)
}

func (s *site) change(sql string) {
	s.query(sql)
	s.note("clickhouse-client --query '%s'", sql)
}

// storageOf returns the table that holds a table's rows. A keyed one is a view.
func storageOf(table string) string {
	if table == mirrorTable || table == totalsTable {
		return table + "__versions"
	}
	return table
}

// look reads all tables at once. The table anchor is there because merge fails if it finds none.
func (s *site) look() contents {
	found := contents{}
	rows := s.query("SELECT _table, shop, weight FROM merge('^(anchor|" + strings.Join(allTables, "|") + ")$') SETTINGS max_threads = 1")
	for line := range strings.Lines(rows) {
		var at cell
		var digits []byte
		_, err := fmt.Sscan(line, &at.table, &at.shop, &digits)
		s.must(err)
		slices.Reverse(digits)
		for round, digit := range digits {
			if at.round = round; digit != '0' {
				found[at] += int(digit - '0')
			}
		}
	}
	return found
}

func (s *site) createAnchor() {
	s.query("CREATE TABLE anchor (shop Int32, weight Decimal(38, 0)) ENGINE = Null")
}

func (s *site) dropTable(table string) {
	for _, name := range slices.Compact([]string{table, storageOf(table)}) {
		s.change("DROP TABLE IF EXISTS " + name + " SYNC")
	}
}

// backup is the statements that make a table again, with its hidden columns.
type backup struct {
	table      string
	statements []string
}

func (s *site) backUp(table string) backup {
	b, storage := backup{table: table}, storageOf(table)
	for _, name := range slices.Compact([]string{storage, table}) {
		b.statements = append(b.statements, s.query("SHOW CREATE "+name+" FORMAT TSVRaw"))
	}
	columns, rows, _ := strings.Cut(s.query("SELECT * FROM "+storage+" SETTINGS asterisk_include_materialized_columns = 1 FORMAT TSVWithNames"), "\n")
	b.statements = append(b.statements, fmt.Sprintf("INSERT INTO %s (%s) SETTINGS insert_allow_materialized_columns = 1 FORMAT TSV\n%s",
		storage, strings.ReplaceAll(columns, "\t", ", "), rows))
	s.note("# back up the table %s", table)
	return b
}

func (s *site) restore(b backup) {
	s.dropTable(b.table)
	for _, statement := range b.statements {
		s.query(statement)
	}
	s.note("# restore the table %s from its backup", b.table)
}
