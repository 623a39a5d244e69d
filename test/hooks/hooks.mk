# What holds for the library's hooks but not for threads. These use test/differential/support.

HOOKS_TESTS = $(call test_objects,hooks) $(SCENARIO_SUPPORT) $(ON_TASKS)
LINKED_PLUGIN := $(BUILD)/lib/libtest-linked-plugin.so
LOADED_PLUGIN := $(BUILD)/lib/libtest-loaded-plugin.so
LIFECYCLE := $(BUILD)/obj/test/hooks/lifecycle/main.o $(LINKED_PLUGIN)
LINK_PLUGIN := -L$(BUILD)/lib -ltest-linked-plugin -Wl,-rpath,'$$ORIGIN/../lib'

$(BUILD)/test/hooks-static: $(HOOKS_TESTS) $(STATIC)
	$(call link_scenarios,$(LINK_STATIC))

$(BUILD)/test/hooks-shared: $(HOOKS_TESTS) $(SHARED)
	$(call link_scenarios,$(LINK_SHARED))

# The tests of locks again, where the hooks cannot learn libc's layout.
$(BUILD)/test/hooks-unknown-libc: $(SCENARIO_SUPPORT) $(ON_TASKS) $(SHARED) \
		$(patsubst %,$(BUILD)/obj/test/hooks/%.o,hooks contention plain_threads waits unknown_libc/disguise)
	$(call link_scenarios,$(LINK_SHARED))

QUICK_TESTS += test-hooks-unknown-libc
.PHONY: test-hooks-unknown-libc
test-hooks-unknown-libc: $(BUILD)/test/hooks-unknown-libc
	$(RUN) $<

$(LINKED_PLUGIN) $(LOADED_PLUGIN): test/hooks/lifecycle/plugin.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC -shared $< -o $@

$(BUILD)/test/hooks-lifecycle-static: $(LIFECYCLE) $(STATIC)
	$(call link_scenarios,$(LINK_STATIC) $(LINK_PLUGIN))

$(BUILD)/test/hooks-lifecycle-shared: $(LIFECYCLE) $(SHARED)
	$(call link_scenarios,$(LINK_SHARED) $(LINK_PLUGIN))

QUICK_PACKAGES += libjemalloc2
QUICK_TESTS += test-hooks-static test-hooks-shared
.PHONY: test-hooks-static test-hooks-shared
test-hooks-static test-hooks-shared: test-hooks-%: $(BUILD)/test/hooks-% \
		$(BUILD)/test/hooks-lifecycle-% $(LOADED_PLUGIN)
	$(RUN) $<
	$(RUN) $(word 2,$^) $(LOADED_PLUGIN)
# Sanitizers bring their own allocator, and an emulator cannot load this machine's. One arena and no
# caches make every allocation take a lock.
ifeq ($(RUN)$(findstring -fsanitize,$(CFLAGS)),)
	LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=narenas:1,tcache:false,background_thread:true \
		$(word 2,$^) $(LOADED_PLUGIN) mallctl
endif
