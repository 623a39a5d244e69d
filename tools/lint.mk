# `make lint` checks every source file; lint-format, lint-tidy, lint-shell, lint-python and lint-layers
# do a part. `make format` rewrites the C and C++ files.

LINT_PACKAGES = clang-format-22 clang-tidy-22 shellcheck flake8 mypy python3-typeshed $(QUICK_PACKAGES) \
	$(BENCH_BUILD_PACKAGES) $(filter %-dev,$(SLOW_PACKAGES))

# sources(FIND_TESTS)
sources = $(patsubst ./%,%,$(shell find . \( -path './build*' -o -path './$(BUILD)' -o -name .git \) -prune \
	-o -type f \( $(1) \) -print))
C_SOURCES = $(call sources,-name '*.[ch]' -o -name '*.cc' -o -name '*.hpp')
SHELL_SOURCES = $(call sources,-name '*.sh' -o -perm -u+x -exec grep -qE '^.!.*[/ ](ba)?sh$$' {} \;)
PYTHON_SOURCES = $(call sources,-name '*.py' -o -perm -u+x -exec grep -qE '^.!.*python' {} \;)
# The preload library is for x86-64 alone.
TIDY_SOURCES = $(filter-out $(if $(filter x86_64,$(ARCH)),,$(PRELOAD_SOURCES)),$(filter %.c %.cc,$(C_SOURCES)))

.PHONY: lint lint-format lint-tidy lint-shell lint-python lint-layers format
lint:
	@tools/need-packages $(LINT_PACKAGES)
	+@$(PARALLEL_MAKE) -k lint-format lint-shell lint-python lint-layers lint-tidy

format:
	@clang-format-22 -i $(C_SOURCES)

lint-format:
	@clang-format-22 --dry-run --Werror $(C_SOURCES)

lint-shell:
	@shellcheck $(SHELL_SOURCES)

# Folder by folder, since modules in different ones may share a name. The types of gdb's module
# come from python3-typeshed.
lint-python:
	@flake8 --max-line-length 100 $(PYTHON_SOURCES)
	@$(foreach folder,$(sort $(dir $(filter-out test/%,$(PYTHON_SOURCES)))), \
		mypy --strict --scripts-are-modules --cache-dir $(BUILD)/lint/mypy \
			$(filter $(wildcard $(folder)*),$(PYTHON_SOURCES)) &&) true

lint-tidy:
	+@$(PARALLEL_MAKE) -sk $(TIDY_SOURCES:%=tidy/%)

# `make tidy/FILE` checks one file.
tidy/test/clients/%: TIDY_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(CLIENT_LIBRARIES)))
tidy/%: %
	@output=$$(clang-tidy-22 --quiet $< -- -std=$(if $(filter %.cc,$<),gnu++23,gnu23) -D_GNU_SOURCE $(INCLUDES) \
		$(TIDY_FLAGS) 2>&1) || { printf '%s\n' "$$output"; exit 1; }
