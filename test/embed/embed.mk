# The loop inside libuv's. test/api/embedded.c has the tests that need no other library.

EMBED_OBJECTS := $(call test_objects,embed) $(call objects,test/api/support.c test/api/support_process.c)

$(BUILD)/test/embed: $(EMBED_OBJECTS) $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(EMBED_OBJECTS) $(LINK_SHARED) -luv $(CHECK_LIBS) -o $@

SLOW_PACKAGES += libuv1-dev
SLOW_TESTS += test-embed
.PHONY: test-embed
test-embed: $(BUILD)/test/embed
	$<
