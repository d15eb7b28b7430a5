# The front door. CMake is the build; deploy/setup.sh installs what it needs.

.PHONY: build demo test lint sanitize check release-test install package bench policy gpu-test \
        gpu-bundle format configure setup
.NOTPARALLEL:

PREFIX = /usr/local
CTEST = ctest --test-dir build --output-on-failure --no-tests=error

build: configure
	cmake --build build

demo: configure
	cmake --build build --target demo_parts
	examples/demo.sh

# More suites at once than a small machine has cores, since many mostly wait.
test: build
	$(CTEST) -j 4 --label-exclude release $(ARGS)

# clang-tidy needs the generated headers. FILES="a.cc b.py" lints only those.
lint: build
	tests/lint.py $(FILES)

sanitize: setup
	tests/sanitize.sh

check: lint test sanitize

# The tests that each build Reprise again.
release-test: build
	$(CTEST) --label-regex release

install: configure
	cmake --build build --target product_parts
	cmake --install build --prefix "$(PREFIX)"

package: configure
	cmake --build build --target packages

bench: build
	bench/run.py $(ARGS)

# The policy that is built in. The next build takes it up.
policy: build
	build/bin/reprise policy train --seed 1 --rounds 100 --out coordinator/policy/shipped.policy

gpu-test: build
	python3 -B tests/gpu/run.py --out build/gpu-report

gpu-bundle: build
	deploy/bundle.py build/reprise-gpu.tar.gz

format: setup
	tests/lint.py --format $(FILES)

configure: setup
	test -f build/build.ninja || cmake -G Ninja -B build

setup:
	deploy/setup.sh
