# The front door. CMake is the build; deploy/setup.sh installs what it needs.

.PHONY: build demo test lint sanitize bench policy gpu-test gpu-bundle format configure setup
.NOTPARALLEL:

build: configure
	cmake --build build

demo: configure
	cmake --build build --target demo_parts
	examples/demo.sh

test: lint
	ctest --test-dir build --output-on-failure --no-tests=error
	tests/sanitize.sh

sanitize: setup
	tests/sanitize.sh

# clang-tidy needs the generated headers. FILES="a.cc b.py" lints only those.
lint: build
	tests/lint.py $(FILES)

bench: build
	bench/run.py
	build/bench/policies
	build/bench/scale
	bench/soak.py
	build/tests/simulation/simulate --schedules 100000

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
