# The release: the binaries' --version, the image's tag and the charts' version.
VERSION ?= 0.1.0
# Where make push goes, such as registry.example.com/team. make dist puts it in the manifests and charts.
REGISTRY ?=
ARCHS ?= amd64,arm64
# The operating systems that the kubectl plugin is built for. make push builds it only if this is set.
dist: SYSTEMS ?= linux,darwin,windows
DIST ?= dist
DISTFLAGS ?= -trimpath
# The Restate server of the test bed: 1.8 or 1.7.
RESTATE ?= 1.8
FUZZTIME ?= 30s

export CGO_ENABLED := 0
export BED_RESTATE := $(RESTATE)

TOOLS := .tools
# Its cache holds paths, so two checkouts cannot share one.
export GOLANGCI_LINT_CACHE := $(CURDIR)/$(TOOLS)/lint-cache
DIST_TOOL = PATH="$(CURDIR)/$(TOOLS)/gitops/bin:$$PATH" go run ./hack/dist \
	-version '$(VERSION)' -registry '$(REGISTRY)' -archs '$(ARCHS)' -systems '$(SYSTEMS)' -out '$(DIST)' -goflags '$(DISTFLAGS)'
# Packages without tests are left out, since the race detector would compile all that they import once more.
UNIT = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v '/test/')
# The race detector needs cgo, and so a C compiler, everywhere but on macOS.
RACE_CGO = $(if $(filter darwin,$(shell go env GOOS)),0,1)
LDFLAGS := -s -w -X main.version=$(VERSION)

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build generate lint check-generated test test-unit test-bed test-argocd demo playground tools dist push bench test-long test-stories fuzz clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/restate-operator and bin/kubectl-restate
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

generate: ## Write the CRDs, roles, deep copies, Argo CD scripts and the reference from their sources
	go run ./hack/generate

check-generated: ## Fail if make generate or go mod tidy would change a file
	go run ./hack/generate -check
	go mod tidy -diff

lint: ## Run go vet and the linters for Go, shell, Python, TypeScript, Lua and workflows
	@hack/fetch linters && hack/fetch typescript
	go vet ./...
	$(TOOLS)/linters/bin/golangci-lint run
	$(TOOLS)/linters/bin/shellcheck hack/fetch .ci/run internal/cluster/build/*.sh
	$(TOOLS)/python/bin/ruff check --no-cache docs && $(TOOLS)/python/bin/ruff format --no-cache --check docs
	$(TOOLS)/python/bin/mypy --strict --cache-dir $(TOOLS)/mypy-cache docs/examples/webapp
	npm --prefix $(TOOLS)/node/hello run --silent lint
	cd hack/generate/lua && $(CURDIR)/$(TOOLS)/linters/bin/selene --no-summary .
	$(TOOLS)/linters/bin/actionlint .github/workflows/*.yaml docs/examples/workflows/*.yaml

test: check-generated lint test-unit test-bed ## Run all checks and tests

test-unit: ## Run the tests that need no cluster, with the race detector
	CGO_ENABLED=$(RACE_CGO) go test -race $(UNIT)
	go test ./controllers/...

test-bed: tools ## Run the tests on a real API server and a real Restate. RUN=Regexp picks some
	@hack/fetch gitops && hack/fetch flux && hack/fetch integrations
	go test -count=1 -p 2 -parallel 6 -timeout 20m -run '$(RUN)' ./test/...

test-argocd: tools ## Run the real Argo CD on the bed. Building it takes about 15 CPU minutes
	@hack/fetch gitops && hack/fetch argocd
	go test -count=1 -parallel 4 -timeout 30m -run '$(RUN)' ./test/delivery -argocd

test-long: tools ## Run the simulation for 2,000 seeds, and the long tests on the bed
	@hack/fetch integrations && hack/fetch kafka
	go test -count=1 -p 1 -parallel 6 -timeout 45m ./test/nodes ./test/process ./test/troubles -long
	for version in 1.30.3 1.34.3; do hack/fetch kubernetes $$version && \
		KUBEBUILDER_ASSETS=$(CURDIR)/$(TOOLS)/kubernetes-$$version/bin $(MAKE) test-stories || exit; done
	go test -count=1 -timeout 90m -v ./controllers/deployment -seeds 1700 -steps 1000000 | $(SUMMARY)
	go test -count=1 -timeout 90m -v ./controllers/cluster -seeds 300 | $(SUMMARY)

test-stories: tools ## Run the main stories on a strict bed. KUBEBUILDER_ASSETS picks its Kubernetes
	@hack/fetch integrations
	go test -count=1 -parallel 6 ./test/platforms
	go test -count=1 -run TestFourNodesShrink ./test/nodes

fuzz: ## Run each fuzzer for FUZZTIME
	@grep -r -o --include '*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ name; do echo "$$name"; \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "./$${file%/*}" || exit; done

bench: tools ## Measure what an operator costs, in about an hour. BENCH='-help' shows the settings
	go build -o $(TOOLS)/bed/ ./test/bench
	$(TOOLS)/bed/bench $(BENCH)

demo: tools ## Show a rollout, a drain and a rollback on a local cluster
	@echo 'Building the demo. With a cold Go cache this takes a few minutes.'
	@go build -v -o $(TOOLS)/bed/ ./test/bed/cmd/demo 2>&1 | $(PROGRESS)
	@$(TOOLS)/bed/demo

playground: tools ## Open a shell in that cluster
	@hack/fetch python
	@echo 'Building the playground. With a cold Go cache this takes a few minutes.'
	@go build -v -o $(TOOLS)/bed/ ./test/bed/cmd/demo 2>&1 | $(PROGRESS)
	@$(TOOLS)/bed/demo -shell

tools: ## Fetch the test bed's servers and CRDs into .tools
	@hack/fetch bed $(RESTATE)

dist: ## Write a release into dist: binaries, image, charts, manifests and schemas
	@hack/fetch gitops
	$(DIST_TOOL)

push: ## Write a release, and push its image, charts and Flux artifact to REGISTRY
	@hack/fetch gitops
	$(DIST_TOOL) -push

clean: ## Remove everything that was fetched or built
	rm -rf $(TOOLS) bin dist

# Drops the lines that go test -v prints for each story that passes.
SUMMARY := grep -v -E '^ *(===|--- PASS)'
# Turns the package names of go build -v into a line per hundred, and passes errors on.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PROGRESS := awk '/^[^ :]+$$/ { if (++n % 100 == 0) { print "  " n " packages compiled"; fflush() }; next } { print; fflush() }'
