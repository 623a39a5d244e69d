# Each folder under test/ adds its phony targets to QUICK_TESTS or SLOW_TESTS, and the Debian
# packages that they need to QUICK_PACKAGES or SLOW_PACKAGES.

QUICK_PACKAGES += check pkg-config g++
CHECK_LIBS = $(shell $(PKG_CONFIG) --libs check)
PKG_CONFIG ?= pkg-config
# Goes in front of a test program, such as qemu-aarch64.
RUN ?=
# The other systems and compilers that the tests download stay here.
ROOTS ?= $(BUILD)/roots

.PHONY: test test-slow
test:
	@tools/need-packages $(QUICK_PACKAGES)
	+@$(PARALLEL_MAKE) $(QUICK_TESTS)

test-slow:
	@tools/need-packages $(QUICK_PACKAGES) $(SLOW_PACKAGES)
	@$(MAKE) --no-print-directory $(SLOW_TESTS)

# test_objects(DIR): the runner and every C and C++ file in test/DIR.
test_objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename test/runner.c $(wildcard test/$(1)/*.c test/$(1)/*.cc)))

$(BUILD)/obj/test/%.o: test/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(TEST_FLAGS) -c $< -o $@

$(BUILD)/obj/test/%.o: test/%.cc
	@mkdir -p $(@D)
	$(CXX) $(ALL_CXXFLAGS) $(TEST_FLAGS) -c $< -o $@
