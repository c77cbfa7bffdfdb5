package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"streamer/internal/retry"
	"streamer/internal/spec"
	"streamer/internal/storage"
)

// S3 is the way to the service that s3:// paths are on.
type S3 struct {
	Pos          spec.Pos
	Endpoint     `yaml:",inline"`
	Region       string `yaml:"region" doc:"The buckets' region. Default: the AWS SDK's, as from AWS_REGION."`
	AccessKey    string `yaml:"access_key" doc:"The id of the key to sign with. Default: the AWS SDK's credentials, as from AWS_ACCESS_KEY_ID, a profile or a role."`
	SecretKey    string `yaml:"secret_key" doc:"That key's secret."`
	SessionToken string `yaml:"session_token" doc:"The token of a temporary key."`
}

func (c *S3) complete(dir string, getenv func(string) string) error {
	if (c.AccessKey == "") != (c.SecretKey == "") || c.SessionToken != "" && c.AccessKey == "" {
		return c.Pos.Errorf("s3 needs both access_key and secret_key, or neither")
	}
	if !c.URL.Set() {
		// What is wrong with these shows only to a topology that uses S3.
		c.URL.Value = cmp.Or(getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	} else if address, err := c.address(); err != nil {
		return c.URL.Errorf("%v", err)
	} else if address.Scheme == "http" && c.TLS != nil {
		return c.TLS.Pos.Errorf("tls has no effect unless the address starts with https://")
	}
	return c.TLS.complete(dir)
}

func (c *S3) address() (*url.URL, error) {
	u, err := url.Parse(c.URL.Value)
	if err != nil || !slices.Contains(webSchemes, u.Scheme) || u.Host == "" || u.User != nil || len(u.Path) > 1 || u.RawQuery != "" {
		return nil, errors.New("the address of s3 is a URL such as https://host:9000, with no bucket; give its keys as access_key and secret_key")
	}
	return u, nil
}

// Open returns the service. It looks for no settings and no credentials until a path on S3 is used.
func (c *S3) Open(secured *tls.Config) *storage.S3 {
	return storage.NewS3(sync.OnceValues(func() (*minio.Client, error) {
		address, err := c.address()
		if err != nil {
			return nil, err
		}
		settings, err := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithRegion(c.Region))
		if err != nil {
			return nil, fmt.Errorf("the AWS settings: %w", err)
		}
		keys := credentials.New(&awsKeys{from: settings.Credentials})
		if c.AccessKey != "" {
			keys = credentials.NewStaticV4(c.AccessKey, c.SecretKey, c.SessionToken)
		}
		transport, err := minio.DefaultTransport(address.Scheme == "https")
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = cmp.Or(secured, transport.TLSClientConfig)
		return minio.New(address.Host, &minio.Options{
			Creds: keys, Secure: address.Scheme == "https", Region: settings.Region, Transport: transport, MaxRetries: 1,
		})
	}))
}

// awsKeys hands on the credentials of the AWS SDK, which caches and renews them.
type awsKeys struct {
	from  aws.CredentialsProvider
	found atomic.Bool
}

func (*awsKeys) IsExpired() bool { return true }

func (k *awsKeys) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

func (k *awsKeys) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	keys, err := k.from.Retrieve(context.Background())
	if err != nil && !k.found.Load() {
		err = retry.Permanent(fmt.Errorf("S3 needs credentials; give s3 an access_key and a secret_key under connections, "+
			"or set up the AWS SDK's: %w", err))
	} else if err == nil {
		k.found.Store(true)
	}
	return credentials.Value{
		AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, SignerType: credentials.SignatureV4,
	}, err
}
