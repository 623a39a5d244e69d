SLOW_PACKAGES += ninja-build
SLOW_TESTS += test-vendoring
.PHONY: test-vendoring
test-vendoring:
	test/vendoring/vendoring.sh fetch Ninja
	test/vendoring/vendoring.sh subdirectory 'Unix Makefiles'
