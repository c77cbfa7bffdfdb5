package storage_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"streamer/internal/connect"
	"streamer/internal/retry"
	"streamer/internal/storage"
	"streamer/test/testenv/s3mock"
)

const root = "s3://" + s3mock.Bucket

func TestALargeFileGoesUpInParts(t *testing.T) {
	s3, local, content := s3mock.Start(t).Services.S3, filepath.Join(t.TempDir(), "large"), make([]byte, 17<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	if err := errors.Join(os.WriteFile(local, content, 0o600), s3.MoveIn(t.Context(), local, root+"/large")); err != nil {
		t.Fatal(err)
	}
	file, err := s3.Stat(t.Context(), root+"/large")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := storage.ReadAll(t.Context(), s3, file); err != nil || !bytes.Equal(got, content) {
		t.Errorf("%d bytes came back: %v", len(got), err)
	}
}

func TestACopyThatFailsWithStatus200KeepsItsSource(t *testing.T) {
	mock := s3mock.Start(t)
	s3 := mock.Services.S3
	if err := s3.Put(t.Context(), root+"/from", []byte("rows")); err != nil {
		t.Fatal(err)
	}
	mock.Intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		copies := r.Header.Get("X-Amz-Copy-Source") != ""
		if copies {
			_, _ = w.Write([]byte("<Error><Code>InternalError</Code></Error>"))
		}
		return copies
	}))
	moveErr := s3.Move(t.Context(), root+"/from", root+"/to")
	if _, err := s3.Stat(t.Context(), root+"/from"); err != nil || moveErr == nil {
		t.Errorf("the move gave %v, and its source %v", moveErr, err)
	}
}

func TestAMissingBucketIsNoMissingFile(t *testing.T) {
	s3 := s3mock.Start(t).Services.S3
	_, listErr := s3.List(t.Context(), "s3://other/folder", "")
	if !retry.IsPermanent(listErr) || errors.Is(listErr, fs.ErrNotExist) {
		t.Errorf("got %v", listErr)
	}
}

func TestWithNoKeysTheAWSSettingsAreUsed(t *testing.T) {
	mock, nowhere := s3mock.Start(t), filepath.Join(t.TempDir(), "none")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": nowhere,
		"AWS_SHARED_CREDENTIALS_FILE": nowhere, "AWS_ENDPOINT_URL": mock.URL, "AWS_REGION": "eu-west-1"} {
		t.Setenv(name, value)
	}
	put := func() error {
		var config connect.Config
		if err := config.Complete(t.TempDir(), os.Getenv); err != nil {
			t.Fatal(err)
		}
		return config.S3.Open(nil).Put(t.Context(), root+"/a", nil)
	}
	if err := put(); !retry.IsPermanent(err) || !strings.Contains(err.Error(), "S3 needs credentials") {
		t.Errorf("with none: %v", err)
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "ID")
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3mock.Secret)
	mock.Intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if signed := r.Header.Get("Authorization"); !strings.Contains(signed, "Credential=ID/") || !strings.Contains(signed, "/eu-west-1/") {
			t.Errorf("signed as %s", signed)
		}
		return false
	}))
	if err := put(); err != nil {
		t.Error(err)
	}
}
