VERSION := 0.1.0

# SANITIZE=1 builds everything again under build/sanitized, with ASan and UBSan.
BUILD := build$(if $(SANITIZE),/sanitized)

# Each library as pkg-config names it, with the oldest version that will do.
OLDEST := libcurl=7.87 libgit2=1.5 openssl=3.0 yaml-0.1=0.2 json-c=0.15 zlib=1.2 \
	libevent_core=2.1 libevent_extra=2.1 libevent_openssl=2.1 libevent_pthreads=2.1
LIBRARIES := $(foreach library,$(OLDEST),$(firstword $(subst =, ,$(library))))
# Debian puts the version in Lua's name, and packages lua-cjson as a library. Fedora has `lua`, and only the module.
LUA = $(shell pkg-config --exists lua5.4 && echo lua5.4 || echo lua)
CJSON = $(shell pkg-config --exists lua5.4-cjson && echo -llua5.4-cjson || \
	ls "$$(pkg-config --variable=libdir $(LUA))/lua/5.4/cjson.so" 2>/dev/null)

CFLAGS ?= -O2 -g
C_OPTIONS = -std=c11 -D_GNU_SOURCE -DDEPLOYER_VERSION='"$(VERSION)"' -Wall -Wextra -Iinclude \
	$(shell pkg-config --cflags $(LUA) $(LIBRARIES))
CODE_OPTIONS := -pthread -fPIC -fvisibility=hidden -fstack-protector-strong \
	$(if $(SANITIZE),-O1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
LINK = $(CC) $(CFLAGS) $(CODE_OPTIONS) $(LDFLAGS) -Wl,-z,relro,-z,now -o $@ $^ \
	$(CJSON) $(shell pkg-config --libs $(LIBRARIES)) -lm

RUNTIME := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard runtime/*/*.c))

PLUGIN := $(BUILD)/kubectl-deployer $(BUILD)/kubectl_complete-deployer

.PHONY: all binaries libraries deps demo test test-unit test-runtime bench soak fuzz lint-deps lint format run clean
all: $(BUILD)/itz-deployer $(BUILD)/scripts $(BUILD)/lua/deployer/native.so $(BUILD)/itz-deployer-test $(PLUGIN)

$(BUILD)/objects/%.o: %.c Makefile | libraries
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(C_OPTIONS) $(CPPFLAGS) $(CFLAGS) $(CODE_OPTIONS) -MMD -MP -c -o $@ $<

$(BUILD)/itz-deployer: $(BUILD)/objects/runtime/main.o $(RUNTIME)
	@echo "LD $@"
	@$(LINK) $(shell pkg-config --libs $(LUA))

# The interpreter that loads this module supplies Lua. It stays mapped, because it becomes that Lua's allocator.
$(BUILD)/lua/deployer/native.so: $(BUILD)/objects/runtime/native.o $(RUNTIME)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(LINK) -shared -Wl,-z,nodelete

$(BUILD)/spec-host: $(BUILD)/objects/spec/support/host.o $(BUILD)/objects/runtime/native.o $(RUNTIME)
	@echo "LD $@"
	@$(LINK) $(shell pkg-config --libs $(LUA))

# From an archive, a harness takes only what it lacks, so it can stand in for a module. fuzz/run sets FUZZ_MAIN.
FUZZERS := $(patsubst fuzz/%.c,$(BUILD)/fuzz-%,$(wildcard fuzz/*.c))
FUZZ_MAIN ?= $(BUILD)/objects/fuzz/support/replay.o
$(FUZZERS): $(BUILD)/fuzz-%: $(BUILD)/objects/fuzz/%.o $(FUZZ_MAIN) $(BUILD)/runtime.a
	@echo "LD $@"
	@$(LINK) $(shell pkg-config --libs $(LUA))

$(BUILD)/runtime.a: $(RUNTIME)
	@rm -f $@ && $(AR) qcs $@ $^

$(PLUGIN): $(BUILD)/itz-deployer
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
	@lacks() { echo "$$*" >&2; status=1; }; status=0; \
	for library in $(LUA)=5.4 $(OLDEST); do \
		name=$${library%=*} oldest=$${library#*=}; \
		if ! found=$$(pkg-config --modversion $$name 2>/dev/null); then lacks "$$name is missing: run 'make deps'."; \
		elif ! pkg-config --atleast-version=$$oldest $$name; then lacks "$$name $$found is too old: $$oldest or later is needed."; \
		fi; \
	done; \
	! pkg-config --atleast-version=5.5 $(LUA) 2>/dev/null || lacks "Lua 5.4 is needed, and this one is later."; \
	[ -n "$(CJSON)" ] || lacks "lua-cjson for Lua 5.4 is missing: run 'make deps'."; \
	[ $$status = 0 ] || echo "The release's archive and images bring their own libraries: see docs/guides/install.md." >&2; \
	exit $$status

deps:
	@tools/deps build test

demo: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc)
	@NODE=$${NODE:-1} tools/with-cluster tools/demo

# THOROUGH=1 runs the specs under the sanitizers, and adds the slow ones.
test: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc) binaries
	@$(if $(filter 1,$(THOROUGH)),$(MAKE) --no-print-directory -s -j$(shell nproc) binaries SANITIZE=1)
	@tools/test

test-unit: all
	@tools/test unit

test-runtime: binaries
	@tools/test runtime --exclude-tags=cluster spec/runtime

bench: deps
	@$(MAKE) --no-print-directory -s -j$(shell nproc) all $(BUILD)/spec-host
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
