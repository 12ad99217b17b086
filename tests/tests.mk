# Each file under tests/, but for the helpers that are left out below, is one program.
# ONLY=nn/ picks by path, and SKIP=mpi/ leaves out.
TEST_SUPPORT := $(call sources,tests/support)
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(filter-out tests/support/% tests/parity/% tests/fuzz/fuzzer.c tests/fuzz/targets.c tests/compat/v% tests/mpi/worker.c tests/mpi/host.c $(if $(MPI_LIBS),,tests/mpi/%),$(call sources,tests)))
TEST_PICKED := $(filter $(if $(ONLY),$(ONLY:%=$(BUILD)/tests/%%),%),$(TEST_PROGRAMS))
TEST_RUNS := $(addsuffix .run,$(filter-out $(SKIP:%=$(BUILD)/tests/%%),$(TEST_PICKED)))
TEST_DEFINES := -DBUILD_DIR='"$(BUILD)"'

# tests/support/faults.c stands between the library and these calls.
WRAPPED := write read fsync rename link unlink ftruncate open close mmap mkdir

$(BUILD)/obj/tests/%.o: override CPPFLAGS += $(TEST_DEFINES)

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(call objects,$(TEST_SUPPORT)) $(BUILD)/libsennit.a
	$(LINK) $(WRAPPED:%=-Wl,--wrap=%) -lcmocka $(LIBS)

$(BUILD)/tests/%.run: $(BUILD)/tests/% $(BUILD)/sennit $(EXAMPLES)
	@echo "test $*"
	@$(EMULATOR) $< >$<.log 2>&1; status=$$?; grep -v '^\[ RUN' $<.log; exit $$status

# This one runs the command within itself, to have its file calls wrapped.
$(BUILD)/tests/faults/export: $(call objects,$(addprefix cli/,export.c args.c values.c output.c))

$(BUILD)/tests/mpi/worker $(BUILD)/tests/mpi/host: $(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/libsennit_mpi.a $(BUILD)/libsennit.a
	$(LINK) $(MPI_LIBS) $(LIBS)

$(BUILD)/tests/sennit_alone: $(call objects,$(CLI_SOURCES) cli/launch_alone.c) $(BUILD)/libsennit.a
	$(LINK) $(LIBS)

$(BUILD)/tests/mpi/ranks.run: $(BUILD)/tests/mpi/worker $(BUILD)/tests/sennit_alone
$(BUILD)/tests/mpi/misuse.run: $(BUILD)/tests/mpi/host

# Each release's client sees that release's headers alone, and runs with today's shared library.
$(BUILD)/tests/compat/%/client: tests/compat/%/client.c | $(BUILD)/libsennit.so
	$(LINK) -std=c11 -I$(<D) -L$(BUILD) -lsennit -lm -Wl,-rpath,'$$ORIGIN/../../..'

$(BUILD)/tests/compat/releases.run: $(patsubst %.c,$(BUILD)/%,$(wildcard tests/compat/v*/client.c))

.PHONY: test parity
test: $(TEST_RUNS) ## build and run the tests
	@echo "$$(cat $(TEST_RUNS:.run=.log) | grep -c '^\[       OK \]') passed, 0 failed"

PYTHON ?= python3

$(BUILD)/tests/parity/driver: $(BUILD)/obj/tests/parity/driver.o $(BUILD)/libsennit.a
	$(LINK) $(LIBS)

parity: $(BUILD)/sennit $(BUILD)/tests/parity/driver ## compare with PyTorch and others; PYTHON=... has them
	BUILD=$(BUILD) DATA="$(DATA)" REAL="$(REAL)" PYTHONPATH=bench $(PYTHON) -B -m unittest discover -v -s tests/parity $(if $(ONLY),-k $(ONLY))
