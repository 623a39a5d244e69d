# That no hooked call switches inside an allocator or the loader.

REENTRY_PLUGIN := $(BUILD)/lib/libtest-reentry-plugin.so
CHURN := $(BUILD)/test/churn
CHURN_OBJECT := $(BUILD)/obj/test/reentry/programs/churn.o
link_stripped = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -s $(filter %.o,$^) $(1) -o $@
REENTRY_LIBS = -Wl,--export-dynamic-symbol=plugin_event,-rpath,'$$ORIGIN/../lib' $(CHECK_LIBS)

$(REENTRY_PLUGIN): test/reentry/programs/plugin.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC -shared $< -o $@

$(BUILD)/test/reentry-static: $(call test_objects,reentry) $(STATIC)
	$(call link_stripped,$(LINK_STATIC) $(REENTRY_LIBS))

$(BUILD)/test/reentry-shared: $(call test_objects,reentry) $(SHARED)
	$(call link_stripped,$(LINK_SHARED) $(REENTRY_LIBS))

$(CHURN): $(CHURN_OBJECT) $(SHARED)
	$(call link_stripped,$(LINK_SHARED))

$(CHURN)-jemalloc: $(CHURN_OBJECT) $(STATIC)
	$(call link_stripped,$(LINK_STATIC) -l:libjemalloc_pic.a -lstdc++ -lm -Xlinker --export-dynamic-symbol=mallctl)

$(CHURN)-tcmalloc: $(CHURN_OBJECT) $(SHARED)
	$(call link_stripped,$(LINK_SHARED) -u HeapProfilerStart -l:libtcmalloc.a -lunwind -lstdc++ -lm)

QUICK_PACKAGES += libjemalloc-dev libgoogle-perftools-dev libmimalloc-dev
QUICK_TESTS += test-reentry-static test-reentry-shared test-allocators
.PHONY: test-reentry-static test-reentry-shared test-allocators
test-reentry-static test-reentry-shared: test-reentry-%: $(BUILD)/test/reentry-% $(REENTRY_PLUGIN)
	$(RUN) $<

test-allocators: $(CHURN) $(CHURN)-jemalloc $(CHURN)-tcmalloc
	test/reentry/allocators.sh $<
