# test/preload/*.c are ordinary pthread programs, which know nothing of corun and must pass with and
# without it. corun/ tests what only holds under it, launcher/ tests the command, and programs/ has
# what those run.

PRELOAD_TEST := $(BUILD)/test/preload
PRELOAD_PROGRAMS := $(BUILD)/test/preload-programs
PRELOAD_SUPPORT := $(call objects,test/preload/support.c test/preload/shell.c)

ifeq ($(ARCH),x86_64)
QUICK_TESTS += test-launcher test-preload-native test-preload test-preload-j2 test-corun
QUICK_PACKAGES += libjemalloc2 libcap2-bin musl-tools
endif

.PHONY: test-launcher test-preload-native test-preload test-preload-j2 test-corun
test-preload-native: $(PRELOAD_TEST)
	$<

test-preload: $(PRELOAD_TEST) $(LAUNCHER) $(PRELOAD)
	$(LAUNCHER) $<

test-preload-j2: $(PRELOAD_TEST) $(LAUNCHER) $(PRELOAD)
	$(LAUNCHER) -j 2 $<

test-corun: $(PRELOAD_TEST)-corun $(PRELOAD_TEST) $(LAUNCHER) $(PRELOAD)
	$<

test-launcher: $(PRELOAD_TEST)-launcher $(LAUNCHER)
	$<

$(PRELOAD_TEST): $(call test_objects,preload) | $(addprefix $(PRELOAD_PROGRAMS)/,plugin.so signal_state)
$(PRELOAD_TEST)-corun: $(call test_objects,preload/corun) $(PRELOAD_SUPPORT) \
	$(call objects,launcher/libc/x86.c) \
	| $(addprefix $(PRELOAD_PROGRAMS)/,census confined crowd detach guarded idle)
$(PRELOAD_TEST)-launcher: $(call test_objects,preload/launcher) $(PRELOAD_SUPPORT) \
	$(call objects,launcher/command/machine.c) | $(addprefix $(PRELOAD_PROGRAMS)/,plugin.so \
	confined crowd empty empty-static empty-static-pie empty-musl)
$(PRELOAD_TEST) $(PRELOAD_TEST)-corun $(PRELOAD_TEST)-launcher:
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) -lm -pthread -o $@

# Not CFLAGS: a sanitizer can be neither linked statically nor preloaded into a stock program.
PROGRAM_CC = mkdir -p $(@D) && $(CC) -std=gnu23 -O2 -g $(BASE_FLAGS) $< -o $@
LINK_AS_static := -static
LINK_AS_static-pie := -fPIE -static-pie
LINK_AS_musl := -Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1

$(addprefix $(PRELOAD_PROGRAMS)/,census confined crowd detach empty guarded idle signal_state): \
		$(PRELOAD_PROGRAMS)/%: test/preload/programs/%.c
	$(PROGRAM_CC)

$(addprefix $(PRELOAD_PROGRAMS)/empty-,static static-pie musl): \
		$(PRELOAD_PROGRAMS)/empty-%: test/preload/programs/empty.c
	$(PROGRAM_CC) $(LINK_AS_$*)

$(PRELOAD_PROGRAMS)/plugin.so: test/preload/programs/plugin.c
	$(PROGRAM_CC) -fPIC -shared
