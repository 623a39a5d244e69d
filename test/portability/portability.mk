# The library's suites with other compilers, flags, processors and kernels. `make test-portability`
# runs them all. Each variant is built in a folder of its own under $(BUILD).

VARIANTS := gcc-packaged clang-packaged asan-ubsan tsan arm64 arm64-64k
VARIANT_TESTS := $(addprefix test-,$(VARIANTS))
.PHONY: test-portability test-old-kernel test-gvisor $(VARIANT_TESTS)
test-portability:
	@$(MAKE) --no-print-directory -j1 test-old-kernel test-gvisor $(VARIANT_TESTS)

# suites(LINKAGE)
suites = test-api-$(1) test-differential-$(1) test-hooks-$(1)

# A variant has the Debian packages that it needs, and the settings and goals for make.
# As a distribution builds it: every hardening flag, and link-time optimisation.
packaged_flags = $(shell DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --get $(1))
packaged = CPPFLAGS='$(call packaged_flags,CPPFLAGS)' LDFLAGS='$(call packaged_flags,LDFLAGS)' \
	$(foreach flags,CFLAGS CXXFLAGS,$(flags)='$(call packaged_flags,$(flags)) $(1) \
		$(if $(filter x86_64,$(ARCH)),-fcf-protection,-mbranch-protection=standard)') \
	all test-api-headers test-exports test-api-static $(call suites,shared) \
	$(if $(filter x86_64,$(ARCH)),test-preload)
gcc-packaged.packages := dpkg-dev
gcc-packaged.make = CC=gcc CXX=g++ $(call packaged,-flto=auto)
clang-packaged.packages := clang-22 llvm-22 dpkg-dev
clang-packaged.make = CC=clang-22 CXX=clang++-22 $(call packaged,-flto)

sanitized = $(foreach flags,CFLAGS CXXFLAGS,$(flags)='-O1 -g -fsanitize=$(1) -fno-sanitize-recover=all') \
	CK_TIMEOUT_MULTIPLIER=3
asan-ubsan.make = $(call sanitized,address -fsanitize=undefined) $(call suites,static)
# gcc, because clang links its runtime into the program, where the hooks replace its interceptors.
# Our fences order stores before loads, and publish nothing that the sanitizer has to know of.
tsan.make = CC=gcc CXX=g++ $(call sanitized,thread -Wno-tsan) test-api-static

# Debian has no cross package of Check, so the ordinary ARM64 one is unpacked into the build folder.
ARM64_CHECK := $(BUILD)/arm64/check
$(ARM64_CHECK)/usr/include/check.h:
	tools/unpack-packages arm64 $(ARM64_CHECK) check libsubunit-dev
test-arm64 test-arm64-64k: $(ARM64_CHECK)/usr/include/check.h | $(ROOTS)/arm64.made
ARM64_TOOLS = $(abspath $(ROOTS))/arm64/bin/aarch64-conda-linux-gnu-
ARM64_RUNTIME = $(dir $(shell $(ARM64_TOOLS)g++ -print-file-name=libstdc++.so.6))

# emulated(QEMU_OPTIONS)
emulated = BUILD=$(BUILD)/arm64 CC=$(ARM64_TOOLS)gcc CXX=$(ARM64_TOOLS)g++ AR=$(ARM64_TOOLS)ar \
	LDFLAGS=-Wl,-rpath,$(ARM64_RUNTIME) CPPFLAGS='-isystem $(ARM64_CHECK)/usr/include' \
	CHECK_LIBS='-L$(ARM64_CHECK)/usr/lib/aarch64-linux-gnu -lcheck_pic -l:libsubunit.a -lm' \
	RUN='qemu-aarch64 -L /usr/aarch64-linux-gnu $(1)' CK_TIMEOUT_MULTIPLIER=3
arm64.packages := libc6-arm64-cross qemu-user
arm64.make = $(call emulated) all test-exports test-examples $(call suites,static)
arm64-64k.packages := $(arm64.packages)
# With this option qemu leaves the child of a fork with a wrong thread id, which breaks libc's own
# locks and pthread_kill in every forked test. So only the suite that does not rely on those runs.
arm64-64k.make = $(call emulated,-p 65536) test-api-shared

# Two steps, because the settings are expanded before a recipe starts, and may need the packages.
.PHONY: $(VARIANTS:%=packages-for-%)
$(VARIANTS:%=packages-for-%): packages-for-%:
	@tools/need-packages $(QUICK_PACKAGES) $($*.packages)

$(VARIANT_TESTS): test-%: packages-for-%
	@echo "== $@"
	+@$(PARALLEL_MAKE) -s WERROR=1 BUILD=$(BUILD)/$* $($*.make)

$(BUILD)/test/old-kernel: $(call objects,test/portability/old_kernel.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

# The ordinary build, since the library finds out about the kernel at run time. Not through RUN,
# which would leave out the tests of limits such as vm.max_map_count.
test-old-kernel: $(BUILD)/test/old-kernel
	@tools/need-packages $(QUICK_PACKAGES)
	@echo "== $@"
	+@$< $(PARALLEL_MAKE) -s $(call suites,static) $(if $(filter x86_64,$(ARCH)),test-preload)

# Only one test, since plain threads fail too many of the others there.
GVISOR := runsc --network=none --ignore-cgroups do
test-gvisor: $(BUILD)/test/hooks-static
	@tools/need-packages runsc
	@echo "== $@"
	@if $(GVISOR) true; then \
		said=$$(CK_RUN_CASE=waits_that_a_sandbox_treats_differently_park $(GVISOR) $< 2>&1); \
		status=$$?; echo "$$said"; exit $$status; \
	else echo "Skipped $@, which needs the right to run runsc"; fi
