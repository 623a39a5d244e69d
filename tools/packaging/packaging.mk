# make install|uninstall [PREFIX=/usr/local] [DESTDIR=]; make dist; make reference.
# No installed file names the prefix, so the tree can be moved.

GENERATED := $(addprefix $(BUILD)/packaging/,corun.pc corun-threads.pc corun-config.cmake \
	corun-config-version.cmake corun.1 corun.3 corun.7)
TARBALL := corun-$(VERSION).tar.gz

# What goes into each folder under the prefix.
INSTALL_FOLDERS := bin include lib lib/corun lib/pkgconfig lib/cmake/corun share/corun \
	share/man/man1 share/man/man3 share/man/man7
bin.files := $(LAUNCHER)
include.files := co_routine.h co_routine.hpp co_routine_specific.h co_routine_inner.h coctx.h co_closure.h
lib.files := $(STATIC) $(SHARED).$(VERSION) $(PRELOAD) $(THREADS)
lib/corun.files := $(THREADS_PARTS)
lib/pkgconfig.files := $(filter %.pc,$(GENERATED))
lib/cmake/corun.files := $(filter %.cmake,$(GENERATED))
share/corun.files := runtime/debug/corun-gdb.py
$(foreach n,1 3 7,$(eval share/man/man$(n).files := $(filter %.$(n),$(GENERATED))))
LIBRARY_LINKS := $(SONAME) $(notdir $(SHARED))

define newline


endef

.PHONY: install uninstall dist reference
# Through the environment, so that the shell never parses the path. Not every shell expands
# the tilde of PREFIX=~/.local.
install uninstall: export DESTINATION = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(PREFIX:~/%=$(HOME)/%),$(PREFIX))

install: all $(GENERATED)
	$(foreach folder,$(INSTALL_FOLDERS),install -D -m $(if $(filter bin,$(folder)),755,644) \
		-t "$$DESTINATION/$(folder)" $($(folder).files)$(newline))
	$(foreach link,$(LIBRARY_LINKS),ln -sf $(notdir $(SHARED)).$(VERSION) "$$DESTINATION/lib/$(link)"$(newline))
	ln -sf $(notdir $(PRELOAD)) "$$DESTINATION/lib/$(THREADS_SONAME)"
	@$(refresh_loader_cache)

uninstall:
	$(foreach folder,$(INSTALL_FOLDERS),\
		$(RM) $(patsubst %,"$$DESTINATION/$(folder)/%",$(notdir $($(folder).files)))$(newline))
	$(RM) $(LIBRARY_LINKS:%="$$DESTINATION/lib/%") "$$DESTINATION/lib/$(THREADS_SONAME)"
	@rmdir $(patsubst %,"$$DESTINATION/%/corun",lib lib/cmake share) 2>/dev/null || true
	@$(refresh_loader_cache)

# CMakeLists.txt uses this to lay out the build folder as a prefix.
.PHONY: vendored
vendored: $(BUILD)/packaging/corun-config.cmake
	install -CD -m 644 -t $(BUILD)/lib/cmake/corun $<
	mkdir -p $(BUILD)/include
	ln -sf $(include.files:%=../../%) $(BUILD)/include

# The loader finds a library in /usr/local/lib only through its cache.
refresh_loader_cache = if [ -w /etc/ld.so.cache ] && /sbin/ldconfig -vNX 2>/dev/null | cut -d: -f1 | \
	grep -qxF -- "$${DESTINATION%/}/lib"; then /sbin/ldconfig; fi

$(BUILD)/packaging/%: tools/packaging/%.in co_routine.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/g; s/@SONAME@/$(SONAME)/g; s/@THREADS_SONAME@/$(THREADS_SONAME)/g' $< >$@

# reference(FORMAT)
reference = awk -v version=$(VERSION) -f tools/reference/parse.awk -f tools/reference/$(1).awk co_routine.h

$(BUILD)/packaging/corun.3: co_routine.h $(wildcard tools/reference/*.awk)
	@mkdir -p $(@D)
	$(call reference,man) >$@

reference:
	$(call reference,markdown) >docs/reference.md

# Of the last commit, so that the same commit always gives the same bytes.
dist:
	@[ -e .git ] || { echo "make dist needs a git checkout" >&2; exit 1; }
	@git diff --quiet HEAD || echo "Uncommitted changes are left out of $(TARBALL)" >&2
	git archive --prefix=corun-$(VERSION)/ -o $(TARBALL) HEAD
