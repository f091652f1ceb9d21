# Go programs as releases are built, without symbols: "old" by Debian's Go, "new" by conda-forge's.

GO_old := $(shell command -v go)
GO_new := $(wildcard $(JITPROF_TOOLS)/go/bin/go)
GO_RELEASES := $(if $(GO_old),old) $(if $(GO_new),new)
GO_FOLDER := $(BUILD)/workloads/go
GO_BUILD = GO111MODULE=off GOCACHE=$(abspath $(BUILD))/go-cache GOARCH=$(DEBIAN_ARCH_$(ARCH)) \
	CC=$(TRIPLET_$(ARCH))-gcc $(GO_$*) build -o $@
GO_WITH_C := $(wildcard tests/workloads/go/cgo/*)

workloads: $(foreach each,scenes cgo host,$(GO_RELEASES:%=$(GO_FOLDER)/$(each)-%))

$(GO_FOLDER)/scenes-%: tests/workloads/go/scenes.go
	CGO_ENABLED=0 $(GO_BUILD) -ldflags='-s -w' $<

# These two keep the names of their C functions.
$(GO_FOLDER)/cgo-%: $(GO_WITH_C)
	CGO_ENABLED=1 $(GO_BUILD) -ldflags=-w -buildmode=pie ./tests/workloads/go/cgo

.PRECIOUS: $(GO_FOLDER)/libcgo-%.so
$(GO_FOLDER)/libcgo-%.so: $(GO_WITH_C)
	CGO_ENABLED=1 $(GO_BUILD) -ldflags=-w -buildmode=c-shared ./tests/workloads/go/cgo

$(GO_FOLDER)/host-%: tests/workloads/go/host.c $(GO_FOLDER)/libcgo-%.so
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< -L$(@D) -lcgo-$* -Wl,-rpath,'$$ORIGIN'

$(BUILD)/tests/runtime/go/table_test: | workloads
