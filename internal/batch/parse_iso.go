package batch

// scanISO is a short cut through scanAny for the form that machines write: 2022-03-05T14:30:00, with T or a space,
// up to six more digits and perhaps Z. It changes nothing unless it reads all the text as a valid time.
func (s *timeScanner) scanISO() bool {
	const whole = len("2022-03-05T14:30:00")
	t := s.rest
	if len(t) < whole || t[4] != '-' || t[7] != '-' || t[10] != 'T' && t[10] != ' ' || t[13] != ':' || t[16] != ':' {
		return false
	}
	century, year, month, day := twoDigits(t[0], t[1]), twoDigits(t[2], t[3]), twoDigits(t[5], t[6]), twoDigits(t[8], t[9])
	hour, minute, second := twoDigits(t[11], t[12]), twoDigits(t[14], t[15]), twoDigits(t[17], t[18])
	if century|year|month|day|hour|minute|second < 0 || hour > 23 || minute > 59 || second > 59 {
		return false
	}
	if year += 100 * century; year < 1 || month < 1 || month > 12 || day < 1 || day > 28 && day > DaysIn(year, month) {
		return false
	}
	t, zoned := t[whole:], t[len(t)-1] == 'Z'
	if zoned {
		t = t[:len(t)-1]
	}
	var micros int64
	if len(t) > 0 {
		if t[0] != '.' || len(t) < len(".1") || len(t) > len(".123456") {
			return false
		}
		for _, digit := range t[1:] {
			if !isDigit(digit) {
				return false
			}
			micros = 10*micros + int64(digit-'0')
		}
		micros *= Pow10Int(len(".123456") - len(t))
	}
	s.rest, s.year, s.month, s.day, s.zoned = nil, year, month, day, zoned
	s.clock = int64(hour)*Hour + int64(minute)*Minute + int64(second)*Second + micros
	return true
}

// twoDigits is negative if either is not a digit.
func twoDigits(tens, ones byte) int {
	if !isDigit(tens) || !isDigit(ones) {
		return -1
	}
	return 10*int(tens-'0') + int(ones-'0')
}
