# `make help` lists the targets. All output goes under $(BUILD).

BUILD ?= build
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(JOBS) --no-print-directory
endif

# The library's folders, lowest first. Each includes only from those before it.
LAYERS := base tensor autograd ckpt data nn train callbacks

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

LIB_SOURCES := $(call sources,$(LAYERS))
ifeq ($(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)),)
LIB_SOURCES := $(filter-out tensor/cpu/avx%,$(LIB_SOURCES))
endif
CLI_SOURCES := $(call sources,cli)
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(call sources,examples))

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
# Contraction is off so that a fused multiply-add happens only where a kernel asks for one.
SN_CFLAGS = -std=c11 -D_GNU_SOURCE -Iinclude -I. -pthread -fPIC -fvisibility=hidden \
    -ffp-contract=off -fno-math-errno $(WARNINGS) $(FLAGS_$(basename $(notdir $<)))
FLAGS_avx2 := -mavx2 -mfma
FLAGS_avx512 := -mavx512f -mavx512dq -mfma
FLAGS_blas = $(shell pkg-config --cflags openblas 2>/dev/null)
LIBS := -lopenblas -ljansson -lpcre2-8 -lz -lm -pthread

.PHONY: all
all: $(BUILD)/sennit $(BUILD)/libsennit.a $(BUILD)/libsennit.so $(EXAMPLES) ## the command, the libraries and the examples

# `make deps test` must finish installing before it compiles, also in parallel.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

$(BUILD)/obj/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(SN_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libsennit.a: $(call objects,$(LIB_SOURCES))
	@rm -f $@
	@$(AR) rcs $@ $^

LINK = @mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

$(BUILD)/libsennit.so: $(call objects,$(LIB_SOURCES))
	$(LINK) -shared -Wl,--no-undefined $(LIBS)

$(BUILD)/sennit: $(call objects,$(CLI_SOURCES)) $(BUILD)/libsennit.a
	$(LINK) $(LIBS)

# Examples link with the shared library, which proves that the public API is enough for them.
$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o | $(BUILD)/libsennit.so
	$(LINK) -L$(BUILD) -lsennit -lm -Wl,-rpath,'$$ORIGIN/..'

.PHONY: deps demo clean help
deps: ## install the packages that are missing
	@tools/deps.sh $(if $(filter lint sanitize format,$(MAKECMDGOALS)),--lint)

demo: $(BUILD)/sennit ## train for under a minute and print a sample; DATA=file picks the text
	@tools/demo.sh $(BUILD) $(if $(DATA),"$(DATA)")

clean: ## remove all output
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 18

include tests/tests.mk bench/bench.mk tools/lint.mk

.SECONDARY:
.DELETE_ON_ERROR:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
