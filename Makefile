VERSION := 0.1.0

# SANITIZE=1 builds everything again under build/sanitized, with ASan and UBSan.
BUILD := build$(if $(SANITIZE),/sanitized)
LIBRARIES := libcurl yaml-0.1 libgit2 openssl libevent_core libevent_extra libevent_openssl libevent_pthreads json-c zlib

CFLAGS ?= -O2 -g
C_OPTIONS = -std=c11 -D_GNU_SOURCE -DDEPLOYER_VERSION='"$(VERSION)"' -Wall -Wextra -Iinclude \
	$(shell pkg-config --cflags lua5.4 $(LIBRARIES))
CODE_OPTIONS := -pthread -fPIC -fvisibility=hidden -fstack-protector-strong \
	$(if $(SANITIZE),-O1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
LINK = $(CC) $(CFLAGS) $(CODE_OPTIONS) $(LDFLAGS) -Wl,-z,relro,-z,now -o $@ $^ \
	-llua5.4-cjson $(shell pkg-config --libs $(LIBRARIES)) -lm

RUNTIME := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard runtime/*/*.c))

.PHONY: all binaries libraries deps demo test test-unit bench soak fuzz lint-deps lint format run clean
all: $(BUILD)/itz-deployer $(BUILD)/scripts $(BUILD)/lua/deployer/native.so $(BUILD)/itz-deployer-test $(BUILD)/kubectl-deployer

$(BUILD)/objects/%.o: %.c Makefile | libraries
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(C_OPTIONS) $(CPPFLAGS) $(CFLAGS) $(CODE_OPTIONS) -MMD -MP -c -o $@ $<

$(BUILD)/itz-deployer: $(BUILD)/objects/runtime/main.o $(RUNTIME)
	@echo "LD $@"
	@$(LINK) $(shell pkg-config --libs lua5.4)

# The interpreter that loads this module supplies Lua. It stays mapped, because it becomes that Lua's allocator.
$(BUILD)/lua/deployer/native.so: $(BUILD)/objects/runtime/native.o $(RUNTIME)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK) -shared -Wl,-z,nodelete

$(BUILD)/spec-host: $(BUILD)/objects/spec/support/host.o $(BUILD)/objects/runtime/native.o $(RUNTIME)
	@echo "LD $@"
	@$(LINK) $(shell pkg-config --libs lua5.4)

# From an archive, a harness takes only what it lacks, so it can stand in for a module. fuzz/run sets FUZZ_MAIN.
FUZZERS := $(patsubst fuzz/%.c,$(BUILD)/fuzz-%,$(wildcard fuzz/*.c))
FUZZ_MAIN ?= $(BUILD)/objects/fuzz/support/replay.o
$(FUZZERS): $(BUILD)/fuzz-%: $(BUILD)/objects/fuzz/%.o $(FUZZ_MAIN) $(BUILD)/runtime.a
	@echo "LD $@"
	@$(LINK) $(shell pkg-config --libs lua5.4)

$(BUILD)/runtime.a: $(RUNTIME)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/kubectl-deployer: $(BUILD)/itz-deployer
	@ln -sf itz-deployer $@

$(BUILD)/scripts:
	@mkdir -p $(@D)
	@ln -sfnr scripts $@

$(BUILD)/itz-deployer-test: kit/itz-deployer-test
	@mkdir -p $(BUILD)/lua/deployer
	@ln -sfnr kit/deployer/mock $(BUILD)/lua/deployer/mock
	@ln -sfnr scripts $(BUILD)/lua/deployer/scripts
	@cp $< $@

binaries: all $(BUILD)/spec-host $(FUZZERS)

libraries:
	@pkg-config --print-errors --short-errors --exists lua5.4 lua5.4-cjson $(LIBRARIES) || \
		{ echo "Libraries are missing: run 'make deps'." >&2; exit 1; }

deps:
	@tools/deps build test

demo: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc)
	@NODE=$${NODE:-1} tools/with-cluster tools/demo

test: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc) binaries
	@$(MAKE) --no-print-directory -s -j$(shell nproc) binaries SANITIZE=1
	@tools/test

test-unit: all
	@tools/test unit

bench: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc)
	@tools/bench $(PARTS)

soak: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc) SANITIZE=
	@$(MAKE) --no-print-directory -s -j$(shell nproc)
	@DEPLOYER_BINARY=$${DEPLOYER_BINARY:-$(CURDIR)/$(BUILD)/itz-deployer} tools/soak

fuzz:
	@fuzz/run $(ARGS)

# A target of its own, because make expands C_OPTIONS before it runs a recipe's first line.
lint-deps:
	@tools/deps build lint

lint: lint-deps
	@tools/lint $(PATHS) -- $(C_OPTIONS)

format: lint-deps
	@tools/lint --fix $(PATHS)

include deploy/targets.mk

# In a pod the operator would prefer the pod's cluster to the one that `make install` has used.
run: all
	KUBECONFIG="$${KUBECONFIG:-$$(ls ~/.kube/config 2>/dev/null)}" $(BUILD)/itz-deployer --leader-elect $(ARGS)

clean:
	rm -rf build

-include $(wildcard $(BUILD)/objects/*/*.d $(BUILD)/objects/*/*/*.d)
