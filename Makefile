# The release. It is the binary's --version.
VERSION ?= 0.1.0
# The Restate server of the test bed: 1.8 or 1.7.
RESTATE ?= 1.8

export CGO_ENABLED := 0
export BED_RESTATE := $(RESTATE)

TOOLS := .tools
UNIT = $(shell go list ./... | grep -v '/test/')
LDFLAGS := -s -w -X main.version=$(VERSION)

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build generate lint check-generated test test-unit test-bed demo playground tools clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/restate-operator
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

generate: ## Write the CRDs, roles and deep copies from the Go source
	go run ./hack/generate

check-generated: ## Fail if make generate or go mod tidy would change a file
	go run ./hack/generate -check
	go mod tidy -diff

lint: ## Run go vet, golangci-lint and shellcheck
	@hack/fetch linters
	go vet ./...
	$(TOOLS)/linters/bin/golangci-lint run
	$(TOOLS)/linters/bin/shellcheck hack/fetch .ci/run

test: check-generated lint test-unit test-bed ## Run all checks and tests

test-unit: ## Run the tests that need only Go
	go test $(UNIT)

test-bed: tools ## Run the tests on a real API server and a real Restate. RUN=Regexp picks some
	go test -count=1 -p 1 -parallel 6 -timeout 20m -run '$(RUN)' ./test/...

demo: tools ## Show a rollout, a drain and a rollback on a local cluster
	@echo 'Building the demo. With a cold Go cache this takes a few minutes.'
	@go build -v -o $(TOOLS)/bed/ ./test/bed/cmd/demo 2>&1 | $(PROGRESS)
	@$(TOOLS)/bed/demo

playground: tools ## Open a shell in that cluster
	@echo 'Building the playground. With a cold Go cache this takes a few minutes.'
	@go build -v -o $(TOOLS)/bed/ ./test/bed/cmd/demo 2>&1 | $(PROGRESS)
	@$(TOOLS)/bed/demo -shell

tools: ## Fetch the test bed's servers and CRDs into .tools
	@hack/fetch bed $(RESTATE)

clean: ## Remove everything that was fetched or built
	rm -rf $(TOOLS) bin dist

# Turns the package names of go build -v into a line per hundred, and passes errors on.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PROGRESS := awk '/^[^ :]+$$/ { if (++n % 100 == 0) { print "  " n " packages compiled"; fflush() }; next } { print; fflush() }'
