# Where CI=true, a missing tool is an error; elsewhere its tests are skipped.
OPTIONAL := $(if $(filter true,$(CI)),,--optional)
# The linter caches findings by content, but with their paths. In a cache that checkouts
# share, it looks for each nolint comment in another checkout, which may be gone.
LINT := GOLANGCI_LINT_CACHE="$(CURDIR)/.build/lint-cache" PATH="$(CURDIR)/.tools/golangci-lint/bin:$$PATH" golangci-lint
BENCHMARKS := $(addprefix bench-,$(notdir $(wildcard e2e/bench/*)))

SEED ?= 1
SOAK_FLAGS ?= -duration 10m -baseline

.PHONY: test test-all demo tools check lint vet tidy cross api bench $(BENCHMARKS)
.PHONY: soak soak-lockfile soak-gitguard soak-cachedir soak-statelock soak-system
.PHONY: campaign-faults campaign-power campaign-damage campaign-network campaign-fleet campaign-kills campaign-cancel campaign-twins
.PHONY: campaign-states campaign-syncs campaign-store campaign-fleet-store
.PHONY: test-nfs soak-nfs nfs-guest test-arm64 test-windows test-terraform-exec test-atlantis test-blobstore
.PHONY: dist test-dist
.NOTPARALLEL:

# A test for several tools or versions runs on one of them, which SEED chooses. The race detector is
# left out where the tests mostly start processes, which it makes slow. The longest packages start first.
test: export PROCSAFE_TEST_SAMPLE = $(SEED)
test:
	scripts/install-tools.sh $(OPTIONAL) demo test
	go test -race -vet=off -count=1 -p 3 ./execx $$(go list ./... | grep -v '/gitguard$$')
	cd e2e && go test -vet=off -count=1 -p 3 -timeout 20m github.com/procsafe/procsafe/gitguard ./...
	cd blobstore && go test -vet=off -count=1 ./...

test-all:
	scripts/install-tools.sh $(OPTIONAL) demo test
	go test -race -count=1 -timeout 30m ./...
	cd e2e && go test -race -count=1 -timeout 30m ./...

# On MinIO and fake-gcs-server, and then the command with the real procsafe-store.
test-blobstore:
	scripts/install-tools.sh demo test
	GOBIN="$(CURDIR)/.build/bin" go install github.com/fsouza/fake-gcs-server@v1.54.0
	cd blobstore && go test . -count=1 -minio "$(CURDIR)/.tools/minio/bin/minio" -fake-gcs-server "$(CURDIR)/.build/bin/fake-gcs-server"
	cd blobstore && go build -o ../.build/bin/ ./cmd/procsafe-store
	cd e2e && go test ./commandtest -run TestBucket -count=1 -procsafe-store "$(CURDIR)/.build/bin/procsafe-store"

# ATLANTIS is the path of an atlantis executable. It listens on every interface, so the test gets
# a network namespace that has only loopback. That needs root.
test-atlantis:
	@test -x "$(ATLANTIS)" || { echo 'Name an Atlantis: make test-atlantis ATLANTIS=/path/to/atlantis' >&2; exit 2; }
	scripts/install-tools.sh demo test
	scripts/install-debian.sh ip:iproute2
	cd e2e && go mod download
	cd e2e && unshare --net sh -c 'ip link set lo up && exec "$$@"' sh \
		go test ./recipetest -run TestRealAtlantis -count=1 -atlantis "$(abspath $(ATLANTIS))"

test-terraform-exec:
	scripts/install-tools.sh demo suite
	cd e2e && go test ./tfexectest -v -count=1 -timeout 1h -suite

# Emulated platforms. Each installs what it needs from Debian.
NFS_TEST = cd e2e && go test ./nfstest -v -count=1 -timeout 3h -guest "$(CURDIR)/.tools/guest-nfs"

test-nfs: nfs-guest
	$(NFS_TEST) -run TestNFS

soak-nfs: nfs-guest
	$(NFS_TEST) -run TestSoak -kills 500 -seed $(SEED)

nfs-guest:
	scripts/install-tools.sh demo
	scripts/install-debian.sh qemu-system-x86_64:qemu-system-x86 cpio:cpio /usr/sbin/depmod:kmod /usr/sbin/mke2fs:e2fsprogs
	scripts/guest/unpack.sh .tools/guest-nfs amd64 git nfs-kernel-server netbase

test-arm64:
	scripts/test-arm64.sh

test-windows:
	scripts/test-windows.sh

# Builds the archives and their checksums under dist/, and publishes nothing. From a cold build cache, the clouds' SDKs
# take minutes for each platform. One build at a time keeps the order of an archive's files.
#
# To release a clean checkout, tag it first: the programs take their versions from the tags, and Go finds blobstore
# only by a tag of its own.
#   git tag vX.Y.Z && git tag blobstore/vX.Y.Z && make test-dist
#   git push origin vX.Y.Z blobstore/vX.Y.Z
#   gh release create vX.Y.Z --verify-tag --notes-file CHANGELOG.md dist/*.tar.gz dist/checksums.txt
dist:
	scripts/install-tools.sh dist
	COMMIT_TIME=$$(git log -1 --no-show-signature --format=%cI) COMMIT_SECONDS=$$(git log -1 --no-show-signature --format=%ct) \
		PATH="$(CURDIR)/.tools/goreleaser/bin:$$PATH" goreleaser release --snapshot --clean --parallelism 1 --timeout 2h

# The archives, go install, the action and docs/install.md; and that a clone elsewhere builds the same archives.
test-dist: dist
	scripts/install-tools.sh demo test
	cd e2e && go test ./disttest -v -count=1 -timeout 1h -dist "$(CURDIR)/dist"

demo:
	@scripts/install-tools.sh demo
	@cd e2e && go build -o ../.build/demo ./demo
	@.build/demo

tools:
	scripts/install-tools.sh demo test lint

check: vet tidy cross lint

lint:
	scripts/install-tools.sh lint
	$(LINT) run ./...
	cd e2e && $(LINT) run ./...
	cd blobstore && $(LINT) run ./...

# The linter vets blobstore. go vet would analyse the three clouds' SDKs a second time.
vet:
	go vet ./...
	cd e2e && go vet ./...

tidy:
	go mod tidy -diff
	cd e2e && go mod tidy -diff
	cd blobstore && go mod tidy -diff

cross:
	cd e2e && go run ./crosscheck .. linux/arm64 linux/386 linux/arm darwin/arm64 freebsd/amd64 windows/amd64

# Rewrites api.txt. A line that goes needs its upgrade step in CHANGELOG.md, if the manual showed that name.
api:
	go test ./internal/promises -run TestAPI -count=1 -update

soak: soak-lockfile soak-gitguard soak-cachedir soak-statelock soak-system

soak-lockfile:
	go test ./lockfile -run TestStress -v -count=1 -timeout 30m -stress.kills 1000 -stress.seed $(SEED)

soak-gitguard:
	scripts/install-tools.sh test
	go test ./gitguard -run TestCrashCampaign -v -count=1 -timeout 60m -campaign.trials 1000 -campaign.baselines -campaign.seed $(SEED)

soak-cachedir:
	scripts/install-tools.sh demo
	cd e2e && go test ./cachedirtest -run TestKillAtAnyMoment -v -count=1 -timeout 30m -kills 300 -seed $(SEED)

soak-statelock:
	scripts/install-tools.sh demo test
	cd e2e && go test ./statelocktest -run TestCampaign -v -count=1 -timeout 30m -trials 200 -seed $(SEED)

soak-system:
	scripts/install-tools.sh demo
	cd e2e && go build -o ../.build/soak ./soak
	.build/soak -seed $(SEED) $(SOAK_FLAGS)

# Two campaigns that need root, for their own mount and PID namespaces.
campaign-faults: CAMPAIGNS = errors,full
campaign-power: CAMPAIGNS = ext4,xfs
campaign-faults campaign-power:
	scripts/install-tools.sh demo
	cd e2e && go build -o ../.build/faults ./faults
	.build/faults -campaigns $(CAMPAIGNS) -seed $(SEED) $(FAULTS_FLAGS)

campaign-damage:
	scripts/install-tools.sh demo test
	go test ./gitguard -run TestDamageCampaign -v -count=1 -timeout 2h -campaign.whole
	cd e2e && go test ./cachedirtest -run 'TestModulesCross' -v -count=1 -timeout 2h -campaign.whole

campaign-network:
	scripts/install-tools.sh test
	go test ./gitguard -run TestNetworkCampaign -v -count=1 -timeout 2h -campaign.whole -campaign.seed $(SEED)

campaign-fleet:
	scripts/install-tools.sh demo test
	cd e2e && go test ./commandtest -run TestFleet -v -count=1 -timeout 30m -roots 60 -seed $(SEED)

campaign-fleet-store:
	scripts/install-tools.sh demo test
	cd e2e && go test ./commandtest -run TestFleet -v -count=1 -timeout 30m -store -roots 60 -seed $(SEED)

campaign-kills: FROM ?= 0
campaign-kills: KILLS ?= 200
campaign-kills:
	scripts/install-tools.sh demo test
	cd e2e && go test ./commandtest -run TestKillsDuringAnApply -v -count=1 -timeout 2h -from $(FROM) -kills $(KILLS) -seed $(SEED)

# CELLS is a pattern for platform/wrapper/moment/tool, such as gitlab or '/tee/in-flight'.
campaign-cancel: MOMENTS ?= 6
campaign-cancel:
	scripts/install-tools.sh demo
	cd e2e/canceltest && go test -run 'TestCampaign/$(CELLS)' -timeout 2h -moments $(MOMENTS) -seed $(SEED)

# Stories FROM to FROM+STORIES-1 of a seed are the same in every run, so a campaign can be run in pieces.
campaign-twins: FROM ?= 0
campaign-twins: STORIES ?= 2000
campaign-twins:
	scripts/install-tools.sh demo test
	cd e2e/twins && go test -v -run TestStories -timeout 6h -parallel 8 -seed $(SEED) -from $(FROM) -stories $(STORIES) $(TWINS_FLAGS)

# Some steps go through an earlier release, which shares the journal. It is built from this repository's history.
campaign-states: FROM ?= 0
campaign-states: STORIES ?= 1000
campaign-states:
	scripts/install-tools.sh demo test
	rm -rf .build/release && mkdir -p .build/release
	git archive a3da04b | tar -x -C .build/release
	cd .build/release && go build -buildvcs=false ./cmd/procsafe
	cd e2e/statemodel && go test -v -run TestStories -timeout 6h -found=false \
		-release "$(CURDIR)/.build/release/procsafe" -seed $(SEED) -from $(FROM) -stories $(STORIES) $(STATES_FLAGS)

# Most of a story's time is a wait for a silence, so many are played at once.
campaign-store: FROM ?= 0
campaign-store: STORIES ?= 1000
campaign-store:
	scripts/install-tools.sh demo test
	cd e2e/statemodel && go test -v -run TestStories -timeout 6h -found=false -store -parallel 8 \
		-seed $(SEED) -from $(FROM) -stories $(STORIES) $(STATES_FLAGS)

# A story has up to ten Syncs, and these have over 10,000.
campaign-syncs: FROM ?= 0
campaign-syncs: STORIES ?= 1100
campaign-syncs:
	scripts/install-tools.sh test
	cd e2e/syncmodel && go test -v -run TestStories -timeout 3h -found=false \
		-seed $(SEED) -from $(FROM) -stories $(STORIES) $(SYNCS_FLAGS)

bench: $(BENCHMARKS)

$(BENCHMARKS): bench-%:
	scripts/install-tools.sh demo test
	cd e2e && go build -o ../.build/$@ ./bench/$*
	.build/$@ $(BENCH_FLAGS)
