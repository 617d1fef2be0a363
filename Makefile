# Every target installs the tools that it lacks; see scripts/.
CARGO := scripts/with-rust.sh cargo
CARGO_TEST := $(CARGO) test --workspace --locked $(TEST_FLAGS)
WITH_AIOQUIC := scripts/with-aioquic.sh
WITH_VALKEY := scripts/with-valkey.sh
WITH_ENVOY := scripts/with-envoy.sh
WITH_MESH := $(WITH_ENVOY) scripts/with-mesh-tools.sh scripts/with-controllers.sh scripts/test-mesh.sh
WITH_SYSTEM := $(WITH_ENVOY) scripts/test-system.sh
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
REDAN := $(TARGET_DIR)/release/redan

.PHONY: build run test cache-conformance lint lint-js bench bench-cache bench-fleet bench-rules bench-micro
.PHONY: bench-defence lint-others test-oldest-envoy test-mesh test-system bench-system dist test-dist
.PHONY: bench-model bench-policies bench-quick bench-scale bench-growth test-native chaos soak fuzz lint-licences

build:
	$(CARGO) build --release --locked --package redan

# The modules are the optimised ones in any build. The control plane is on no request's way, and an
# optimised one takes three times as long to compile. Left to itself, Cargo would begin the modules
# late, and then wait for them on one core. The demo has no use for the dynamic module.
run: export REDAN_NATIVE_PROFILE := none
run:
	$(CARGO) --version
	$(CARGO) build --quiet --locked --package redan-modules & \
		$(CARGO) build --profile demo --locked --package redan && wait $$!
	exec $(WITH_ENVOY) "$(TARGET_DIR)/demo/redan" demo

test:
	$(WITH_AIOQUIC) $(WITH_VALKEY) $(WITH_ENVOY) $(CARGO_TEST)

# A name that no test has is an error, so that a renamed test does not drop out unseen.
CHECK_NAMES = all=$$($(CARGO_TEST) --quiet $(1) -- --list) && for name in $(TESTS); do \
	echo "$$all" | grep -qF "$$name" || { echo "no test is named $$name" >&2; exit 1; }; done

# `make test-oldest-envoy TESTS='waf:: sites::'` runs only the tests with such names.
test-oldest-envoy:
	@$(call CHECK_NAMES,--test e2e)
	$(WITH_AIOQUIC) $(WITH_VALKEY) $(WITH_ENVOY) --oldest $(CARGO_TEST) --test e2e -- --skip native:: $(TESTS)

# The end-to-end tests and both conformance suites, with the dynamic module. It takes TESTS too.
NATIVE_SUITES := --test e2e --test conformance --test cache-conformance

test-native:
	@$(call CHECK_NAMES,$(NATIVE_SUITES))
	REDAN_TEST_RUNTIME=native scripts/with-cache-tests.sh $(WITH_AIOQUIC) $(WITH_VALKEY) $(WITH_ENVOY) \
		$(CARGO_TEST) $(NATIVE_SUITES) -- $(TESTS)

# The controller and the exports under the real istiod and Envoy Gateway, whose first build takes over 20 minutes of CPU.
# `make test-mesh TESTS=test_istio.Sidecar` runs less. `redan` is the one that `make test` builds.
test-mesh:
	$(CARGO_TEST) --test kubernetes --test controller --no-run
	$(WITH_MESH) "$(TARGET_DIR)/debug/redan" "$(TARGET_DIR)/mesh" $(TESTS)

# The challenge in Chromium, and drops in the kernel, which need root. It takes TESTS too.
test-system:
	$(CARGO_TEST) --test e2e --no-run
	$(WITH_SYSTEM) "$(TARGET_DIR)/debug/redan" $(TESTS)

# `PROFILE=dev` is quicker, to try the packaging itself.
PROFILE := release

DIST_BUILD := $(TARGET_DIR)/reproducible
DIST_CARGO := CARGO_TARGET_DIR="$(DIST_BUILD)" scripts/with-rust.sh scripts/reproducibly.sh

dist:
	$(DIST_CARGO) cargo build --profile $(PROFILE) --locked --package redan
	rm -rf "$(TARGET_DIR)/dist"
	scripts/with-rust.sh scripts/dist.sh "$(DIST_BUILD)/$(PROFILE:dev=debug)/redan" "$(TARGET_DIR)/dist"

# Needs git, curl, ssh-keygen and Python 3.
test-dist: dist
	$(DIST_CARGO) $(WITH_ENVOY) scripts/test-dist.sh "$(TARGET_DIR)"/dist/*.tar.gz $(PROFILE) "$(DIST_BUILD)"

# Prints the counts of npm's http-cache-tests and each miss. Needs Node.js and npm.
cache-conformance:
	scripts/with-cache-tests.sh $(WITH_ENVOY) $(CARGO_TEST) \
		--test cache-conformance -- --nocapture

lint: lint-others
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings

# All but clippy on native code, which `.ci/run` has the tests' own build do.
lint-others: lint-licences
	$(CARGO) fmt --all --check
	$(CARGO) clippy --package redan-waf --package redan-cache --package redan-site \
		--package redan-waf-precompiled --package redan-connections --package redan-clients --package redan-empty-filter \
		--locked --target wasm32-unknown-unknown -- -D warnings
	python3 scripts/module_cycles.py
	shellcheck --external-sources .ci/run scripts/*.sh
	$(WITH_AIOQUIC) ruff check --no-cache tests scripts
	$(WITH_AIOQUIC) ruff format --no-cache --check tests scripts
	$(WITH_AIOQUIC) mypy --cache-dir /dev/null scripts

lint-licences:
	scripts/with-rust.sh scripts/with-cargo-deny.sh cargo deny --locked check licenses sources

lint-js:
	scripts/with-cache-tests.sh oxlint --deny-warnings tests/cache-conformance waf-filter/challenge
	scripts/with-cache-tests.sh tsc --project tests/cache-conformance
	scripts/with-cache-tests.sh tsc --allowJs --checkJs --strict --noEmit --target es2022 waf-filter/challenge/src/solver.js

# These two drive the release build from the end-to-end tests, natively with REDAN_TEST_RUNTIME=native.
RELIABILITY := REDAN_BINARY="$(abspath $(REDAN))" $(WITH_VALKEY) $(WITH_ENVOY) $(CARGO_TEST) \
	--test e2e -- --nocapture --include-ignored --test-threads 1

chaos: build
	$(RELIABILITY) chaos:: --skip chaos::soak

MINUTES := 30

soak: build
	REDAN_SOAK_SECS=$$(($(MINUTES) * 60)) $(RELIABILITY) chaos::soak

# Needs REDAN_CRS_DIR and a C++ compiler. `make fuzz FUZZ_SECONDS=60 TARGETS=bodies` runs less.
FUZZ_SECONDS := 600

fuzz:
	scripts/with-rust.sh scripts/fuzz.sh $(FUZZ_SECONDS) $(TARGETS)

# `make bench BENCH_ARGS=--help` lists the options. Needs the peers in benchmarks/README.md.
bench: build
	$(CARGO) build --release --locked --package redan-bench
	$(CARGO) build --profile wasm --target wasm32-unknown-unknown --locked \
		--package redan-empty-filter --target-dir "$(TARGET_DIR)/modules"
	exec $(WITH_ENVOY) "$(TARGET_DIR)/release/redan-bench" --redan "$(REDAN)" --out "$(TARGET_DIR)/bench" \
		--modules "$(TARGET_DIR)/modules/wasm32-unknown-unknown/wasm" $(BENCH_ARGS)

bench-quick:
	$(MAKE) bench BENCH_ARGS="--quick $(BENCH_ARGS)"

# Needs REDAN_CRS_DIR.
bench-scale:
	$(MAKE) bench BENCH_ARGS="scale $(BENCH_ARGS)"

bench-growth:
	$(MAKE) bench BENCH_ARGS="growth $(BENCH_ARGS)"

# Needs nginx, varnishd and wrk.
bench-cache:
	$(MAKE) bench BENCH_ARGS="cache $(BENCH_ARGS)"

# Needs REDAN_CRS_DIR.
bench-fleet:
	$(MAKE) bench BENCH_ARGS="fleet $(BENCH_ARGS)"

# Needs REDAN_CRS_DIR, and all that `test-mesh` needs. POLICIES and WITH_RULES set the numbers.
bench-policies:
	$(CARGO) build --release --locked --package redan --package redan-controller
	$(WITH_MESH) "$(REDAN)" "$(TARGET_DIR)/mesh" bench_policies

# What a learned model detects. Needs REDAN_TRAFFIC_DIR.
bench-model: build
	python3 scripts/evaluate_model.py "$(REDAN)" "$(REDAN_TRAFFIC_DIR)"/*.har

# What a challenge and a drop in the kernel cost. Needs root and wrk.
bench-system: build
	$(WITH_SYSTEM) "$(REDAN)" bench_challenge bench_drops

# Needs wrk.
bench-defence:
	$(WITH_VALKEY) $(MAKE) bench BENCH_ARGS="defence $(BENCH_ARGS)"

# These two need REDAN_CRS_DIR, and the first libmodsecurity and nginx with its ModSecurity module.
bench-rules:
	$(MAKE) bench BENCH_ARGS="rules $(BENCH_ARGS)"

bench-micro:
	$(CARGO) bench --workspace --locked --bench '*' -- $(BENCH_ARGS)
