# For "make dist". A commit and a version of Go give the same bytes on any machine, so nothing here may depend on
# the clock, the checkout's path, the user or the umask.
version: 2
project_name: procsafe

builds:
  - &program
    id: procsafe
    binary: procsafe
    main: ./cmd/procsafe
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0, GOWORK=off, GOFLAGS=-mod=readonly]
    # Go itself records the commit and its tag, as it does in any other build.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    # GoReleaser's own times of the commit are empty in a checkout that has no remote.
    mod_timestamp: "{{ .Env.COMMIT_SECONDS }}"
  - <<: *program
    id: procsafe-store
    binary: procsafe-store
    dir: blobstore
    main: ./cmd/procsafe-store

archives:
  # The release's address has the version. Without it here, releases/latest/download/NAME works.
  - name_template: "procsafe_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - src: LICENSE
        info: {owner: root, group: root, mode: 0644, mtime: "{{ .Env.COMMIT_TIME }}"}

checksum:
  name_template: checksums.txt

release:
  disable: true
