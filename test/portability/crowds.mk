# The tests of guards at full size, which takes over a gigabyte. Without MADV_GUARD_INSTALL, and for
# `new` with it, where the gaps between freed stacks would outnumber the mappings.
SLOW_TESTS += test-crowds
.PHONY: test-crowds
test-crowds: all $(BUILD)/test/api-static $(if $(filter x86_64,$(ARCH)),$(BUILD)/test/preload-programs/guarded)
	CROWD_TASKS=200000 CK_TIMEOUT_MULTIPLIER=5 CK_RUN_CASE=a_crowd_of_tasks_has_guards_and_leaves_mappings \
		$(BUILD)/test/api-static
ifeq ($(ARCH),x86_64)
	$(LAUNCHER) $(PRELOAD_PROGRAMS)/guarded old 100000
	$(LAUNCHER) -j 2 $(PRELOAD_PROGRAMS)/guarded old 40000
	$(LAUNCHER) $(PRELOAD_PROGRAMS)/guarded new 140000
endif
