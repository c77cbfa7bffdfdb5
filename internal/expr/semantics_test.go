package expr

import (
	"errors"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
)

// checkValues runs lines of "expression → JSON", where "!code" stands for a row error.
func checkValues(t *testing.T, env *Env, lines string) {
	t.Helper()
	rt := &Runtime{
		Start: time.Date(2026, 1, 31, 23, 0, 1, 234567000, time.UTC),
		Now:   func() time.Time { return time.Date(2026, 2, 1, 3, 4, 5, 678901000, time.UTC) },
	}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		text, want, _ := strings.Cut(strings.TrimSpace(line), " → ")
		got, err := EvalJSON(text, env, rt)
		if failure, ok := errors.AsType[*batch.RowError](err); ok {
			got = []byte("!" + failure.Code)
		}
		if string(got) != want {
			t.Errorf("%s gave %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestOperators(t *testing.T) {
	checkValues(t, nil, `
		-2 * -3 + +1 → 7
		- - 2 → 2
		1 + 2 || 3 * 4 → "312"
		1 < 2 = 3 < 4 → true
		NOT 0 + 1 → 2
		1 <> 2 AND 2 <= 2 AND 2 >= 2 AND NOT (2 > 2) → true
		1 // a comment → 1
		"it's" || '"' → "it's\""
		'a' = 'A' → false
		'B' < 'a' → true
		'' = NULL → null
		NULL = NULL → null
		NOT NULL → null
		NULL AND FALSE → false
		FALSE AND NULL → false
		NULL OR NULL → null
		0.5 AND 1e-9 → true
		FALSE AND 1 / 0 = 1 → false
		TRUE OR ERROR('no') → true
		TRUE AND 1 / 0 = 1 → !argument
		TRUE > FALSE → true
		TRUE = 1.0 → true
		'x' || TRUE || 1.50 || 2e0 → "x11.52"
		'' || NULL → ""
		'a' : 'b' || NULL → "ab"
		'a' || NULL : 'b' → "ab"
		'on ' : StringToDate('2026-01-31') : ' ' : SESSSTARTTIME → "on 2026-01-31 2026-01-31 23:00:01"
		'on ' || StringToDate('2026-01-31') → "on 01/31/2026 00:00:00.000000"
		1 + IF 1 = 2 THEN 10 ELSE 20 + 300 → 321
		'żółw'[2,2] : 'żółw'[1] → "ółw"
		'abc'[0,2] : 'abc'[-5,1] : 'abc'[9] → "abaabc"
		('ab' : 'cd')[3][1,2] → "bc"
		StringToDate('2026-01-31') = '2026-01-31' → true
		StringToDate('2026-01-31') < '2026-01-31 00:00:01' → true
		TO_UUID('123e4567-e89b-12d3-a456-426614174000') = '123E4567-E89B-12D3-A456-426614174000' → true
		DEC_HEX('6869') = 'hi' → true`)
}

func TestArithmetic(t *testing.T) {
	checkValues(t, nil, `
		0.1 + 0.2 = 0.3 → true
		0.1e0 + 0.2 → 0.30000000000000004
		1.10 * 3 → 3.30
		2 / 3 → 0.6666666666666667
		-2 / 3 → -0.6666666666666667
		100 / 10 → 10
		0 / 5 → 0
		9007199254740993 / 1 → 9007199254740993
		2147483647 + 1 → 2147483648
		9223372036854775807 + 1 → !overflow
		-9223372036854775808 - 1 → !overflow
		-9223372036854775808 % -1 → 0
		-(-9223372036854775808) → !overflow
		ABS(-9223372036854775808) → !overflow
		ABS(-2147483648) → 2147483648
		4294967296 * 4294967296 → !overflow
		99999999999999999999999999999999999999 + 1 → !overflow
		99999999999999999999999999999999999999 > 0.00000000000000000001 → true
		0.000000000000000001 * 0.000000000000000001 → 0.000000000000000000000000000000000001
		1e308 * 10 → !overflow
		1e0 / 0 → !argument
		5 % 0 → !argument
		MOD(5.5, 0) → !argument
		NULL / 0 → null
		MOD(7, -3) → 1
		-5.5 % 2 → -1.5
		5.5e0 % 2 → 1.5
		ROUND(-2.5) → -3
		ROUND(9.99, 1) → 10.0
		ROUND(1.5, 3) → 1.5
		ROUND(149, -2) → 100
		ROUND(5, -40) → 0
		ROUND(9223372036854775807, -1) → !overflow
		ROUND(2.675e0, 2) → 2.68
		ROUND(1.005e0, 2) → 1.01
		ROUND(-0.4e0) → 0
		ROUND(1250e0, -2) → 1300
		ROUND(1e300, 10) → 1e+300
		TRUNC(0.29e0, 2) → 0.29
		TRUNC(-1.99) → -1
		FLOOR(-0.1e0) → -1
		FLOOR(7) → 7
		CEIL(9.01) → 10
		CEIL(2e0) → 2
		SIGN(3e0) → 1
		POWER(0, -1) → !argument
		POWER(10, 400) → !overflow
		EXP(1000) → !overflow
		LN(-1) → !argument
		LOG(0, 5) → !argument
		LOG(2, 0) → !argument
		LOG(4, 2) → 0.5`)
}

func TestChoices(t *testing.T) {
	checkValues(t, nil, `
		IIF(FALSE, SYSDATE) → null
		IIF(FALSE, TRUE) → false
		IIF(TRUE, 1, 1 / 0) → 1.0000000000000000
		IIF(TRUE, 1, 2e0) → 1
		IIF(TRUE, TRUE, 5) → 1
		DECODE(5, 1, 'a') → null
		DECODE(NULL, 1, 'a', NULL, 'b', 'c') → "b"
		DECODE(0, NULL, 'a', 'c') → "c"
		DECODE(TRUE, NULL > 1, 'a', 2 > 1, 'b', 1 / 0 > 1, 'c') → "b"
		DECODE(1.0, 1, 'a', 1, 'b') → "a"
		IN('a', 'A') → false
		IN('a', 'A', 1) → false
		IN('é', 'É', NULL) → true
		IN(0, 1, 0) → true
		IN(1, NULL, 2) → false
		IN(NULL, 1, 2) → null
		INDEXOF('x', 'a', 'b') → 0
		CHOOSE(0, 'a') → null
		CHOOSE(2, 'a') → null
		CHOOSE(NULL, 'a') → null
		LEAST(NULL, 1) → null
		GREATEST(StringToDate('2026-01-31'), '2027-01-01') → "2027-01-01"
		COALESCE(NULL, NULL) → null
		COALESCE('a', ERROR('no')) → "a"
		COALESCE(ERROR('no'), 'a') → !error
		ISNULL(1 / 0) → !argument
		NULLIF(1, 2.5) → 1
		NULLIF(1, NULL) → 1
		NullToZero(NULLIF('a', 'a')) → "0"
		NullToValue(3, 4) → 3
		ERROR(NULL) → !error`)
}

func TestText(t *testing.T) {
	checkValues(t, nil, `
		SUBSTR('żółw', 0, 2) → "żó"
		SUBSTR('żółw', 5) → ""
		SUBSTR('żółw', -9, 2) → "żó"
		SUBSTR('abc', 2, 9223372036854775807) → "bc"
		SUBSTR('abc', -9223372036854775808) → "abc"
		SUBSTR('abc', 1, NULL) → null
		Left('abc', -1) : Right('abc', 0) → ""
		INSTR('żółw', 'w') → 4
		INSTR('abc', 'B') → 0
		INSTR('abc', '') → 0
		INSTR('aaa', 'aa', 1, 2) → 2
		INSTR('éaéaé', 'é', -2) → 3
		INSTR('éaéaé', 'é', -1, 3) → 1
		INSTR('éaéaé', 'é', -1, 4) → 0
		INSTR('abab', 'ab', -2) → 3
		INSTR('abc', 'a', -4) → 0
		INSTR('abc', 'c', 1, 1, 1) → 3
		INSTR('abc', 'c', 1, 0) → !argument
		Index('abc', 'x', 1) → 0
		LTRIM('  a ') : RTRIM(' a  ') → "a  a"
		LTRIM(CHR(9) || 'a') → "\ta"
		LTRIM('ééè', 'é') : RTRIM('èéé', 'é') → "èè"
		LTRIM('a', NULL) → null
		LPAD('é', 4, 'żó') → "żóżé"
		RPAD('żółw', 2) → "żó"
		LPAD('a', -1) : LPAD('a', 3, '') → "a"
		LPAD('a', 2000000) → !limit
		LENGTH(Space(1000000)) → 1000000
		Str('ab', 9223372036854775807) → !limit
		Str('ab', -1) → ""
		Change(Space(1000000), ' ', Space(1000)) → !limit
		UPPER('straße ÿ') → "STRAßE Ÿ"
		INITCAP("éLAN o'neil 2nd") → "Élan O'Neil 2nd"
		CHR(-1) → !argument
		CHR(55296) → !argument
		Char(65) : CHRCODE('€') → "A8364"
		ASCII('') → null
		REPLACECHR(NULL, 'Éé', 'é', 'e') → "ee"
		REPLACECHR(1, 'abc', 'b', '') → "ac"
		REPLACECHR(1, 'abc', NULL, 'x') → "abc"
		REPLACECHR(1, 'abc', '', 'x') → "abc"
		REPLACESTR(1, 'abc', 'b', NULL) → "ac"
		REPLACESTR(1, 'abc', NULL, '', 'x') → "abc"
		REPLACESTR(NULL, 'ÉTÉ', 'été', 'x') → "x"
		REPLACESTR(1, 'a.c', '.', '+') → "a+c"
		REPLACESTR(1, 'abc', 'ab', 'bc', '*') → "*c"
		REPLACESTR(1, 'Mrs Mr', 'Mrs', 'Mr', '*') : REPLACESTR(1, 'Mrs', 'Mr', 'Mrs', '*') → "* **s"
		REPLACESTR(1, 'a b', 'a', 'b', 'ab') → "ab ab"
		REG_MATCH('ab', 'a|ab') → true
		REG_MATCH('a+', '\Qa+') → true
		REG_MATCH('AB', '(?i)ab') → true
		REG_EXTRACT('x12', '(\d+)') → null
		REG_EXTRACT('b', '(a)?b') → null
		REG_EXTRACT('ab', 'a(b)', 0) → "ab"
		REG_EXTRACT('ab', 'ab') → !argument
		REG_REPLACE('a1b2c3', '\d', '', 2) → "abc3"
		REG_REPLACE('ab', '(a)', '$1x\$1$5$') → "ax$1$5$b"
		SOUNDEX('Tymczak') : SOUNDEX('Pfister') : SOUNDEX(' lee') → "T522P236L000"
		SOUNDEX('123') → null
		DEC_BASE64('a') → !conversion
		TO_CHAR(DEC_HEX('ff')) → !conversion
		Trim(CHR(9) : 'a' : CHR(9) : ' b') → "a b"
		Trim('ééaéèééb', 'é') → "aéèéb"
		Trim('..a..b..', '.', 'T') → "..a..b"
		Trim('..a..b..', '.', 'R') → "a.b"
		Trim(' a  b ', '.', 'D') → "a b"
		Trim(' a  b ', '.', 'E') → " a  b"
		Trim(' a  b ', '.', 'f') → "a  b "
		UpCase('a') : Len(120) → "A3"
		Field('a,b', ',', 3) → ""
		Field('a::b::c', '::', 2, 5) → "b::c"
		Field('a,b', ',', 0) → "a"
		Dcount('', ',') : Dcount(',', ',') → "02"
		Count('ababab', 'aba') : Count('a', '') → "20"
		Change('ab', '', 'x') : Ereplace('abb', 'b', 'x') → "abaxx"
		Alpha('żółw') AND NOT Alpha('') AND NOT AlNum('a b') AND Num('1e3') → true
		IS_SPACES(CHR(11) || CHR(12) || CHR(13)) → true`)
}

func TestConversions(t *testing.T) {
	checkValues(t, nil, `
		TO_INTEGER('12x') → !conversion
		TO_INTEGER('x') → !conversion
		TO_INTEGER('') → !conversion
		TO_INTEGER('2147483648') → !overflow
		TO_INTEGER(2.5) : TO_INTEGER(-2.5) : TO_INTEGER(2.5e0) → "3-33"
		TO_INTEGER('0.99999999999999999999999', 1) → 0
		TO_INTEGER('-1.75e1', 1) → -17
		TO_INTEGER('0.9999999999999999999999e0', TRUE) → 0
		TO_INTEGER('-19e-1', TRUE) → -1
		TO_INTEGER('-9e-1', TRUE) → 0
		TO_INTEGER('1.26E+1 ', TRUE) → 12
		TO_INTEGER('1.62e1', TRUE) → 16
		TO_INTEGER(-2.9e0, 1) → -2
		TO_INTEGER(2.9, NULL) → 3
		TO_INTEGER(TRUE) → 1
		TO_BIGINT('9223372036854775808') → !overflow
		TO_BIGINT(1e300) → !overflow
		TO_DECIMAL('12x', 2) → !conversion
		TO_DECIMAL('12.50') → 12.5
		TO_DECIMAL(9.995, 2) → 10.00
		TO_DECIMAL(0.1e0, 3) → 0.100
		TO_DECIMAL('1e40', 0) → !overflow
		TO_FLOAT('x') → !conversion
		TO_FLOAT('NaN') → !conversion
		TO_FLOAT('1e999') → !overflow
		TO_CHAR(1.5e19) → "1.5e+019"
		TO_CHAR(-1e15) → "-1e+015"
		TO_CHAR(999999999999999e0) → "999999999999999"
		TO_CHAR(0.1e0 + 0.2e0) → "0.3"
		TO_CHAR(1.25e-20) → "1.25e-020"
		TO_CHAR(0e0) : TO_CHAR(100.00) → "0100"
		TO_CHAR(9223372036854775807) → "9223372036854775807"
		IS_NUMBER('+.5E-3') AND IS_NUMBER('1e99') AND NOT IS_NUMBER('  ') AND NOT IS_NUMBER('.') → true
		IsValid('int8', '-128') AND IsValid('uint64', '18446744073709551615') AND NOT IsValid('int32', '1.5') → true
		IsValid('decimal[4,2]', '99.99') AND NOT IsValid('decimal[4,2]', '100') AND NOT IsValid('sfloat', '1e39') → true
		IsValid('Date', '31/01/2026', '%dd/%mm/%yyyy') AND IsValid('time', '23:59:59') AND NOT IsValid('timestamp', '2026-01-31') → true
		FROM_EPOCH(1.5) → "1970-01-01T00:00:01.5Z"
		FROM_EPOCH(1769869800000) → !overflow
		FROM_EPOCH(1, 'MM') → !argument
		TO_EPOCH('1969-12-31T23:59:59.5Z') → -1`)
}

func TestDates(t *testing.T) {
	checkValues(t, nil, `
		TO_DATE('01/31/2026') → "2026-01-31T00:00:00Z"
		TO_DATE('1/2/2026 03:04:05.25') → "2026-01-02T03:04:05.25Z"
		TO_DATE('2026-01-31') → !conversion
		TO_DATE('2026-01-31x', 'YYYY-MM-DD') → !conversion
		TO_DATE('0000-01-01', 'YYYY-MM-DD') → !conversion
		TO_DATE('2026-01-31 24', 'YYYY-MM-DD HH24') → !conversion
		TO_DATE('13 PM', 'HH AM') → !conversion
		TO_DATE('12:30 pm', 'HH:MI AM') → "1970-01-01T12:30:00Z"
		TO_DATE('02:00 PM', 'HH24:MI AM') → !conversion
		TO_DATE('14:00 PM', 'HH24:MI AM') → "1970-01-01T14:00:00Z"
		TO_DATE('2026-3', 'YYYY-Q') → !conversion
		TO_DATE('2026-08 3', 'YYYY-MM Q') → "2026-08-01T00:00:00Z"
		TO_DATE('2026 30', 'YYYY WW') → !conversion
		TO_DATE('2026-08 2', 'YYYY-MM W') → !conversion
		TO_DATE('50', 'RR') → "1950-01-01T00:00:00Z"
		TO_DATE('2451545', 'J') → "2000-01-01T00:00:00Z"
		TO_DATE('2024 366 86399', 'YYYY DDD SSSSS') → "2024-12-31T23:59:59Z"
		TO_DATE('2023 366', 'YYYY DDD') → !conversion
		TO_DATE('monday, JUNE 1 2026', 'DAY, MONTH DD YYYY') → "2026-06-01T00:00:00Z"
		TO_DATE('2026-01-31T01:02:03.123456000Z', 'YYYY-MM-DDTHH24:MI:SS.NS"Z"') → "2026-01-31T01:02:03.123456Z"
		TO_DATE('2026-01-31T01:02:03.123456789Z', 'YYYY-MM-DDTHH24:MI:SS.NS"Z"') → !overflow
		MAKE_DATE_TIME(2026, 1, 31, 1, 2, 3, 1500) → !overflow
		IS_DATE('01/31/2026') AND NOT IS_DATE('31/01/2026') → true
		TO_CHAR(SYSDATE) → "02/01/2026 03:04:05.678901"
		TO_CHAR(SYSDATE, 'D Q J W WW MS NS RR pm') → "1 1 2461073 1 05 678 678901000 26 AM"
		TO_CHAR(TO_DATE('0001-12-31', 'YYYY-MM-DD'), 'YYYY DY HH12 Q WW') → "0001 Mon 12 4 53"
		StringToDate('26', '%yy') → "1926-01-01"
		StringToDate('2026-1-31') → !conversion
		StringToTimestamp('2026-01-31 25:00:00') → !conversion
		TimestampToString(SYSDATE) → "2026-02-01 03:04:05"
		TimestampToString(SYSDATE, '%eee %d %mmm %ss.3 100%%') → "Sun 1 Feb 05.678 100%"
		YearFromDate('never') → !conversion
		ADD_TO_DATE('2026-02-28', 'MM', 1) → "2026-03-28T00:00:00Z"
		ADD_TO_DATE('2024-02-29 10:00:00', 'Y', 1) → "2025-02-28T10:00:00Z"
		ADD_TO_DATE(StringToDate('2026-01-31'), 'MS', 1500) → "2026-01-31T00:00:01.5Z"
		ADD_TO_DATE('2026-01-31', 'US', -1) → "2026-01-30T23:59:59.999999Z"
		ADD_TO_DATE('9999-12-31', 'DD', 1) → !overflow
		ADD_TO_DATE('2026-01-31', 'YYY', -2026) → !overflow
		ADD_TO_DATE('2026-01-31', 'SS', 9223372036854775807) → !overflow
		DATE_DIFF('2026-03-15', '2026-01-15', 'MM') → 2
		DATE_DIFF('2026-01-01', '2026-02-15', 'MM') → -1.5
		DATE_DIFF('2027-07-01', '2026-01-01', 'YYYY') → 1.5
		DATE_COMPARE('2026-01-01', '2026-01-01') : DATE_COMPARE('2026-01-02', '2026-01-01') → "01"
		GET_DATE_PART(SYSDATE, 'DDD') : GET_DATE_PART(SYSDATE, 'MI') : GET_DATE_PART(SYSDATE, 'SS') → "145"
		GET_DATE_PART(SYSDATE, 'MS') : ' ' : GET_DATE_PART(SYSDATE, 'US') → "678 678901"
		SET_DATE_PART('2026-01-31', 'MM', 2) → !argument
		SET_DATE_PART(SYSDATE, 'HH', 23) → "2026-02-01T23:04:05.678901Z"
		SET_DATE_PART(SYSDATE, 'MI', 60) → !argument
		MAKE_DATE_TIME(2026, 2, 29) → !argument
		MAKE_DATE_TIME(2026, 2, 28) → "2026-02-28T00:00:00Z"
		LAST_DAY(SYSDATE) → "2026-02-28T03:04:05.678901Z"
		ROUND(StringToTimestamp('2026-01-31 10:30:00'), 'HH') → "2026-01-31T11:00:00Z"
		ROUND(StringToTimestamp('2026-01-31 11:59:59')) → "2026-01-31T00:00:00Z"
		ROUND(StringToDate('2026-12-16'), 'MON') → "2027-01-01"
		ROUND(StringToDate('9999-12-16'), 'MON') → !overflow
		TRUNC(StringToTimestamp('1969-07-20 20:17:40'), 'YY') → "1969-01-01T00:00:00Z"
		TRUNC(StringToTimestamp('1969-07-20 20:17:40'), 'MI') → "1969-07-20T20:17:00Z"
		WeekdayFromDate('1969-07-20') → 0
		DateOffsetByComponents('2024-02-29', 1, 0, 0) → "2025-02-28"
		DateFromDaysSince(-1) → "1969-12-31"
		CurrentDate() → "2026-02-01"
		CurrentTimestamp() = SYSDATE AND SYSTIMESTAMP() = SYSDATE → true
		DSJobStartTimestamp → "2026-01-31T23:00:01.234567Z"
		SYSTIMESTAMP('MS') → "2026-01-31T23:00:01.234Z"
		SYSTIMESTAMP(IIF(SYSDATE > SESSSTARTTIME, 'SS')) → "2026-02-01T03:04:05Z"`)
}

// New York's clocks went from 02:00 to 03:00 on 2026-03-08, and showed 01:30 twice on 2026-11-01.
func TestTimeZone(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	checkValues(t, &Env{Zone: zone}, `
		TO_DATE('2026-07-01', 'YYYY-MM-DD') → "2026-07-01T04:00:00Z"
		TO_CHAR(SYSDATE, 'MM-DD HH24') → "01-31 22"
		CurrentDate() → "2026-01-31"
		TRUNC(SYSDATE) → "2026-01-31T05:00:00Z"
		ADD_TO_DATE('2026-03-07 12:00:00', 'DD', 1) → "2026-03-08T16:00:00Z"
		ADD_TO_DATE('2026-03-07 12:00:00', 'HH', 24) → "2026-03-08T17:00:00Z"
		DATE_DIFF('2026-03-09', '2026-03-08', 'DD') : ' ' : DATE_DIFF('2026-03-09', '2026-03-08', 'HH') → "1 23"
		TRUNC(FROM_EPOCH(TO_EPOCH('2026-11-01T05:30:00Z')), 'HH') → "2026-11-01T05:00:00Z"
		TRUNC(FROM_EPOCH(TO_EPOCH('2026-11-01T06:30:00Z')), 'HH') → "2026-11-01T06:00:00Z"
		TimetFromTimestamp('1970-01-01 00:00:00') → 18000
		DateToString(StringToDate('2026-01-31')) → "2026-01-31"`)
}

func TestNestedData(t *testing.T) {
	checkValues(t, nil, `
		SPLIT('', ',') → []
		SPLIT('a::', '::') → ["a",""]
		SPLIT('ab', '') → ["ab"]
		SPLIT('a,b', ',')[2] → "b"
		SPLIT('a,b', ',')[0] → null
		SPLIT('a,b', ',')[-3] → null
		JSON_MAP('{"a": "x"}')['b'] → null
		CONTAINS(JSON_ARRAY('[null]'), '') → false
		ARRAY_JOIN(JSON_ARRAY('[null, 1, null, 2]'), '-') → "1-2"
		JSON_VALUE('{"a.b": {"*": "x\ny"}}', '$["a.b"]["*"]') → "x\ny"
		JSON_VALUE('{"a": {"b": [1]}}', 'a.b') → "[1]"
		JSON_VALUE('{"a": null}', '$.a') → null
		JSON_VALUE('{"a": 1}', '$.b') → null
		JSON_VALUE('{"a": [1, 2]}', '$.a.#') → null
		JSON_VALUE('{"@this": false}', '$.@this') → "false"
		JSON_VALUE('"x"', '$') → "x"
		JSON_VALUE('{"a": 1', '$.a') → !conversion
		JSON_VALUE(Str('[', 100000), '$') → !conversion
		JSON_MAP('[]') → !conversion
		UUID() = UUID() → false
		REG_MATCH(UUID(), '.{14}4.{4}[89ab].{16}') → true`)
}
