FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/bin/streamer ./cmd/streamer \
    && mkdir -p /out/share/doc/streamer \
    && release/notices.sh >/out/share/doc/streamer/THIRD_PARTY_NOTICES.txt

# Both bases have glibc: the binary links to it, to be able to load ClickHouse.

# With --target demo, an image that also has npm, with which demo and dev fetch ClickHouse.
FROM node:22-bookworm-slim AS demo
COPY --from=build /out /usr/local
USER 1000:1000
WORKDIR /home/node
ENTRYPOINT ["streamer"]
CMD ["demo", "--once"]

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /usr/local
RUN useradd --uid 10001 --user-group --create-home streamer
USER 10001:10001
WORKDIR /home/streamer
ENTRYPOINT ["streamer"]
CMD ["--help"]
