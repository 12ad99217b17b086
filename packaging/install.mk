# Installing the command, the libraries and the headers.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

LIBRARIES := sennit $(if $(MPI_LIBS),sennit_mpi)
HEADERS_INSTALLED := $(filter-out $(if $(MPI_LIBS),,%/mpi.h),$(wildcard include/sennit/*.h))

# Outside the system's own folders, a program needs to be told where the shared library is.
comma := ,
RPATH = $(if $(filter /usr/lib% /lib%,$(firstword $(LIBDIR))),,-Wl$(comma)-rpath$(comma)$${libdir})
FILL = sed -e 's|@VERSION@|$(VERSION)|g; s|@MAJOR@|$(MAJOR)|g; s|@LIBS@|$(LIBS)|; s|@MPI@|$(MPI)|' \
    -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@RPATH@|$(RPATH)|'

$(BUILD)/sennit.1: $(BUILD)/sennit packaging/man.sh
	@packaging/man.sh $(VERSION) $(EMULATOR) $< >$@

.PHONY: install uninstall dist test-install guides
install: $(BUILD)/sennit $(BUILD)/sennit.1 $(foreach name,$(LIBRARIES),$(BUILD)/lib$(name).a $(BUILD)/lib$(name).so) ## under PREFIX, within DESTDIR
	@install -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(MANDIR)/man1" "$(DESTDIR)$(INCLUDEDIR)/sennit" \
	    "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(LIBDIR)/cmake/Sennit"
	@install $(BUILD)/sennit "$(DESTDIR)$(BINDIR)"
	@install -m 644 $(BUILD)/sennit.1 "$(DESTDIR)$(MANDIR)/man1"
	@install -m 644 $(HEADERS_INSTALLED) "$(DESTDIR)$(INCLUDEDIR)/sennit"
	@set -e; umask 022; lib="$(DESTDIR)$(LIBDIR)"; for name in $(LIBRARIES); do \
	    install -m 644 $(BUILD)/lib$$name.a "$$lib"; \
	    install $(BUILD)/lib$$name.so "$$lib/lib$$name.so.$(VERSION)"; \
	    ln -sf lib$$name.so.$(VERSION) "$$lib/lib$$name.so.$(MAJOR)"; \
	    ln -sf lib$$name.so.$(MAJOR) "$$lib/lib$$name.so"; \
	    $(FILL) packaging/$$name.pc.in >"$$lib/pkgconfig/$$name.pc"; \
	done; for name in SennitConfig SennitConfigVersion; do \
	    $(FILL) packaging/$$name.cmake.in >"$$lib/cmake/Sennit/$$name.cmake"; \
	done
	@echo "installed Sennit $(VERSION) under $(DESTDIR)$(PREFIX)"

uninstall: ## remove what install put there
	@rm -f "$(DESTDIR)$(BINDIR)/sennit" "$(DESTDIR)$(MANDIR)/man1/sennit.1"
	@rm -rf "$(DESTDIR)$(INCLUDEDIR)/sennit" "$(DESTDIR)$(LIBDIR)/cmake/Sennit"
	@lib="$(DESTDIR)$(LIBDIR)"; for name in sennit sennit_mpi; do \
	    rm -f "$$lib/pkgconfig/$$name.pc" "$$lib/lib$$name.a" "$$lib/lib$$name.so" \
	        "$$lib/lib$$name.so.$(MAJOR)" "$$lib/lib$$name.so.$(VERSION)"; \
	done

SHIPPED := .ci .clang-format .clang-tidy .gitignore CHANGELOG.md CONTRIBUTING.md LICENSE Makefile README.md \
    pyproject.toml include $(LAYERS) mpi cli examples bench tests tools packaging docs

dist: ## write the source tarball
	@mkdir -p $(BUILD)
	@tar -czf $(BUILD)/sennit-$(VERSION).tar.gz --sort=name --owner=0 --group=0 --exclude=__pycache__ \
	    --transform 's|^|sennit-$(VERSION)/|' $(SHIPPED)
	@echo $(BUILD)/sennit-$(VERSION).tar.gz

test-install: dist ## install from the tarball and from a clone, and use what was installed
	@tests/install/check.sh $(abspath $(BUILD)/sennit-$(VERSION).tar.gz)

guides: ## run the guides as written, and compare their losses; DATA=tiny Shakespeare
	@$(MAKE) install PREFIX=$(abspath $(BUILD))/guides DESTDIR=
	@tests/guides/check.sh $(abspath $(BUILD))/guides "$(or $(DATA),$(error give the text, with DATA=file))"
