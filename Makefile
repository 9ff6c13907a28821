# A front for CMake and pip. Everything that it makes goes under build/.
MAKEFLAGS += --no-print-directory
JOBS := $(shell getconf _NPROCESSORS_ONLN)
WERROR := $(if $(CI),ON,OFF)
VENV := build/venv
BIN := $(CURDIR)/$(VENV)/bin
C_FILES = $(shell find include src python examples tests bench -name '*.[ch]' -o -name '*.inc')
TESTING := export TINPLATE_CACHE_DIR="$(CURDIR)/build/cache" PATH="$(BIN):$$PATH";

.PHONY: demo test test-c test-python lint format bench package packages clean

demo:
	cmake -S . -B build/release
	cmake --build build/release -j $(JOBS)
	build/release/demo

test: test-c test-python

# $(call c_tests,folder,options)
define c_tests
	cmake -S . -B build/$(1) -DTINPLATE_TESTS=ON -DTINPLATE_WERROR=$(WERROR) $(2)
	cmake --build build/$(1) -j $(JOBS)
	$(TESTING) ctest --test-dir build/$(1) --output-on-failure -j $(JOBS)
endef

test-c: packages
	$(call c_tests,tests,)
	$(call c_tests,sanitized,-DCMAKE_BUILD_TYPE=Debug -DTINPLATE_SANITIZE='address;undefined')

test-python: package test-c
	$(TESTING) TINPLATE_BUILD="$(CURDIR)/build/tests" pytest -q -rs -n $(JOBS) --maxprocesses 8

lint: package test-c
	@clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -n 1 -P $(JOBS) sh -c \
	    'clang-tidy --quiet "$$@" -- -std=gnu11 -D_GNU_SOURCE -DKERNELS=\"\" -Iinclude -Isrc -Ibuild/tests/generated \
	     -isystem "$$0" -isystem /usr/local/cuda/include' \
	    "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/ready
	@clang-format -i $(C_FILES)
	$(BIN)/ruff format .

bench: package
	$(BIN)/python bench/compare.py

package: $(VENV)/ready
	PATH="$(BIN):$$PATH" pip install -q --no-build-isolation -Cbuild-dir=build/wheel \
	    -Ccmake.define.TINPLATE_WERROR=$(WERROR) .

$(VENV)/ready: tests/requirements.txt | packages
	python3 -m venv $(VENV)
	$(BIN)/pip install -q -r tests/requirements.txt
	test -d /usr/local/cuda -o "$$(uname)" != Linux || $(BIN)/pip install -q 'nvidia-cuda-nvrtc>=13,<14'
	touch $@

# Elsewhere than Debian and its kin, install the like of these yourself.
DEBIAN := cmake pkg-config libcmocka-dev python3-dev python3-venv clang-format clang-tidy
packages:
	@if command -v dpkg >/dev/null && ! dpkg -s $(DEBIAN) >/dev/null 2>&1; then \
	    sudo=$$(test "$$(id -u)" = 0 || echo sudo); \
	    $$sudo apt-get update -qq && $$sudo apt-get install -y -qq $(DEBIAN); \
	fi

clean:
	rm -rf build
