PREFIX  ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
BUILD   := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.builtVersion=$(VERSION)'

export PATH := $(CURDIR)/.tools/bin:$(PATH)
# With the flags of BUILD, the linters and the tests share its compiled packages.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
RACE := CGO_ENABLED=1 go test -race

.PHONY: build run install test lint cross dist bench soak tools clean

build:
	$(BUILD) -o bin/lockd ./cmd/lockd

run: build
	exec bin/lockd serve

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/lockd '$(DESTDIR)$(PREFIX)/bin/lockd'

# The tests mostly wait for real programs, so more of them run at once than there are cores.
test: tools
	$(RACE) -parallel 32 ./...
	cd integration && $(RACE) -parallel 64 ./stores
	cd integration && $(RACE) -count=1 -p 1 -parallel 4 -timeout 18m $$(go list ./... | grep -v '/stores$$')

lint: tools
	for module in . integration; do (cd $$module && go vet ./... && golangci-lint run) || exit 1; done

cross:
	for os in linux darwin; do for arch in amd64 arm64; do \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o bin/lockd-$$os-$$arch ./cmd/lockd || exit 1; done; done

dist:
	deploy/dist

bench: tools
	cd integration && go test -run '^$$' -bench . -benchtime 10x -timeout 60m .

soak: tools
	cd integration && $(RACE) -count=1 -timeout 0 ./faults -soak $(or $(FOR),10m)

tools:
	@.ci/tools

clean:
	rm -rf bin dist .tools
