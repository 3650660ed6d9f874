PREFIX  ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
BUILD   := go build -ldflags '-s -w -X main.builtVersion=$(VERSION)'

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Everything has the same flags, and so shares its compiled packages. gRPC's trace page would bring in text/template,
# which keeps the linker from dropping unused methods: a quarter of the binary.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath -tags=grpcnotrace
# Under -trimpath, checkouts would share the linter's cache, whose findings name the files of whichever came first.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache$(CURDIR)
MAKEFLAGS += --no-print-directory

TEST  := go test -vet=off
RACE  := CGO_ENABLED=1 $(TEST) -race
BENCH := $(TEST) -run NONE -timeout 0

# Each package of integration tests is a group, and `make test-GROUP` runs it. The group of integration/ itself is root.
GROUPS := root $(sort $(patsubst integration/%/,%,$(dir $(wildcard integration/*/*_test.go))))
# These test scripts, pages and other programs. They run without -race, which makes each start of lockd slow.
WITHOUT_RACE := backends bench deploy manual morning page pipelines scripts
# These have the machine to themselves: most have TTLs of a few seconds, and backends looks for other Terraforms.
# Those that need Pulumi come last, since .ci/run builds it during the others.
ALONE := stores faults manual backends
# The others mostly wait, so they run two at a time. The longest start first.
LONGEST := root stops page state scripts deploy
PAIRED  := $(LONGEST) $(filter-out $(LONGEST) $(ALONE),$(GROUPS))

packages = $(patsubst ./root,.,$(addprefix ./,$(1)))

.PHONY: build run install test test-groups test-unit $(GROUPS:%=test-%) compile-tests simulation lint docs
.PHONY: cross cross-check dist bench bench-goals bench-promises bench-long mutants mutants-quick soak
.PHONY: tools packaged-tools clean

build:
	$(BUILD) -o bin/lockd ./cmd/lockd

run: build
	exec bin/lockd serve

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/lockd '$(DESTDIR)$(PREFIX)/bin/lockd'

# A failure stops nothing: make names each target that failed.
test:
	$(MAKE) -k test-groups simulation

test-groups: compile-tests
	@status=0; \
	$(MAKE) test-unit || status=1; \
	$(MAKE) -k -j2 $(PAIRED:%=test-%) || status=1; \
	$(MAKE) -k -j1 $(ALONE:%=test-%) || status=1; \
	exit $$status

test-unit:
	$(RACE) -parallel 32 ./...

# The tests mostly wait for real programs, so more of them run at once than there are cores.
PARALLEL := 8
$(WITHOUT_RACE:%=test-%): PARALLEL := 6
test-backends: PARALLEL := 12
test-stores: PARALLEL := 64

$(GROUPS:%=test-%): test-%: packaged-tools
	cd integration && MAKEFLAGS= $(if $(filter $*,$(WITHOUT_RACE)),$(TEST),$(RACE)) \
		-count=1 -timeout 20m -parallel $(PARALLEL) $(call packages,$*)

test-backends test-manual: tools

# This fills the build cache, so that no group compiles while another has deadlines to meet.
compile-tests:
	go list -export ./cmd/lockd >/dev/null
	CGO_ENABLED=1 go list -race -export -test ./... >/dev/null
	cd integration && go list -export -test ./... >/dev/null
	cd integration && CGO_ENABLED=1 go list -race -export -test \
		$(call packages,$(filter-out $(WITHOUT_RACE),$(GROUPS))) >/dev/null

simulation:
	$(TEST) -timeout 1h ./internal/marker -run Simulation -operations 1000000

lint: packaged-tools
	for module in . integration; do (cd $$module && go vet ./... && golangci-lint run) || exit 1; done
	.ci/apidiff

docs:
	$(TEST) ./cmd/lockd ./internal/server ./internal/metrics ./internal/lint -run PageIsCurrent -update

cross:
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o bin/$$platform/lockd ./cmd/lockd || exit 1; done

# This shows that lockd compiles for macOS. Without optimisation, that takes half the time.
cross-check:
	GOOS=darwin GOARCH=arm64 $(BUILD) -gcflags='all=-N -l -dwarf=false' -o /dev/null ./cmd/lockd

dist:
	deploy/dist

bench: tools
	cd integration && $(BENCH) -bench . -skip 'Scale|Churn|Strain|UploadsAtOnce|CyclesBesideHeld' -benchtime 5x ./bench

# This ends with a table of what a run pays, beside the goals. It measures the binary that users get.
bench-goals: build packaged-tools
	cd integration && LOCKD_UNDER_TEST='$(CURDIR)/bin/lockd' \
		$(BENCH) -bench 'S3WrappedPlan|Wrapper$$' -benchtime 20x -p 1 ./backends ./bench >../bin/goals.log \
		|| { cat ../bin/goals.log; exit 1; }
	@printf '%-44s %9s %9s %7s %7s\n' '' without lockd result goal
	@sed -n 's/^goal: //p' bin/goals.log

bench-promises: tools
	cd integration && $(BENCH) -bench . -skip S3WrappedPlan -benchtime 10x -p 1 \
		. ./faults ./stops ./access ./backends ./scripts
	cd integration && $(BENCH) -bench . -benchtime 3x ./state
	$(BENCH) -bench Folder -benchtime 5x ./internal/lint

bench-long: tools
	cd integration && $(BENCH) -bench 'Scale|Churn|Strain|UploadsAtOnce' -benchtime 1x ./bench
	cd integration && $(BENCH) -bench CyclesBesideHeld -benchtime 15x ./bench

# The simulation must catch every mutant of the marker. The daemon's mutants need only apply and compile.
mutants-quick:
	$(TEST) -count=1 -timeout 0 ./internal/marker -run Mutants -mutants
	cd integration && $(TEST) -count=1 -timeout 0 ./faults -run Mutants -mutants -short

mutants: mutants-quick packaged-tools
	cd integration && $(TEST) -count=1 -timeout 0 ./faults -run Mutants -mutants

soak: tools
	cd integration && $(TEST) -v -count=1 -timeout 0 ./faults -run Faults -soak $(or $(FOR),10m)

tools:
	@.ci/tools

# These are the tools that need not be built from source.
packaged-tools:
	@.ci/tools packaged

clean:
	rm -rf bin dist .tools
