# Programs and libraries for interposers.sh.

INTERPOSERS := $(BUILD)/test/interposers
# interposer_link(LIBRARIES)
interposer_link = mkdir -p $(@D) && $(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC $< $(1) -o $@
INTERPOSER_SHARED = $(LINK_SHARED) -Wl,-rpath,'$$ORIGIN/../../lib'
INTERPOSER_HIDDEN = $(LINK_STATIC) -Wl,--exclude-libs,ALL
INTERPOSER_ENGINE = -Wl,--no-as-needed $(abspath $(word 2,$^))

$(INTERPOSERS)/%-static: test/interposers/%.c $(STATIC)
	$(call interposer_link,$(LINK_STATIC))

$(INTERPOSERS)/%-shared: test/interposers/%.c $(SHARED)
	$(call interposer_link,$(INTERPOSER_SHARED))

$(INTERPOSERS)/waits-thread: test/interposers/waits.c
	$(call interposer_link,-DON_THREAD)

$(INTERPOSERS)/shim.so: test/interposers/shim.c
	$(call interposer_link,-shared)

$(INTERPOSERS)/engine-static.so: test/interposers/engine.c $(STATIC)
	$(call interposer_link,-shared $(LINK_STATIC))

$(INTERPOSERS)/engine-shared.so: test/interposers/engine.c $(SHARED)
	$(call interposer_link,-shared $(INTERPOSER_SHARED))

$(INTERPOSERS)/engine-hidden.so: test/interposers/engine.c $(STATIC)
	$(call interposer_link,-shared $(INTERPOSER_HIDDEN))

$(INTERPOSERS)/host: test/interposers/host.c
	$(call interposer_link,)

$(INTERPOSERS)/host-static $(INTERPOSERS)/host-shared: $(INTERPOSERS)/host-%: test/interposers/host.c \
		$(INTERPOSERS)/engine-%.so
	$(call interposer_link,$(INTERPOSER_ENGINE))

QUICK_PACKAGES += faketime
QUICK_TESTS += test-interposers
.PHONY: test-interposers
test-interposers: all $(LINKED_PLUGIN) $(LOADED_PLUGIN) $(addprefix $(INTERPOSERS)/,waits-thread shim.so \
		host lookups-static engine-hidden.so $(foreach linkage,static shared,$(addsuffix -$(linkage),waits proxied host)))
	test/interposers/interposers.sh $(BUILD)
