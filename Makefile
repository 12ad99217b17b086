# `make help` lists the targets. All output goes under $(BUILD).

BUILD ?= build
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(JOBS) --no-print-directory
endif

version_part = $(shell sed -n 's/.*define SN_VERSION_$(1) //p' include/sennit/context.h)
MAJOR := $(call version_part,MAJOR)
VERSION := $(MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)

# The library's folders, lowest first. Each uses only those before it.
LAYERS := base tensor autograd ckpt text data nn models train callbacks run

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# MPI is used if pkg-config finds it, and `make MPI=` leaves it out.
MPI ?= ompi-c
MPI_LIBS := $(if $(MPI),$(shell pkg-config --libs $(MPI) 2>/dev/null))
MPI_CFLAGS := $(patsubst -I%,-isystem %,$(if $(MPI_LIBS),$(shell pkg-config --cflags $(MPI))))
MPI_SOURCES := mpi/mpi.c

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null || uname -m)
FOREIGN := $(if $(filter x86_64%,$(MACHINE)),,tensor/cpu/avx% tensor/cpu/amx.c) \
    $(if $(filter aarch64% arm64%,$(MACHINE)),,tensor/cpu/neon.c)
LIB_SOURCES := $(filter-out $(FOREIGN),$(call sources,$(LAYERS)))
CLI_SOURCES := $(filter-out cli/launch_%,$(call sources,cli))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(call sources,examples))

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
# Contraction is off so that a fused multiply-add happens only where a kernel asks for one.
SN_CFLAGS = -std=c11 -D_GNU_SOURCE -Iinclude -I. -pthread -fPIC -fvisibility=hidden \
    -ffp-contract=off -fno-math-errno $(WARNINGS) $(FLAGS_$(basename $(notdir $<)))
FLAGS_avx2 := -mavx2 -mfma -mf16c
FLAGS_avx2_dots := $(FLAGS_avx2)
FLAGS_avx512 := -mavx512f -mavx512dq -mfma
FLAGS_limit := -ffp-contract=fast
FLAGS_mpi = $(MPI_CFLAGS)
FLAGS_launch_mpi = $(MPI_CFLAGS)
FLAGS_worker = $(MPI_CFLAGS)
FLAGS_host = $(MPI_CFLAGS)
FLAGS_blas = $(shell pkg-config --cflags openblas 2>/dev/null)
FLAGS_startup = $(FLAGS_blas)
LIBS := -lopenblas -ljansson -lpcre2-8 -lutf8proc -lz -lm -pthread

.PHONY: all
all: $(BUILD)/sennit $(BUILD)/libsennit.a $(BUILD)/libsennit.so $(EXAMPLES) ## the command, the libraries and the examples

# In `make deps test`, make starts over once the packages are there, so that it finds them.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
ifeq ($(MAKE_RESTARTS),)
.PHONY: FORCE
include $(BUILD)/deps.mk
$(BUILD)/deps.mk: FORCE
	@tools/deps.sh $(if $(filter lint sanitize% format fuzz test-%,$(MAKECMDGOALS)),--lint)
	@mkdir -p $(@D) && touch $@
endif
endif

# Where -O2 is asked for, the code that only directs the work is made small instead.
COLD := ckpt/% text/jinja/% data/readers/% nn/% models/% train/% callbacks/% run/%
HOT := models/sample.c train/reduce.c train/optim/%
FOR_SIZE = $(if $(and $(filter $(COLD),$(filter-out $(HOT),$<)),$(filter -O2,$(CFLAGS))),-Os)

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(SN_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(FOR_SIZE) -MMD -MP -c $< -o $@

$(BUILD)/libsennit.a: $(call objects,$(LIB_SOURCES))
$(BUILD)/libsennit_mpi.a: $(call objects,$(MPI_SOURCES))
$(BUILD)/libsennit.a $(BUILD)/libsennit_mpi.a:
	@rm -f $@
	@$(AR) rcs $@ $^

LINK = @mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.a,$^) $(filter %.a,$^)
SHARED = $(LINK) -shared -Wl,-soname,$(@F).$(MAJOR),-Bsymbolic-functions

$(BUILD)/libsennit.so: $(call objects,$(LIB_SOURCES))
	$(SHARED) $(LIBS)
	@ln -sf $(@F) $@.$(MAJOR)

$(BUILD)/libsennit_mpi.so: $(call objects,$(MPI_SOURCES)) | $(BUILD)/libsennit.so
	$(SHARED) -L$(BUILD) -lsennit -Wl,-rpath,'$$ORIGIN' $(MPI_LIBS)
	@ln -sf $(@F) $@.$(MAJOR)

ifneq ($(MPI_LIBS),)
all: $(BUILD)/libsennit_mpi.a $(BUILD)/libsennit_mpi.so
LAUNCH := $(call objects,cli/launch_mpi.c) $(BUILD)/libsennit_mpi.a
else
LAUNCH := $(call objects,cli/launch_alone.c)
endif

$(BUILD)/sennit: $(call objects,$(CLI_SOURCES)) $(LAUNCH) $(BUILD)/libsennit.a
	$(LINK) $(MPI_LIBS) $(LIBS)

# Examples link with the shared library, which proves that the public API is enough for them.
$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o | $(BUILD)/libsennit.so
	$(LINK) -L$(BUILD) -lsennit -lm -pthread -Wl,-rpath,'$$ORIGIN/..'

.PHONY: deps demo clean help
deps: ## install the packages that are missing
	@:

demo: $(BUILD)/sennit ## train for under a minute and print a sample; DATA=file picks the text
	@tools/demo.sh $(BUILD) $(if $(DATA),"$(DATA)")

clean: ## remove all output
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 18

include tests/tests.mk tests/checks.mk bench/bench.mk tools/lint.mk packaging/install.mk

.SECONDARY:
.DELETE_ON_ERROR:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
