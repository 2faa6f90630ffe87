# GOLANGCI_LINT may name an installed golangci-lint, which saves building the pinned one.
GOLANGCI_LINT ?= $(shell go tool -modfile=tools/golangci-lint/go.mod -n golangci-lint)
CONTROLLER_GEN := go tool -modfile=tools/controller-gen/go.mod controller-gen

.DEFAULT_GOAL := help
.PHONY: help build demo test e2e test-unit lint generate verify cluster-tools e2e-tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/revert
	go build -o bin/revert ./cmd/revert

demo: ## Delete one Canary under Flagger's finalizer and one under revert, on a local cluster
	@echo "building revert and the demo (a few minutes the first time)"
	@go build -o bin/ ./cmd/revert ./internal/cmd/demo
	@bin/demo bin/revert

# The scenarios mostly wait for Flagger, so far more of them run at once than there are cores.
test: cluster-tools ## Run the unit tests and the local-cluster scenarios, with the race detector
	go test -race -count=1 -parallel 48 -timeout 20m ./...

# The scenarios that need neither a controller of their own nor a server on this machine.
E2E ?= Load|IdleCanary|ForegroundDeletion|UnpromotedRevisionIsSetAside|BrokenRevisionWasPromoted|RejectedConfigMap|HPA|Preserve|FinalizersStrippedMidRevert|SourceStillHoldsTheRejectedRevision|NothingToHandBackTo

e2e: e2e-tools ## Run the scenarios with real pods, and the load test, on kind (Docker or Podman)
	go test -tags kind -count=1 -parallel 5 -timeout 80m -v -run '^Test($(E2E))$$' ./test/e2e

test-unit: ## Run only the tests that need no cluster
	go test -race ./cmd/... ./internal/... ./pkg/...

lint: ## Run go vet and golangci-lint on all code
	go vet -tags kind ./...
	$(GOLANGCI_LINT) run --build-tags kind
	cd tools/image && go vet ./... && $(GOLANGCI_LINT) run

generate: ## Regenerate the deep-copy code, the CRD and the RBAC role
	$(CONTROLLER_GEN) object crd rbac:roleName=revert paths=./pkg/apis/... paths=./internal/controller \
		output:crd:dir=config/crd/bases output:rbac:dir=config/rbac

GENERATED := pkg/apis/v1alpha1/zz_generated.deepcopy.go config/crd config/rbac/role.yaml

verify: generate ## Fail if a generated file or go.mod differs from what is committed
	go mod tidy -diff
	@git status --porcelain -- $(GENERATED) | (! grep .) || (echo "stale generated files: run make generate and commit" >&2; exit 1)

cluster-tools: ## Install the local cluster's programs into the user's cache folder
	@go run ./internal/cmd/cluster-tools

e2e-tools: ## The same for the kind cluster
	@go run ./internal/cmd/cluster-tools kind
