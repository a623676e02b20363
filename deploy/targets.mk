# The targets that install the operator and package it. The Makefile includes this file.
# Those that compile nothing also run on macOS, with its make 3.81, bash 3.2 and BSD tools.

PREFIX ?= /usr/local
DIST ?= build/dist
IMG ?= itz-deployer:$(VERSION)
RUNNER_IMG ?= itz-deployer-runner:$(VERSION)
TOOLS_IMG ?= itz-deployer-tools:$(VERSION)
OVERLAY ?= deploy/base
# Where the files of DIST will be served, for the krew manifest.
RELEASE_URL ?= file://$(abspath $(DIST))

.PHONY: install uninstall deploy undeploy manifests bundle install-operator install-bin deb archive chart
.PHONY: checksums dist docker-build docker-push runner-build runner-push tools-build tools-push

# With the programs that `make deps` fetched on the path.
TOOLS = . tools/env.sh &&
MANIFESTS = tools/manifests $(OVERLAY) $(IMG) $(RUNNER_IMG) $(COMPONENTS)
IMAGE_OPTIONS = $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) $(if $(PLATFORM),--platform $(PLATFORM))
SHARE = $(DESTDIR)$(PREFIX)/share/itz-deployer

install:
	$(TOOLS) cat deploy/crds/*.yaml | tools/fit-cluster | kubectl apply --server-side --force-conflicts -f -
	$(TOOLS) kubectl wait --for=condition=Established --recursive=false -f deploy/crds

uninstall:
	@tools/uninstall

manifests:
	@$(MANIFESTS)

deploy:
	$(TOOLS) $(MANIFESTS) | tools/check-install | tools/fit-cluster | kubectl apply --server-side --force-conflicts -f -

undeploy:
	@$(TOOLS) $(MANIFESTS) | tools/check-install | deploy/chart/undeploy

docker-build:
	tools/image build $(IMG) $(IMAGE_OPTIONS) --file deploy/Containerfile .

docker-push:
	tools/image push $(IMG)

runner-build:
	rm -rf build/runner && mkdir -p build/runner
	install deploy/runner/fetch-clients build/runner/
	$(if $(KUBECTL),install "$(KUBECTL)" build/runner/kubectl)
	$(if $(HELM),install "$(HELM)" build/runner/helm)
	$(if $(OC),install "$(OC)" build/runner/oc)
	tools/image build $(RUNNER_IMG) $(IMAGE_OPTIONS) --file deploy/runner/Containerfile build/runner

runner-push:
	tools/image push $(RUNNER_IMG)

tools-build:
	tools/image build $(TOOLS_IMG) $(IMAGE_OPTIONS) --file deploy/Containerfile --target tools .

tools-push:
	tools/image push $(TOOLS_IMG)

# A script left from an older version would still be loaded, so the folders are replaced whole.
install-operator: $(BUILD)/itz-deployer
	install -D $< "$(DESTDIR)$(PREFIX)/bin/itz-deployer"
	install -D -m 644 LICENSE "$(DESTDIR)$(PREFIX)/share/doc/itz-deployer/copyright"
	rm -rf "$(SHARE)/scripts" && mkdir -p "$(SHARE)"
	cp -RL scripts "$(SHARE)/"
	chmod -R a+rX "$(SHARE)"

install-bin: install-operator $(BUILD)/lua/deployer/native.so
	install kit/itz-deployer-test "$(DESTDIR)$(PREFIX)/bin/"
	ln -sf itz-deployer "$(DESTDIR)$(PREFIX)/bin/kubectl-deployer"
	ln -sf itz-deployer "$(DESTDIR)$(PREFIX)/bin/kubectl_complete-deployer"
	install -D -m 644 $(BUILD)/lua/deployer/native.so "$(DESTDIR)$(PREFIX)/lib/itz-deployer/lua/deployer/native.so"
	rm -rf "$(SHARE)/lua" "$(SHARE)/deploy" "$(SHARE)/examples" && mkdir -p "$(SHARE)/lua/deployer"
	cp -R kit/deployer/mock "$(SHARE)/lua/deployer/"
	ln -s ../../scripts "$(SHARE)/lua/deployer/scripts"
	cp -RL deploy examples "$(SHARE)/"
	cp -R README.md docs "$(DESTDIR)$(PREFIX)/share/doc/itz-deployer/"
	find "$(DESTDIR)$(PREFIX)/share/doc/itz-deployer" -name '*.md' -exec \
		sed -i -E 's#\]\(((\.\./)*)((deploy|examples|scripts)[/)])#](\1../../itz-deployer/\3#g' {} +
	chmod -R a+rX "$(SHARE)" "$(DESTDIR)$(PREFIX)/share/doc/itz-deployer"

deb: all
	rm -rf build/package
	$(MAKE) --no-print-directory -s install-bin DESTDIR=build/package PREFIX=/usr
	tools/deb build/package $(VERSION) $(DIST)

archive: all
	rm -rf build/archive
	$(MAKE) --no-print-directory -s install-bin DESTDIR=build/archive PREFIX=
	tools/archive build/archive $(VERSION) "$(DIST)"

# The package names IMG and RUNNER_IMG, so that it installs with no value set.
chart:
	rm -rf build/chart && mkdir -p build && cp -RL deploy/chart build/chart && cp LICENSE build/chart/
	sed -e 's|^  operator: .*|  operator: $(IMG)|' -e 's|^  runner: .*|  runner: $(RUNNER_IMG)|' \
		deploy/chart/values.yaml >build/chart/values.yaml
	$(TOOLS) helm package build/chart --version $(VERSION) --app-version $(VERSION) --destination "$(DIST)"

checksums:
	tools/checksums "$(DIST)" $(VERSION) "$(RELEASE_URL)"

bundle: all
	rm -rf $(DIST)/bundle && mkdir -p $(DIST)/bundle/manifests $(DIST)/bundle/metadata
	$(MANIFESTS) | LUA_CPATH_5_4='$(BUILD)/lua/?.so;;' lua5.4 tools/bundle.lua $(DIST)/bundle $(VERSION)

dist: deb archive chart docker-build
	tools/image save $(IMG) $(DIST)/itz-deployer_$(VERSION)_image.tar
	$(MAKE) --no-print-directory -s checksums
