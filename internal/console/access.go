package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// TokenVariable is where the command finds Options.Token.
const TokenVariable = "STREAMER_CONSOLE_TOKEN"

// access is how much a caller may see.
type access int

const (
	// counts is the graph with its figures, much as /metrics has them.
	counts access = iota
	// everything adds rows, and all that may quote one: errors, expressions and descriptions.
	everything
)

func (o *Options) admit(r *http.Request, needed access) (access, error) {
	// Another site could not read the answer, but it could make the feed work for it.
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return counts, refuse(http.StatusForbidden, "Only the console's own page may ask for this.")
	}
	token, given := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch local := unforgeable(r.Host); {
	case o.Token != "" && given && sameText(token, o.Token), o.Token == "" && o.Loopback && local:
		return everything, nil
	case o.Token != "" && given:
		return counts, refuse(http.StatusUnauthorized, "That is not the token.")
	case local && needed == counts:
		return counts, nil
	case o.Token != "":
		return counts, refuse(http.StatusUnauthorized,
			"To see rows, errors and expressions, enter the token that the process has in "+TokenVariable+".")
	case local:
		return counts, refuse(http.StatusForbidden, "Other machines can reach this console, "+
			"so it shows no rows or expressions without a token. Start the process with one in "+TokenVariable+".")
	}
	return counts, refuse(http.StatusForbidden,
		"Open the console by its IP address or as localhost. To use another name, start the process with a token in "+TokenVariable+".")
}

// unforgeable reports whether a Host header is one that no stranger's page can have.
// Whoever owns a name can point it at this machine, and the browser then lets their page read the answers.
func unforgeable(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost")
}

// sameText takes a time that says nothing of either text, not even its length.
func sameText(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(sumA[:], sumB[:]) == 1
}
