# The same scenarios on pthreads and on tasks. differential-threads has the pthread half alone and
# is not linked with the library, so that it can run under the launcher.

ON_THREADS := $(BUILD)/obj/test/differential/support/on_threads.o
ON_TASKS := $(BUILD)/obj/test/differential/support/on_tasks.o
SCENARIO_SUPPORT := $(filter-out $(ON_THREADS) $(ON_TASKS),$(call test_objects,differential/support))
DIFFERENTIAL := $(call test_objects,differential) $(SCENARIO_SUPPORT) $(ON_THREADS)

# link_scenarios(LIBRARIES): links the rule's objects into a test program.
link_scenarios = mkdir -p $(@D) && \
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $(filter %.o,$^) $(1) $(CHECK_LIBS) -o $@

$(BUILD)/test/differential-static: $(DIFFERENTIAL) $(ON_TASKS) $(STATIC)
	$(call link_scenarios,$(LINK_STATIC))

$(BUILD)/test/differential-shared: $(DIFFERENTIAL) $(ON_TASKS) $(SHARED)
	$(call link_scenarios,$(LINK_SHARED))

$(BUILD)/test/differential-threads: $(DIFFERENTIAL)
	$(call link_scenarios,-pthread)

QUICK_TESTS += test-differential-static test-differential-shared
.PHONY: test-differential-static test-differential-shared
test-differential-static test-differential-shared: test-%: $(BUILD)/test/%
	$(RUN) $<
