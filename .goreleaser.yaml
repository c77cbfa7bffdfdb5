version: 2
project_name: streamer

before:
  hooks:
    - release/extras.sh bin/extras

builds:
  - main: ./cmd/streamer
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]

archives:
  - formats: [tar.gz]
    name_template: "streamer_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files:
      - README.md
      - ARCHITECTURE.md
      - CHANGELOG.md
      - docs
      - examples/README.md
      - examples/*.yaml
      - examples/*/**
      - compose/docker-compose.yaml
      - compose/kubernetes
      - {src: bin/extras/THIRD_PARTY_NOTICES.txt, strip_parent: true}
      - {src: bin/extras/completions/*, dst: completions}

checksum:
  name_template: checksums.txt

# The archives are built, and uploaded nowhere.
release:
  disable: true

changelog:
  disable: true
