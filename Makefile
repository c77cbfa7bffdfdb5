# The binary needs no C compiler, and so neither do the tests.
export CGO_ENABLED ?= 0

GOLANGCI_LINT ?= golangci-lint

# The packages whose tests talk to a service.
SERVICE_TESTS = $(shell go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | \
	awk '/streamer\/test\/(testenv\/services|enginetest)[] ]/ && $$1 !~ /accidents$$/ {print $$1}')

# Tests spend much of their time waiting, so one package more than there are cores runs at once.
GO_TEST = go test -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) -timeout 20m

.PHONY: build install release demo test test-real bench chaos lint

build:
	go build -o bin/streamer ./cmd/streamer

install:
	go install ./cmd/streamer

release:
	goreleaser release --snapshot --clean

demo: build
	bin/streamer demo --once

test:
	$(GO_TEST) ./...

test-real:
	@dir=$$(mktemp -d) && trap 'compose/real.sh stop "$$dir"; compose/secure.sh stop "$$dir/secure"; rm -rf "$$dir"' EXIT && trap 'exit 130' INT TERM && \
	compose/real.sh start "$$dir" && compose/real.sh databases "$$dir" && compose/real.sh jaeger "$$dir" && \
	compose/real.sh engine "$$dir" && compose/secure.sh start "$$dir/secure" && \
	env $$(cat "$$dir/env" "$$dir/secure/env") $(GO_TEST) -count=1 $(SERVICE_TESTS)

bench: build
	go run ./test/bench $(BENCH)

CHAOS ?= faults

chaos: build
	go run ./test/chaos $(CHAOS)

lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...
