VERSION := 0.1.0

# SANITIZE=1 builds everything again under build/sanitized, with ASan and UBSan.
BUILD := build$(if $(SANITIZE),/sanitized)
LIBRARIES := libcurl yaml-0.1 libgit2 openssl libevent_core libevent_extra libevent_openssl libevent_pthreads json-c

CFLAGS ?= -O2 -g
C_OPTIONS = -std=c11 -D_GNU_SOURCE -DDEPLOYER_VERSION='"$(VERSION)"' -Wall -Wextra -Iinclude \
	$(shell pkg-config --cflags lua5.4 $(LIBRARIES))
CODE_OPTIONS := -pthread -fPIC -fvisibility=hidden -fstack-protector-strong \
	$(if $(SANITIZE),-O1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
LINK = $(CC) $(CFLAGS) $(CODE_OPTIONS) $(LDFLAGS) -Wl,-z,relro,-z,now -o $@ $^ \
	-llua5.4-cjson $(shell pkg-config --libs $(LIBRARIES)) -lm

RUNTIME := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard runtime/*/*.c))

.PHONY: all binaries libraries deps demo test test-unit lint-deps lint format install uninstall run clean
all: $(BUILD)/itz-deployer $(BUILD)/scripts $(BUILD)/lua/deployer/native.so $(BUILD)/itz-deployer-test

$(BUILD)/objects/%.o: %.c Makefile | libraries
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(C_OPTIONS) $(CPPFLAGS) $(CFLAGS) $(CODE_OPTIONS) -MMD -c -o $@ $<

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

$(BUILD)/scripts:
	@mkdir -p $(@D)
	@ln -sfnr scripts $@

$(BUILD)/itz-deployer-test: kit/itz-deployer-test
	@mkdir -p $(BUILD)/lua/deployer
	@ln -sfnr kit/deployer/mock $(BUILD)/lua/deployer/mock
	@ln -sfnr scripts $(BUILD)/lua/deployer/scripts
	@cp $< $@

binaries: all $(BUILD)/spec-host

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

# A target of its own, because make expands C_OPTIONS before it runs a recipe's first line.
lint-deps:
	@tools/deps build lint

lint: lint-deps
	@tools/lint $(PATHS) -- $(C_OPTIONS)

format: lint-deps
	@tools/lint --fix $(PATHS)

install:
	kubectl apply --server-side --force-conflicts -f deploy/crds
	kubectl wait --for=condition=Established -f deploy/crds

uninstall:
	kubectl delete --ignore-not-found -f deploy/crds

run: all
	$(BUILD)/itz-deployer $(ARGS)

clean:
	rm -rf build

-include $(wildcard $(BUILD)/objects/*/*.d $(BUILD)/objects/*/*/*.d)
