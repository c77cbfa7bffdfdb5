package clickhouse

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"streamer/internal/retry"
)

// Error is a refusal by the server.
type Error struct {
	Name    string // as in system.errors, such as UNKNOWN_TABLE
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is reports whether err is the server's error of that name.
func Is(err error, name string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Name == name
}

// Denied reports whether err is a matter of logins, grants or certificates, and so no fault of the statement.
func Denied(err error) bool {
	return Is(err, "AUTHENTICATION_FAILED") || Is(err, "ACCESS_DENIED") || errors.As(err, new(*tls.CertificateVerificationError))
}

// passing says why the server cannot do something just now, by the names of its errors.
var passing = byName(map[string]string{
	"TOO_MANY_PARTS TOO_MANY_MUTATIONS DISTRIBUTED_TOO_MANY_PENDING_BYTES": "has too many parts and must merge first",
	`MEMORY_LIMIT_EXCEEDED CANNOT_ALLOCATE_MEMORY MEMORY_RESERVATION_KILLED
	 MEMORY_RESERVATION_FAILED`: "is short of memory",
	"NOT_ENOUGH_SPACE CANNOT_WRITE_TO_FILE_DESCRIPTOR CANNOT_OPEN_FILE CANNOT_FSYNC S3_ERROR AZURE_BLOB_STORAGE_ERROR": "cannot use its storage",
	"TABLE_IS_READ_ONLY NOT_INITIALIZED TABLE_IS_BEING_RESTARTED":                                                      "has the table read-only for now",
	"TIMEOUT_EXCEEDED SOCKET_TIMEOUT TOO_SLOW DEADLOCK_AVOIDED":                                                        "timed out",
	`TOO_MANY_SIMULTANEOUS_QUERIES SERVER_OVERLOADED CANNOT_SCHEDULE_TASK QUOTA_EXCEEDED NO_FREE_CONNECTION
	 RESOURCE_LIMIT_EXCEEDED RECEIVED_ERROR_TOO_MANY_REQUESTS CANNOT_ASSIGN_ALTER UNFINISHED`: "is busy",
	"QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING": "is still running an earlier attempt",
	`QUERY_WAS_CANCELLED QUERY_WAS_CANCELLED_BY_CLIENT ABORTED TABLE_IS_DROPPED PART_IS_TEMPORARILY_LOCKED
	 ASYNC_LOAD_CANCELED TABLE_UUID_MISMATCH`: "broke the statement off",
	`NETWORK_ERROR CANNOT_READ_FROM_SOCKET CANNOT_WRITE_TO_SOCKET UNEXPECTED_END_OF_FILE ATTEMPT_TO_READ_AFTER_EOF
	 CANNOT_READ_ALL_DATA POCO_EXCEPTION DNS_ERROR ALL_CONNECTION_TRIES_FAILED`: "lost a connection",
	`KEEPER_EXCEPTION NO_ZOOKEEPER UNEXPECTED_ZOOKEEPER_ERROR UNKNOWN_STATUS_OF_INSERT TOO_FEW_LIVE_REPLICAS
	 UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE REPLICA_IS_NOT_IN_QUORUM NO_ACTIVE_REPLICAS NO_AVAILABLE_REPLICA
	 ALL_REPLICAS_ARE_STALE REPLICA_STATUS_CHANGED DATABASE_REPLICATION_FAILED`: "is waiting for Keeper or its replicas",
})

// remedies says how to mend the errors that stay.
var remedies = byName(map[string]string{
	"ACCESS_DENIED DATABASE_ACCESS_DENIED": "have an administrator GRANT it",
	"READONLY":                             "connect as a user whose readonly setting is 0, or 2 to read only",
	"UNKNOWN_TABLE":                        "check the table's name, or create it",
	`UNKNOWN_IDENTIFIER NO_SUCH_COLUMN_IN_TABLE THERE_IS_NO_COLUMN
	 NOT_FOUND_COLUMN_IN_BLOCK`: "check the column's name, or add it to the table",
	"SYNTAX_ERROR UNKNOWN_FUNCTION": "correct the SQL",
	"UNKNOWN_DATABASE":              "check the database's name, or run CREATE DATABASE",
})

func byName(groups map[string]string) map[string]string {
	single := map[string]string{}
	for names, text := range groups {
		for _, name := range strings.Fields(names) {
			single[name] = text
		}
	}
	return single
}

// callersError carries an error that is not the server's through a request unchanged.
type callersError struct{ error }

func (c *Client) classify(err error) error {
	if own, ok := errors.AsType[callersError](err); ok {
		return own.error
	}
	if exception, ok := errors.AsType[*driver.Exception](err); ok {
		return c.refusal(exception)
	}
	if reply, ok := errors.AsType[*driver.HTTPError](err); ok {
		status := reply.StatusCode
		err = fmt.Errorf("ClickHouse at %s answered %d %s", c.address, status, http.StatusText(status))
		switch {
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			return c.refusedLogin()
		case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
			return retry.Permanent(fmt.Errorf("%w; the URL must name its HTTP port, usually 8123, or 8443 for https", err))
		}
		return err
	}
	// A url.Error quotes the whole request.
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case distrusted:
		return retry.Permanent(fmt.Errorf("ClickHouse at %s: %w; name its certificate authority in the connection's TLS settings", c.address, err))
	case errors.Is(err, driver.ErrAcquireConnTimeout): // whose text advises settings that users do not have
		err = fmt.Errorf("no answer in %s", c.timeout)
	case errors.Is(err, http.ErrSchemeMismatch):
		return retry.Permanent(fmt.Errorf("ClickHouse at %s does not speak TLS; use http://, or its https port", c.address))
	}
	return fmt.Errorf("cannot reach ClickHouse at %s: %w; start it, or correct connections.clickhouse or STREAMER_CLICKHOUSE", c.address, err)
}

func (c *Client) refusedLogin() error {
	return retry.Permanent(&Error{"AUTHENTICATION_FAILED",
		fmt.Sprintf("ClickHouse at %s refused user %q; check the user and password in its URL", c.address, c.user)})
}

const longestMessage = 600

// messageTail is what the server appends to a message: where in the query it was, the error's name, and its version.
var messageTail = regexp.MustCompile(`(?s)\.?(:? In scope .*|: while executing 'FUNCTION.*|\. Expected one of: .*| \([A-Z0-9_]+\) \(version .*)?$`)

func (c *Client) refusal(exception *driver.Exception) error {
	name, text := exception.CodeName, messageTail.ReplaceAllString(exception.Message, "")
	if len(text) > longestMessage {
		text = strings.ToValidUTF8(text[:longestMessage], "") + "…"
	}
	text = fmt.Sprintf("%s (%s)", strings.Join(strings.Fields(text), " "), name)
	if why, ok := passing[name]; ok {
		return &Error{name, fmt.Sprintf("ClickHouse %s: %s", why, text)}
	}
	switch name {
	case "AUTHENTICATION_FAILED", "REQUIRED_PASSWORD", "WRONG_PASSWORD", "UNKNOWN_USER":
		return c.refusedLogin()
	}
	if remedy, ok := remedies[name]; ok {
		text += "; " + remedy
	}
	return retry.Permanent(&Error{name, "ClickHouse: " + text})
}
