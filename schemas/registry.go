package schemas

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/schemas/avro"
)

const (
	registryTimeout = 15 * time.Second
	maxReferences   = 1000
	// An unknown id is asked for again after this long, as a replica of the registry may have been behind.
	refusalLifetime = 5 * time.Second
	maxRefusals     = 10_000
)

// ErrNoSubject is in the error for a subject that the registry does not have.
var ErrNoSubject = errors.New("no such subject")

// Registry is a client of a Confluent-compatible schema registry. It is safe for concurrent use.
type Registry struct {
	client  *sr.Client
	address string // without the password

	mu       sync.Mutex // guards the maps
	schemas  map[int32]*avro.Schema
	refusals map[int32]refusal
}

// A refusal remembers why records with some schema id are bad.
type refusal struct {
	cause *batch.RowError
	until time.Time
}

// NewRegistry returns a client for http(s)://user:password@host:port. It connects on first use.
func NewRegistry(address string, tlsConfig *tls.Config) (*Registry, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The parser's own error would show the password.
		return nil, errors.New("the schema registry's address is not a URL such as http://user:password@localhost:8081; " +
			"percent-encode special characters in a password")
	}
	user := u.User
	u.User = nil
	options := []sr.ClientOpt{sr.URLs(u.String()), sr.UserAgent("streamer"), sr.HTTPClient(&http.Client{Timeout: registryTimeout})}
	if user != nil {
		password, _ := user.Password()
		options = append(options, sr.BasicAuth(user.Username(), password))
	}
	if tlsConfig != nil {
		options = append(options, sr.DialTLSConfig(tlsConfig))
	}
	client, err := sr.NewClient(options...)
	if err != nil {
		return nil, err
	}
	return &Registry{client: client, address: u.String(), schemas: map[int32]*avro.Schema{}, refusals: map[int32]refusal{}}, nil
}

// call makes a request, and waits while the registry is down or overloaded.
func call[T any](ctx context.Context, r *Registry, request func() (T, error)) (answer T, err error) {
	err = retry.Do(ctx, "registry", func() (err error) {
		if answer, err = request(); err == nil {
			return nil
		}
		response, answered := errors.AsType[*sr.ResponseError](err)
		if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
			return retry.Permanent(fmt.Errorf("the schema registry at %s: %w; name its certificate authority in the connection's TLS settings",
				r.address, err))
		} else if !answered {
			if request, ok := errors.AsType[*url.Error](err); ok {
				err = request.Err // without the request, which it quotes twice
			}
			return fmt.Errorf("cannot reach the schema registry at %s: %w; start it, or correct connections.registry or STREAMER_REGISTRY",
				r.address, err)
		}
		status := response.StatusCode
		if status == http.StatusUnauthorized {
			return retry.Permanent(fmt.Errorf("the schema registry at %s answered 401: it refused the login; check the user and password in its URL",
				r.address))
		}
		if response.ErrorCode == 0 { // a page from a proxy or some other server
			err = errors.New(http.StatusText(status) + "; check that connections.registry or STREAMER_REGISTRY names a registry")
		}
		err = fmt.Errorf("the schema registry at %s answered %d: %w", r.address, status, err)
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return err
		}
		return retry.Permanent(err)
	})
	return answer, err
}

func hasCode(err error, code *sr.Error) bool {
	response, ok := errors.AsType[*sr.ResponseError](err)
	return ok && response.ErrorCode == code.Code
}

// Register adds an Avro schema to a subject, unless it is there, and returns its id.
func (r *Registry) Register(ctx context.Context, subject string, avsc []byte) (int32, error) {
	id, err := call(ctx, r, func() (int, error) {
		return r.client.RegisterSchema(ctx, subject, sr.Schema{Schema: string(avsc)}, -1, -1)
	})
	if err != nil {
		return 0, fmt.Errorf("registering the schema as %s: %w", subject, err)
	}
	return int32(id), nil
}

// versions fetches a subject's versions, oldest first.
func (r *Registry) versions(ctx context.Context, subject string) ([]sr.SubjectSchema, error) {
	versions, err := call(ctx, r, func() ([]sr.SubjectSchema, error) { return r.client.Schemas(ctx, subject) })
	if hasCode(err, sr.ErrSubjectNotFound) || err == nil && len(versions) == 0 {
		return nil, retry.Permanent(fmt.Errorf("%w in the schema registry at %s: %s; "+
			"produce a record first, name an .avsc file in schema, or declare ports if the topic holds JSON",
			ErrNoSubject, r.address, subject))
	}
	return versions, err
}

// writer returns the schema with an id. A *batch.RowError says that there is no such Avro schema.
func (r *Registry) writer(ctx context.Context, id int32) (*avro.Schema, error) {
	r.mu.Lock()
	schema, refused := r.schemas[id], r.refusals[id]
	r.mu.Unlock()
	switch {
	case schema != nil:
		return schema, nil
	case time.Now().Before(refused.until):
		return nil, refused.cause
	}
	schema, err := r.fetchWriter(ctx, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if cause, ok := errors.AsType[*batch.RowError](err); ok {
		if len(r.refusals) >= maxRefusals {
			clear(r.refusals)
		}
		r.refusals[id] = refusal{cause, time.Now().Add(refusalLifetime)}
	} else if err == nil {
		r.schemas[id] = schema
	}
	return schema, err
}

func (r *Registry) fetchWriter(ctx context.Context, id int32) (*avro.Schema, error) {
	unknown := rowError(batch.CodeDecode, "the record names schema id %d, which the registry at %s does not have", uint32(id), r.address)
	if id < 0 {
		return nil, unknown
	}
	registered, err := call(ctx, r, func() (sr.Schema, error) { return r.client.SchemaByID(ctx, int(id)) })
	if hasCode(err, sr.ErrSchemaNotFound) {
		return nil, unknown
	} else if err != nil {
		return nil, err
	}
	schema, err := r.parse(ctx, registered)
	if invalid, ok := errors.AsType[invalidSchema](err); ok {
		return nil, rowError(batch.CodeDecode, "the record names schema id %d: %v", id, invalid)
	}
	return schema, err
}

// invalidSchema is the error of a registered schema that was fetched but cannot be read.
type invalidSchema struct{ error }

func (r *Registry) parse(ctx context.Context, registered sr.Schema) (*avro.Schema, error) {
	if registered.Type != sr.TypeAvro {
		return nil, retry.Permanent(invalidSchema{fmt.Errorf("it is a %s schema, not Avro; JSON records are read with format: json and ports",
			registered.Type)})
	}
	references, err := r.appendReferences(ctx, nil, registered, map[sr.SchemaReference]bool{})
	if err != nil {
		return nil, err
	}
	schema, err := avro.Parse([]byte(registered.Schema), references...)
	if err != nil {
		return nil, retry.Permanent(invalidSchema{err})
	}
	return schema, nil
}

// appendReferences appends the texts of the schemas that one refers to, each after those that it needs itself.
func (r *Registry) appendReferences(ctx context.Context, texts [][]byte, of sr.Schema, seen map[sr.SchemaReference]bool) ([][]byte, error) {
	for _, reference := range of.References {
		if seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return nil, retry.Permanent(invalidSchema{fmt.Errorf("it has more than the limit of %d references", maxReferences)})
		}
		// A soft-deleted version still serves the schemas that refer to it.
		found, err := call(ctx, r, func() (sr.SubjectSchema, error) {
			return r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		})
		if err != nil {
			return nil, fmt.Errorf("the reference to version %d of %s: %w", reference.Version, reference.Subject, err)
		}
		if texts, err = r.appendReferences(ctx, texts, found.Schema, seen); err != nil {
			return nil, err
		}
		texts = append(texts, []byte(found.Schema.Schema))
	}
	return texts, nil
}
