# The suites on other distributions, C libraries and kernels. `make test-systems` runs them all. What
# they download stays in $(ROOTS).

SYSTEM_TESTS := test-unsupported test-debian13 test-libc-update test-rhel9 test-rhel10 test-linux-6.1
.PHONY: test-systems $(SYSTEM_TESTS) test-linux-5.10 test-headers-5.10 ready-suites
test-systems:
	@$(MAKE) --no-print-directory -j1 $(if $(filter x86_64,$(ARCH)),$(SYSTEM_TESTS),test-unsupported)

# A root is a folder, and ROOT.made says that it is complete.
root = $(basename $@)
debian13.command = tools/make-debian-root trixie $(root) make gcc libc6-dev qemu-system-x86 $(QUICK_PACKAGES)
linux-6.1.command = tools/make-debian-root --extract bookworm $(root) linux-image-amd64 busybox-static
linux-5.10.command = tools/make-debian-root --extract bullseye $(root) linux-image-amd64 busybox-static \
	linux-libc-dev
rhel9.command = tools/make-sysroot $(root) linux-64 2.34 16 check
rhel10.command = tools/make-sysroot $(root) linux-64 2.39 16 check
# conda-forge has no newer cross compiler.
arm64.command = tools/make-sysroot $(root) linux-aarch64 2.34 15
$(ROOTS)/%.made:
	$(RM) -r $(root)
	$($*.command)
	touch $@

test-unsupported: $(STATIC)
	@tools/need-packages musl-tools
	test/portability/unsupported.sh $<

# What a user of Debian 13 does with a fresh clone.
test-debian13: | $(ROOTS)/debian13.made
	@echo "== $@"
	@tools/in-root $(basename $|) env -u MAKEFLAGS -u MAKELEVEL make -s WERROR=1 BUILD=$(BUILD)/debian13 demo test

# This machine's binaries, for the systems that run them without make.
READY_SUITES := api-shared differential-static hooks-static preload preload-corun
ready-suites:
	@tools/need-packages $(QUICK_PACKAGES)
	+@$(PARALLEL_MAKE) -s all $(READY_SUITES:%=$(BUILD)/test/%)
RUN_READY := test/portability/ready.sh $(BUILD)

# An installed corun after the system has updated libc under it.
test-libc-update: ready-suites | $(ROOTS)/debian13.made
	@echo "== $@"
	@tools/in-root $(basename $|) $(RUN_READY) api differential hooks launcher corun

# Debian 13's QEMU, because Debian 12's emulates iretq wrongly, and hangs at times with two processors.
in_guest = tools/in-guest $(basename $|) 'CK_TIMEOUT_MULTIPLIER=5 $(RUN_READY) $(1)'
# The launcher needs Linux 5.11. It gets one processor, since QEMU lets a second one run a mixture of
# old and new bytes where an instruction is rewritten.
test-linux-6.1: GUEST_LAUNCHER = GUEST_CPUS=1 $(call in_guest,launcher)
# The differential suite takes minutes there. GUEST_SUITES=differential runs it.
GUEST_SUITES = demo api hooks
test-linux-6.1 test-linux-5.10: test-%: ready-suites | $(ROOTS)/debian13.made $(ROOTS)/%.made
	@echo "== $@"
	@$(call in_guest,$(GUEST_SUITES))
	@$(GUEST_LAUNCHER)

# The oldest kernel headers that are supported.
test-linux-5.10: test-headers-5.10
test-headers-5.10: | $(ROOTS)/linux-5.10.made
	+@$(PARALLEL_MAKE) -s WERROR=1 BUILD=$(BUILD)/headers-5.10 all \
		CPPFLAGS='$(foreach folder,. x86_64-linux-gnu,-isystem $(basename $|)/usr/include/$(folder))'

# sysroot(NAME): settings for make, under which programs are built for that libc and run on it.
sysroot_libraries = $(abspath $(ROOTS)/$(1))/x86_64-conda-linux-gnu/sysroot/lib64
sysroot = BUILD=$(BUILD)/$(1) CC=$(ROOTS)/$(1)/bin/x86_64-conda-linux-gnu-gcc \
	CXX=$(ROOTS)/$(1)/bin/x86_64-conda-linux-gnu-g++ CPPFLAGS='-idirafter $(ROOTS)/$(1)/include' \
	CHECK_LIBS='$(ROOTS)/$(1)/lib/libcheck.a -lm' \
	LDFLAGS='-Wl,--dynamic-linker=$(sysroot_libraries)/ld-linux-x86-64.so.2,--disable-new-dtags \
		-Wl,-rpath,$(sysroot_libraries):$(abspath $(ROOTS)/$(1))/lib'

# The launcher is this machine's, since its library is also loaded into this machine's shell.
test-rhel9 test-rhel10: test-%: ready-suites | $(ROOTS)/%.made
	@echo "== $@"
	+@$(PARALLEL_MAKE) -s WERROR=1 $(call sysroot,$*) all test-api-headers test-exports \
		test-differential-static test-hooks-static $(BUILD)/$*/test/preload
	$(LAUNCHER) $(BUILD)/$*/test/preload
