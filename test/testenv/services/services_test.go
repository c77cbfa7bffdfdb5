package services

import "testing"

func TestMain(m *testing.M) { Main(m) }

func TestEachDatabaseIsNewAndIsDropped(t *testing.T) {
	const countTables = "SELECT count() FROM system.tables WHERE name = 'sales'"
	other := ClickHouse(t)
	t.Run("a name/with odd characters!", func(t *testing.T) {
		database := ClickHouse(t)
		Query(t, database, "CREATE TABLE sales ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id, 'tea' AS item")
		if got := Query(t, database, "SELECT * FROM sales"); got != "1\ttea" {
			t.Errorf("rows = %q", got)
		}
		if got := Query(t, other, "SHOW TABLES"); got != "" {
			t.Errorf("the other database has the tables %q", got)
		}
	})
	if got := Query(t, other, countTables); got != "0" {
		t.Errorf("%s tables outlived their test", got)
	}
}
