QUICK_TESTS += test-exports test-reference
SLOW_TESTS += test-no-compiler test-tarball test-clone
SLOW_PACKAGES += git groff-base valgrind
.PHONY: test-exports test-reference test-no-compiler test-tarball test-clone

test-exports: $(STATIC) $(SHARED)
	test/package/exports.sh $^

test-reference:
	@$(call reference,markdown) | diff docs/reference.md - || \
		{ echo "docs/reference.md is out of date: run make reference" >&2; exit 1; }

test-no-compiler:
	test/package/no_compiler.sh

test-tarball test-clone: test-%:
	test/package/release.sh $* $(VERSION)
