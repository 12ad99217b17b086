# The tests again under other conditions, and the fuzzers.

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -DSN_SANITIZED

.PHONY: sanitize sanitize-threads test-blas coverage fuzz
sanitize: ## the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	@$(MAKE) test BUILD=$(BUILD)/sanitize CC=clang CFLAGS='-O2 -g1 $(SANITIZERS) -shared-libasan' \
	    LDFLAGS="-Wl,-rpath,$$(dirname $$(clang -print-libgcc-file-name -rtlib=compiler-rt))"

sanitize-threads: ## the tests of several contexts under ThreadSanitizer
	@TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 $(MAKE) test BUILD=$(BUILD)/threads CC=clang MPI= \
	    CFLAGS='-O1 -g1 -fsanitize=thread' ONLY='tensor/guest models/lm'

test-blas: $(BUILD)/tests/tensor/guest $(addprefix $(BUILD)/tests/autograd/,op_table attention_table loss_table) ## the products with each of Debian's builds of OpenBLAS
	@for build in serial pthread openmp; do for test in $^; do \
	    OPENBLAS_BUILD=$$build LD_LIBRARY_PATH=/usr/lib/$$(gcc -print-multiarch)/openblas-$$build \
	        $$test >$$test.log 2>&1 || { cat $$test.log; exit 1; }; \
	done; echo "OpenBLAS, $$build: passed"; done

coverage: ## the share of the library's lines that the tests run; fails under 90%
	@find $(BUILD)/coverage -name '*.gcda' -delete 2>/dev/null || true
	@$(MAKE) test BUILD=$(BUILD)/coverage CC=gcc CFLAGS='-O1 --coverage -fprofile-update=single'
	@tools/coverage.sh $(BUILD)/coverage/obj $(LAYERS)

$(BUILD)/tests/fuzz/seeds: $(BUILD)/obj/tests/fuzz/targets.o
$(BUILD)/fuzzer: $(call objects,tests/fuzz/fuzzer.c tests/fuzz/targets.c) $(BUILD)/libsennit.a
	$(LINK) -fsanitize=fuzzer $(LIBS)

FUZZED := safetensors checkpoint stacks hub gguf tokenizer text jinja ids records record_sheet labelled sheet array template
FUZZ_SECONDS ?= 300
fuzz: ## libFuzzer on each parser for FUZZ_SECONDS; ONLY=records picks some
	@$(MAKE) -k $(addprefix fuzz-,$(or $(ONLY),$(FUZZED))) BUILD=$(BUILD)/fuzz CC=clang \
	    CFLAGS='-O1 -g1 $(SANITIZERS) -fsanitize=fuzzer-no-link'

fuzz-%: $(BUILD)/fuzzer
	@FUZZ_TARGET=$* FUZZ_CORPUS=$(BUILD)/corpus/$* $< $(BUILD)/corpus/$* -max_total_time=$(FUZZ_SECONDS) \
	    -timeout=20 -max_len=8192 -artifact_prefix=$(BUILD)/$*- >$(BUILD)/$*.log 2>&1 || \
	    { tail -n 40 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(grep DONE $(BUILD)/$*.log)"

# An emulator is hundreds of times slower, so it leaves out MPI and the tests that train for long.
# ONLY=train/ picks those too.
EMULATED := $(or $(ONLY),autograd/ base/ callbacks/ ckpt/ compat/ data/ faults/files faults/limits fuzz/ \
    cli/export cli/tuning models/configs models/export models/generate models/import models/lm \
    models/transformer nn/ text/ \
    tensor/tensor train/optim train/resume)
SYSROOT := $(abspath $(BUILD))/aarch64/sysroot
ARM_LIBS := $(SYSROOT)/usr/lib/aarch64-linux-gnu
export EMULATOR

$(ARM_LIBS)/libz.so:
	@tools/sysroot.sh $(SYSROOT)

.PHONY: test-aarch64 test-no-avx2
test-aarch64: $(ARM_LIBS)/libz.so ## most tests, built for aarch64 and run under qemu
	@$(MAKE) test BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc MPI= ONLY='$(EMULATED)' \
	    FLAGS_blas=-I$(SYSROOT)/usr/include/aarch64-linux-gnu/openblas-pthread \
	    CPPFLAGS='-isystem $(SYSROOT)/usr/include' LDFLAGS='-L$(ARM_LIBS) -Wl,-rpath,$(ARM_LIBS),--disable-new-dtags' \
	    EMULATOR='qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu'

test-no-avx2: ## most tests under qemu, on an x86-64 processor without AVX
	@$(MAKE) test BUILD=$(BUILD)/no-avx2 MPI= ONLY='$(EMULATED)' EMULATOR='qemu-x86_64 -cpu Nehalem -U OPENBLAS_CORETYPE'
