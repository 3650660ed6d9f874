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
TEST  := go test -vet=off
RACE  := CGO_ENABLED=1 $(TEST) -race
BENCH := $(TEST) -run NONE -timeout 0

.PHONY: build run install test lint cross dist bench bench-goals bench-long mutants soak tools clean

build:
	$(BUILD) -o bin/lockd ./cmd/lockd

run: build
	exec bin/lockd serve

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/lockd '$(DESTDIR)$(PREFIX)/bin/lockd'

# The tests mostly wait for real programs, so more of them run at once than there are cores. But they have real
# deadlines too, so packages take turns. Those that test scripts, pages and other programs run without
# -race, which makes each start of lockd slow.
test: tools
	$(RACE) -parallel 32 ./...
	$(TEST) ./internal/marker -run Simulation -operations 1000000
	cd integration && $(RACE) -count=1 -parallel 64 ./stores
	cd integration && $(RACE) -count=1 -p 1 -parallel 8 $$(go list ./... | grep -Ev '/(stores|deploy|page|backends|scripts|morning|pipelines)$$')
	cd integration && $(TEST) -count=1 -p 1 -parallel 6 ./deploy ./page ./morning ./pipelines ./scripts
	cd integration && $(TEST) -count=1 -parallel 12 ./backends

lint: tools
	for module in . integration; do (cd $$module && go vet ./... && golangci-lint run) || exit 1; done
	.ci/apidiff

cross:
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(BUILD) -o bin/$$platform/lockd ./cmd/lockd || exit 1; done

dist:
	deploy/dist

bench: tools
	cd integration && $(BENCH) -bench . -skip 'Scale|Churn|Strain|UploadsAtOnce|CyclesBesideHeld' -benchtime 5x ./bench

bench-goals: tools
	cd integration && $(BENCH) -bench . -benchtime 10x -p 1 . ./faults ./stops ./access ./backends ./scripts
	cd integration && $(BENCH) -bench . -benchtime 3x ./state
	$(BENCH) -bench Folder -benchtime 5x ./internal/lint

bench-long: tools
	cd integration && $(BENCH) -bench 'Scale|Churn|Strain|UploadsAtOnce' -benchtime 1x ./bench
	cd integration && $(BENCH) -bench CyclesBesideHeld -benchtime 15x ./bench

mutants: tools
	$(TEST) -count=1 -timeout 0 ./internal/marker -run Mutants -mutants
	cd integration && $(TEST) -count=1 -timeout 0 ./faults -run Mutants -mutants

soak: tools
	cd integration && $(TEST) -v -count=1 -timeout 0 ./faults -run Faults -soak $(or $(FOR),10m)

tools:
	@.ci/tools

clean:
	rm -rf bin dist .tools
