package sqldb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"streamer/internal/sqldb"
)

// These collations tell all texts apart, also by the spaces at their ends.
const mySQLCollation, mariaDBCollation = "utf8mb4_0900_bin", "utf8mb4_nopad_bin"

// mySQLMode makes a value that does not fit an error, and leaves out every mode that changes what a statement means.
const mySQLMode = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ZERO_DATE,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION"

// mySQL is the statements of MySQL and MariaDB. It learns which of them it is when a transaction begins.
type mySQL struct {
	collation string
	// longest is the most bytes of a statement.
	longest int
}

func (d *mySQL) begin(t *tx, patience time.Duration) {
	const driverLimit, headroom, day = 64 << 20, 1 << 10, 86400
	silence, access := max(int(patience.Seconds()), 1), "READ WRITE"
	if patience == readOnly {
		silence, access = day, "READ ONLY"
	}
	t.exec(fmt.Sprintf(`SET NAMES utf8mb4, sql_mode = '%s', sql_notes = 1, sql_safe_updates = 0, sql_select_limit = 18446744073709551615,
		sql_big_selects = 1, foreign_key_checks = 1, unique_checks = 1, wait_timeout = %d, net_read_timeout = %[2]d, net_write_timeout = %[2]d,
		innodb_lock_wait_timeout = %d, lock_wait_timeout = %[3]d`, mySQLMode, silence, 2*silence))
	var version string
	if t.row("SELECT VERSION(), @@max_allowed_packet", &version, &d.longest); strings.Contains(version, "MariaDB") {
		d.collation = mariaDBCollation
	}
	d.longest = min(d.longest, driverLimit) - headroom
	t.exec("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "START TRANSACTION "+access)
}

func (*mySQL) end(t *tx) { t.exec("SET wait_timeout = DEFAULT") }

func (*mySQL) evict(*tx, error, time.Duration) bool { return false }

// mySQLBadValues has the errors and warnings about a row whose SQLSTATE does not say so: a text that was cut, a value that is
// missing or of another form, a row with no partition, a trigger's SIGNAL, a CHECK, and bad JSON.
var mySQLBadValues = []uint16{1118, 1264, 1265, 1292, 1364, 1366, 1406, 1526, 1644, 3140, 3819, 3988}

func (*mySQL) refusal(err error) (string, bool) {
	server, answered := errors.AsType[*mysql.MySQLError](err)
	if !answered {
		return "", false
	}
	class := string(server.SQLState[:2])
	return server.Message, class == "22" || class == "23" || class == "45" || slices.Contains(mySQLBadValues, server.Number)
}

func hasNumber(err error, numbers ...uint16) bool {
	server, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && slices.Contains(numbers, server.Number)
}

func (*mySQL) missing(err error) bool { return hasNumber(err, 1146, 1049) }

func (*mySQL) database() string      { return "coalesce(DATABASE(), '')" }
func (*mySQL) widestDecimal() string { return "decimal(65,27)" }

func (*mySQL) quote(name string) string  { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
func (*mySQL) text(value string) string  { return string(appendQuoted(nil, []byte(value))) }
func (*mySQL) bytes(value []byte) string { return fmt.Sprintf("X'%x'", value) }

func (*mySQL) timestamp(micros int64) string {
	return time.UnixMicro(micros).UTC().Format("'2006-01-02 15:04:05.000000'")
}

func (d *mySQL) exact(expression string) string {
	return "CONVERT(" + expression + " USING utf8mb4) COLLATE " + d.collation
}

func (*mySQL) clash(error) bool                { return false }
func (*mySQL) turn(*tx, sqldb.Name, bool) bool { return false }
func (*mySQL) seekKeys(*tx)                    {} // its joins say so

func (d *mySQL) create(table, definitions, comment string, _ bool) []string {
	return []string{"CREATE TABLE " + table + " (" + definitions + ") ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = " + d.text(comment)}
}

func (*mySQL) clone(table, like, _ string) []string {
	return []string{"CREATE TABLE " + table + " LIKE " + like}
}

func (d *mySQL) retype(table string, to *column) string {
	return "ALTER TABLE " + table + " MODIFY COLUMN " + to.definition(d)
}

func (d *mySQL) exchange(table, aside, other sqldb.Name) []string {
	return []string{fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", quoteTable(d, table), quoteTable(d, aside), quoteTable(d, other))}
}

// Unlike TRUNCATE, neither statement commits.
func (d *mySQL) scratch(t *tx, schema, definitions string) string {
	name := quoteTable(d, sqldb.Name{Schema: schema, Table: "_streamer_scratch"})
	t.exec("DROP TEMPORARY TABLE IF EXISTS "+name, "CREATE TEMPORARY TABLE "+name+" ("+definitions+") ENGINE = InnoDB")
	return name
}

func (d *mySQL) update(table, other, on string, sets []assignment) string {
	list := make([]string, len(sets))
	for i, set := range sets {
		list[i] = "t." + d.quote(set.column) + " = " + set.value
	}
	return fmt.Sprintf("UPDATE %s AS s STRAIGHT_JOIN %s AS t ON %s SET %s", other, table, on, strings.Join(list, ", "))
}

func (*mySQL) delete(table, other, on string) string {
	return fmt.Sprintf("DELETE t FROM %s AS s STRAIGHT_JOIN %s AS t ON %s", other, table, on)
}

func (d *mySQL) put(table string, columns, _ []string, query string) string {
	return fmt.Sprintf("REPLACE INTO %s (%s) %s", table, strings.Join(quoteAll(d, columns), ", "), query)
}

func (*mySQL) insertNew(table, columns, values string) string {
	first, _, _ := strings.Cut(columns, ",")
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) ON DUPLICATE KEY UPDATE %s = %[4]s", table, columns, values, first)
}
