# A thin layer over CMake's presets. docs/building.md describes the targets.
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
PRESET ?= default
DEVICE ?= $(if $(filter Darwin,$(shell uname)),metal,cuda)
BUILD = $(if $(filter default,$(PRESET)),build,build-$(PRESET))
# Expands to the folder of the Python environment's programs, which it makes if need be.
PYTHON_BIN = $$(scripts/python-env.sh)
GPU_TESTS = tests/e2e/test_devices.py tests/e2e/test_real_model_on_gpu.py -k gpu
# Keeps a command's output in the log, unless V=1 is given.
LOG = $(BUILD)/make.log
QUIETLY = $(if $(filter 1,$(V)),,scripts/quietly.sh $(LOG))

export PATH := $(HOME)/.cargo/bin:$(PATH)

.PHONY: all configure run install package test unit-test test-package lint format asan tsan fuzz soak test-long test-peers test-firefox test-arm test-vulkan build-cuda check-gpu gpu-kit test-gpu-kit bench bench-report bench-kernels clean

all: configure
	@[ -e $(BUILD)/giveway ] || printf '==> %s\n' >&2 \
	  "Fetching the crates of rust/Cargo.lock with cargo, and the packages of web/package-lock.json into $(BUILD)/page" \
	  "Building Giveway, which takes some minutes the first time$(if $(QUIETLY),. Its log is $(LOG))"
	@$(QUIETLY) cmake --build $(BUILD) --target giveway

configure:
	@rm -f $(LOG)
	@$(QUIETLY) scripts/install-packages.sh
	@$(QUIETLY) cmake --preset $(PRESET) --log-level=WARNING $(if $(GGML_SOURCE),-DGGML_SOURCE=$(abspath $(GGML_SOURCE))) $(CMAKE_FLAGS)

run: all
	$(BUILD)/giveway serve $(MODEL) --example examples/lighthouse.jsonl $(FLAGS)

install: all
	cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

package:
	$(MAKE) PRESET=package
	cd build-package && cpack

unit-test: configure
	cmake --build $(BUILD) --target unit_tests
	$(BUILD)/unit_tests --gtest_brief=1

test: configure
	@scripts/install-packages.sh --for-tests
	cmake --build $(BUILD)
	$(BUILD)/unit_tests --gtest_brief=1
	bin=$(PYTHON_BIN) && GIVEWAY_BUILD=$(abspath $(BUILD)) $$bin/python -m pytest -q $(PYTEST_FLAGS)

lint: configure
	scripts/lint.sh

format:
	scripts/lint.sh --format

asan: export LSAN_OPTIONS = print_suppressions=0 suppressions=$(CURDIR)/tests/lsan.supp
tsan: export TSAN_OPTIONS = halt_on_error=1 suppressions=$(CURDIR)/tests/tsan.supp
asan tsan:
	GIVEWAY_TEST_SANITIZED=1 $(MAKE) test PRESET=$@

fuzz:
	scripts/fuzz.sh $(or $(TARGETS),multipart rows headers calls)

soak:
	$(MAKE) test PYTEST_FLAGS="tests/e2e/test_soak.py -m long -s $(PYTEST_FLAGS)"

test-long:
	$(MAKE) test PYTEST_FLAGS="-m long --ignore tests/e2e/test_soak.py $(PYTEST_FLAGS)"

# First with all arithmetic in f32, to the CPU's tolerances. Then as GPUs run it, with products of 10 bits.
test-vulkan: ON_VULKAN = GIVEWAY_TEST_DEVICE=vulkan scripts/with-gpu-tools.sh vulkan $(MAKE) test CMAKE_FLAGS=-DGIVEWAY_BACKENDS=vulkan
test-vulkan:
	GGML_VK_DISABLE_F16=1 $(ON_VULKAN) PYTEST_FLAGS="$(GPU_TESTS) $(PYTEST_FLAGS)"
	$(ON_VULKAN) PYTEST_FLAGS="$(GPU_TESTS) $(PYTEST_FLAGS)"

build-cuda:
	scripts/with-gpu-tools.sh cuda $(MAKE) CMAKE_FLAGS="-DGIVEWAY_BACKENDS=cuda -DGIVEWAY_CUDA_ARCH=80-virtual"

check-gpu: WITH_TOOLS = $(if $(filter cuda,$(DEVICE)),scripts/with-gpu-tools.sh cuda)
check-gpu:
	GIVEWAY_TEST_DEVICE=$(DEVICE) $(WITH_TOOLS) $(MAKE) test CMAKE_FLAGS=-DGIVEWAY_BACKENDS=$(DEVICE) \
	  PYTEST_FLAGS="$(GPU_TESTS) -m '' $(PYTEST_FLAGS)"
	$(WITH_TOOLS) $(MAKE) bench FLAGS="--only gpu --device $(DEVICE) $(FLAGS)"

gpu-kit: all
	@$(QUIETLY) cmake --build $(BUILD) --target probe
	@bin=$(PYTHON_BIN) && PYTHONPATH=bench $$bin/python kit/pack.py $(BUILD)

test-gpu-kit: gpu-kit
	scripts/test-gpu-kit.sh $(BUILD)/giveway-gpu-kit.tar.xz $(FLAGS)

test-package: package
	GIVEWAY_TEST_PACKAGES=$(abspath build-package) $(MAKE) test PYTEST_FLAGS="tests/e2e/test_installed.py $(PYTEST_FLAGS)"

test-peers:
	GIVEWAY_TEST_PEERS=1 $(MAKE) test PYTEST_FLAGS="tests/e2e/test_llama_cpp.py $(PYTEST_FLAGS)"

test-firefox: ON_A_SCREEN = $(if $(filter Linux,$(shell uname)),xvfb-run -a -s "-screen 0 1600x1200x24")
test-firefox:
	@scripts/install-packages.sh --for-firefox
	GIVEWAY_TEST_BROWSER=firefox $(ON_A_SCREEN) $(MAKE) test \
	  PYTEST_FLAGS="$(wildcard tests/e2e/test_page*.py) $(PYTEST_FLAGS)"

test-arm:
	scripts/test-arm.sh

bench: configure
	cmake --build $(BUILD) --target giveway probe limits
	bin=$(PYTHON_BIN) && $$bin/python bench/compare.py --build $(BUILD) $(FLAGS)

bench-report: configure
	@$(QUIETLY) cmake --build $(BUILD) --target giveway probe
	bin=$(PYTHON_BIN) && $$bin/python bench/headlines.py --build $(BUILD) $(FLAGS)

bench-kernels: configure
	cmake --build $(BUILD) --target kernel_bench
	$(BUILD)/kernel_bench $(FLAGS)

clean:
	rm -rf build build-asan build-tsan build-fuzz build-package
