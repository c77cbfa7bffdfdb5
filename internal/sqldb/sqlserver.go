package sqldb

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"slices"

	mssql "github.com/microsoft/go-mssqldb"

	"streamer/internal/batch"
)

const sqlServerBadLogin = 18456

// Killed sessions, deadlocks, a shutdown, and the busy or moving databases of Azure.
var sqlServerPassing = []int32{596, 1205, 6005, 10928, 10929, 40197, 40501, 40613, 49918, 49919, 49920}

var sqlServer = &dialect{
	name:      "SQL Server",
	syntax:    syntax{nameQuotes: "[]", nestedComments: true},
	connector: func(u *url.URL) (driver.Connector, error) { return mssql.NewConnector(u.String()) },
	judge: func(err error) (verdict, error) {
		server, answered := errors.AsType[mssql.Error](err)
		switch {
		case errors.As(err, new(mssql.StreamError)), errors.As(err, new(mssql.ServerError)), answered &&
			slices.Contains(sqlServerPassing, server.Number):
			return passing, err
		case answered && server.Number == sqlServerBadLogin:
			return badLogin, err
		}
		return unknown, err
	},
	// Times are finer than a microsecond, and VARCHAR may sort unlike the NVARCHAR of a parameter.
	types: map[string]columnType{
		"BIT": typed(batch.Boolean, 0), "TINYINT": typed(batch.Integer, sorts), "SMALLINT": typed(batch.Integer, sorts),
		"INT": typed(batch.Integer, sorts), "BIGINT": typed(batch.Bigint, sorts), "DECIMAL": typed(batch.Decimal, sorts),
		"MONEY": {batch.DecimalOf(19, 4), 0}, "SMALLMONEY": {batch.DecimalOf(10, 4), 0},
		"REAL": typed(batch.Double, 0), "FLOAT": typed(batch.Double, 0),
		"CHAR": typed(batch.String, 0), "VARCHAR": typed(batch.String, 0),
		"NCHAR": typed(batch.String, sorts), "NVARCHAR": typed(batch.String, sorts),
		"BINARY": typed(batch.Binary, sorts), "VARBINARY": typed(batch.Binary, sorts), "IMAGE": typed(batch.Binary, 0),
		"GEOGRAPHY": typed(batch.Binary, 0), "GEOMETRY": typed(batch.Binary, 0), "HIERARCHYID": typed(batch.Binary, 0),
		"UNIQUEIDENTIFIER": typed(batch.UUID, sorts|guid), "DATE": typed(batch.Date, sorts), "TIME": typed(batch.String, timeOfDay|opaque),
		"SMALLDATETIME": typed(batch.Timestamp, 0), "DATETIME": typed(batch.Timestamp, 0), "DATETIME2": typed(batch.Timestamp, 0),
		"DATETIMEOFFSET": typed(batch.Timestamp, zoned),
	},
	placeholder: func(n int, t batch.Type, zoned bool) string {
		name := fmt.Sprint("@p", n)
		switch {
		case t.Kind == batch.Decimal:
			return fmt.Sprintf("CAST(%s AS decimal(38,%d))", name, t.Scale)
		case t.Kind == batch.Date:
			return "CAST(" + name + " AS date)"
		case t.Kind == batch.UUID:
			return "CAST(" + name + " AS uniqueidentifier)"
		case t.Kind == batch.Timestamp && zoned:
			return "CAST(" + name + " AS datetimeoffset)"
		case t.Kind == batch.Timestamp:
			return "CAST(" + name + " AS datetime2)"
		}
		return name
	},
	timeLayout: "2006-01-02T15:04:05.999999",
	integer:    "int",
	asText:     "CAST(%s AS nvarchar(max))",
	// A subquery may have neither WITH nor ORDER BY.
	describe: "SET FMTONLY ON; %s\n; SET FMTONLY OFF",
	primaryKey: func(s *statement, table []string) {
		s.add(`SELECT COL_NAME(c.object_id, c.column_id) FROM sys.indexes i JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id
			WHERE i.is_primary_key = 1 AND c.key_ordinal > 0 AND DB_NAME() = ISNULL(PARSENAME(`, s.bindText(s.dialect.quoteTable(table)), `, 3), DB_NAME())
			AND i.object_id = OBJECT_ID(@p1) ORDER BY c.key_ordinal`)
	},
	mostParams: 2000,
}
