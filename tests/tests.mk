# Each file under tests/, outside support/ and parity/, is one program. ONLY=nn/ picks by path.
TEST_SUPPORT := $(call sources,tests/support)
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(filter-out tests/support/% tests/parity/% tests/mpi/worker.c $(if $(MPI_LIBS),,tests/mpi/%),$(call sources,tests)))
TEST_RUNS := $(addsuffix .run,$(filter $(BUILD)/tests/$(ONLY)%,$(TEST_PROGRAMS)))
TEST_DEFINES := -DBUILD_DIR='"$(BUILD)"'

# tests/support/faults.c stands between the library and these calls.
WRAPPED := write fsync rename link

$(BUILD)/obj/tests/%.o: override CPPFLAGS += $(TEST_DEFINES)

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(call objects,$(TEST_SUPPORT)) $(BUILD)/libsennit.a
	$(LINK) $(WRAPPED:%=-Wl,--wrap=%) -lcmocka $(LIBS)

$(BUILD)/tests/%.run: $(BUILD)/tests/% $(BUILD)/sennit $(EXAMPLES)
	@$(EMULATOR) $< >$<.log 2>&1; status=$$?; grep -v '^\[ RUN' $<.log; exit $$status

$(BUILD)/tests/mpi/worker: $(BUILD)/obj/tests/mpi/worker.o $(BUILD)/libsennit_mpi.a $(BUILD)/libsennit.a
	$(LINK) $(MPI_LIBS) $(LIBS)

$(BUILD)/tests/sennit_alone: $(call objects,$(CLI_SOURCES) cli/launch_alone.c) $(BUILD)/libsennit.a
	$(LINK) $(LIBS)

$(BUILD)/tests/mpi/ranks.run: $(BUILD)/tests/mpi/worker $(BUILD)/tests/sennit_alone

.PHONY: test sanitize parity
test: $(TEST_RUNS) ## build and run the tests
	@echo "$$(cat $(TEST_RUNS:.run=.log) | grep -c '^\[       OK \]') passed, 0 failed"

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize: ## the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	@$(MAKE) test BUILD=$(BUILD)/sanitize CC=clang CFLAGS='-O2 -g1 $(SANITIZERS) -shared-libasan' \
	    LDFLAGS="-Wl,-rpath,$$(dirname $$(clang -print-libgcc-file-name -rtlib=compiler-rt))"

# These need qemu-user, and the first gcc-aarch64-linux-gnu. They leave out MPI.
SYSROOT := $(abspath $(BUILD))/aarch64/sysroot
ARM_LIBS := $(SYSROOT)/usr/lib/aarch64-linux-gnu
export EMULATOR

$(ARM_LIBS)/libz.so:
	@tools/sysroot.sh $(SYSROOT)

.PHONY: test-aarch64 test-no-avx2
test-aarch64: $(ARM_LIBS)/libz.so ## the tests, built for aarch64 and run under qemu
	@$(MAKE) test BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc MPI= \
	    FLAGS_blas=-I$(SYSROOT)/usr/include/aarch64-linux-gnu/openblas-pthread \
	    CPPFLAGS='-isystem $(SYSROOT)/usr/include' LDFLAGS='-L$(ARM_LIBS) -Wl,-rpath,$(ARM_LIBS),--disable-new-dtags' \
	    EMULATOR='qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu'

test-no-avx2: ## the tests under qemu, on an x86-64 processor without AVX
	@$(MAKE) test BUILD=$(BUILD)/no-avx2 MPI= EMULATOR='qemu-x86_64 -cpu Nehalem'

PYTHON ?= python3

$(BUILD)/tests/parity/driver: $(BUILD)/obj/tests/parity/driver.o $(BUILD)/libsennit.a
	$(LINK) $(LIBS)

parity: $(BUILD)/sennit $(BUILD)/tests/parity/driver ## compare with PyTorch and others; PYTHON=... has them
	BUILD=$(BUILD) DATA="$(DATA)" PYTHONPATH=bench $(PYTHON) -B -m unittest discover -v -s tests/parity $(if $(ONLY),-k $(ONLY))
