# The checks of `make lint`, and `make format`.

C_FILES := $(sort $(shell find include $(LAYERS) mpi cli examples bench tests -path 'tests/compat/v*' -prune -o -name '*.[ch]' -print))
PRODUCT_SOURCES := $(LIB_SOURCES) $(MPI_SOURCES) $(call sources,cli examples bench)
ALL_SOURCES := $(PRODUCT_SOURCES) $(filter-out tests/compat/v%,$(call sources,tests))
HEADERS := $(filter %.h,$(C_FILES))
PYTHON_TOOLS := $(BUILD)/lint/venv/bin

# How far the analyser follows the paths of one function. Its own default, 225000, takes much
# longer.
ANALYSER_NODES ?= 75000
ANALYSER := -Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_NODES)

.PHONY: lint format lint-format lint-layers lint-headers lint-docs lint-python
lint: lint-format lint-layers lint-headers lint-docs lint-python ## formatting, clang-tidy, warnings, folders, headers and docs
lint: $(PRODUCT_SOURCES:%=$(BUILD)/lint/%.warnings) $(ALL_SOURCES:%=$(BUILD)/lint/%.tidy)

lint: $(BUILD)/lint/tensor/cpu/neon.c.cross

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-layers: $(call objects,$(LIB_SOURCES) $(CLI_SOURCES))
	@tools/check-layers.sh $(BUILD)/obj $(LAYERS)

lint-headers:
	@MPI_CFLAGS='$(MPI_CFLAGS)' tools/check-headers.sh

lint-docs:
	@tools/check-docs.sh

$(BUILD)/lint/%.warnings: % $(HEADERS)
	@mkdir -p $(@D)
	@gcc $(SN_CFLAGS) $(MPI_CFLAGS) -O1 -Werror -c $< -o /dev/null
	@clang $(SN_CFLAGS) $(MPI_CFLAGS) -Werror -fsyntax-only $<
	@touch $@

$(BUILD)/lint/%.tidy: % $(HEADERS) .clang-tidy
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(SN_CFLAGS) $(MPI_CFLAGS) $(TEST_DEFINES) $(ANALYSER) 2>$@.log || { cat $@.log; exit 1; }
	@touch $@

# The NEON table is compiled for its own processor, wherever that is.
$(BUILD)/lint/tensor/cpu/neon.c.cross: tensor/cpu/neon.c $(HEADERS)
	@mkdir -p $(@D)
	@aarch64-linux-gnu-gcc $(SN_CFLAGS) -Werror -fsyntax-only $<
	@clang-tidy --quiet $< -- --target=aarch64-linux-gnu $(SN_CFLAGS) 2>$@.log || { cat $@.log; exit 1; }
	@touch $@

$(PYTHON_TOOLS)/mypy:
	python3 -m venv $(@D)/.. && $(@D)/pip install -q ruff==0.14.0 mypy==1.18.2

lint-python: $(PYTHON_TOOLS)/mypy
	@$(PYTHON_TOOLS)/ruff check -q bench tests
	@$(PYTHON_TOOLS)/ruff format -q --check bench tests
	@$(PYTHON_TOOLS)/mypy --no-error-summary bench

format: $(PYTHON_TOOLS)/mypy ## format all sources in place
	@clang-format -i $(C_FILES)
	@$(PYTHON_TOOLS)/ruff format -q bench tests
