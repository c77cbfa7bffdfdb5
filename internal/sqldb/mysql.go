package sqldb

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"streamer/internal/batch"
)

var (
	mySQLBadLogin = []uint16{1044, 1045, 1130, 1698}
	// Too many connections, a shutdown, network faults, lock waits, deadlocks, and statements or connections that were killed.
	mySQLPassing = []uint16{1040, 1203, 1053, 1152, 1158, 1159, 1160, 1161, 1205, 1213, 1317, 1927, 4031}
	// A key holds a character that its column's character set lacks.
	mySQLMixedCollations = []uint16{1267, 1270, 1271, 3988}
)

var mySQL = &dialect{
	name:      MySQL,
	syntax:    syntax{nameQuotes: "``", backslashEscape: true, hashComments: true},
	connector: mySQLConnector,
	judge: func(err error) (verdict, error) {
		switch {
		case errors.Is(err, mysql.ErrInvalidConn), isMySQLError(err, mySQLPassing):
			return passing, err
		case isMySQLError(err, mySQLBadLogin):
			return badLogin, err
		}
		return unknown, err
	},
	types: mySQLTypes(),
	placeholder: func(_ int, t batch.Type, _ bool) string {
		switch t.Kind {
		case batch.Decimal: // as text it would be compared as a double
			return fmt.Sprintf("CAST(? AS DECIMAL(65,%d))", min(t.Scale, 30))
		case batch.Date:
			return "CAST(? AS DATE)"
		case batch.Timestamp:
			return "CAST(? AS DATETIME(6))"
		case batch.Binary:
			return "CAST(? AS BINARY)"
		}
		return "?"
	},
	timeLayout: "2006-01-02 15:04:05.999999",
	integer:    "SIGNED",
	asText:     "CONVERT(%s USING utf8mb4)",
	describe:   "SELECT * FROM (%s\n) AS t LIMIT 0",
	primaryKey: func(s *statement, table []string) {
		s.add("SELECT column_name FROM information_schema.key_column_usage", mySQLWhere(s, nameOf(table)),
			" AND constraint_name = 'PRIMARY' ORDER BY ordinal_position")
	},
	locate: func(s *statement, name Name) {
		of := func(column, catalog string) string {
			return "coalesce((SELECT " + column + " FROM information_schema." + catalog + mySQLWhere(s, name) + "), '')"
		}
		s.add("SELECT '', coalesce(nullif(", s.bindText(name.Schema), ", ''), DATABASE(), ''), ",
			of("table_name", "tables"), ", ", of("table_comment", "tables"), ", ", of("view_definition", "views"))
	},
	inUTC: func(s *statement, name Name) {
		s.add("SELECT column_name FROM information_schema.columns", mySQLWhere(s, name), " AND column_comment = '", UTCComment, "'")
	},
	mostParams: 30_000,
	prepares:   true, // as text, a FLOAT has 6 digits
}

// mySQLWhere picks a table's rows from information_schema.
func mySQLWhere(s *statement, name Name) string {
	schema := "DATABASE()"
	if name.Schema != "" {
		schema = s.bindText(name.Schema)
	}
	return " WHERE table_schema = " + schema + " AND table_name = " + s.bindText(name.Table)
}

func isMySQLError(err error, numbers []uint16) bool {
	server, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && slices.Contains(numbers, server.Number)
}

func mySQLConnector(u *url.URL) (driver.Connector, error) {
	options := u.Query()
	if !options.Has("tls") {
		options.Set("tls", "preferred")
	}
	if !options.Has("net_write_timeout") {
		options.Set("net_write_timeout", "86400") // a source reads no faster than its rows are delivered
	}
	options.Set("time_zone", "'+00:00'")
	config, err := mysql.ParseDSN(fmt.Sprintf("tcp(%s)/?%s", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), options.Encode()))
	if err != nil {
		return nil, err
	}
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.Timeout, config.Logger = cmp.Or(config.Timeout, connectTimeout), &mysql.NopLogger{}
	config.ParseTime, config.InterpolateParams = false, false
	return mysql.NewConnector(config)
}

func mySQLTypes() map[string]columnType {
	unsigned := batch.DecimalOf(20, 0)
	types := map[string]columnType{
		"UNSIGNED INT": typed(batch.Bigint, sorts), "BIGINT": typed(batch.Bigint, sorts), "UNSIGNED BIGINT": {unsigned, sorts},
		"DECIMAL": typed(batch.Decimal, sorts), "FLOAT": typed(batch.Double, 0), "DOUBLE": typed(batch.Double, 0),
		"BIT": {unsigned, bigEndian}, "YEAR": typed(batch.Integer, 0), "GEOMETRY": typed(batch.Binary, 0), "VECTOR": typed(batch.Binary, 0),
		"DATE": typed(batch.Date, sorts), "DATETIME": typed(batch.Timestamp, sorts), "TIMESTAMP": typed(batch.Timestamp, sorts|zoned),
		"CHAR": typed(batch.String, sorts), "VARCHAR": typed(batch.String, sorts), "INT": typed(batch.Integer, sorts),
		"BINARY": typed(batch.Binary, sorts), "VARBINARY": typed(batch.Binary, sorts),
	}
	for _, size := range []string{"TINY", "SMALL", "MEDIUM"} {
		types[size+"INT"], types["UNSIGNED "+size+"INT"] = types["INT"], types["INT"]
	}
	for _, size := range []string{"TINY", "", "MEDIUM", "LONG"} {
		types[size+"BLOB"], types[size+"TEXT"] = typed(batch.Binary, 0), typed(batch.String, 0)
	}
	return types
}
