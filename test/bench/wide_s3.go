package main

import (
	"context"
	"net/http/httptest"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// mockS3 starts one in this process's memory, with the bucket lake. Its name is a topology's connections.
func mockS3(context.Context, *wideSize, string) (prepared, error) {
	backend := s3mem.New()
	server := httptest.NewServer(gofakes3.New(backend).Server())
	return prepared{name: `{s3: {url: "` + server.URL + `", region: us-east-1, access_key: bench, secret_key: bench-secret}}`},
		backend.CreateBucket("lake")
}
