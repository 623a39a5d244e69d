# Threads that use the API: linked with corun-threads, under the launcher with either library, and
# where threads cannot be coroutines. The API's own suite also runs with each test on such a thread.

THREADS_TEST := $(BUILD)/test/threads
THREADS_TEST_OBJECTS := $(call test_objects,threads) \
	$(call objects,test/api/support.c test/api/support_process.c)

$(THREADS_TEST)-linked: THREADS_TEST_LIBRARY = $(LINK_THREADS)
$(THREADS_TEST)-static: THREADS_TEST_LIBRARY = $(LINK_STATIC)
$(THREADS_TEST)-linked $(THREADS_TEST)-static: $(THREADS_TEST_OBJECTS) $(STATIC) $(THREADS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(THREADS_TEST_OBJECTS) $(THREADS_TEST_LIBRARY) $(CHECK_LIBS) -o $@

.PHONY: test-threads-linked test-threads-launched test-threads-native test-threads-api \
	test-threads-hooks
QUICK_TESTS += test-threads-linked
ifeq ($(ARCH),x86_64)
QUICK_TESTS += test-threads-launched test-threads-native test-threads-api
SLOW_TESTS += test-threads-hooks
endif

test-threads-linked: $(THREADS_TEST)-linked
	RUN='$(RUN)' $(RUN) $<

test-threads-launched: $(THREADS_TEST)-static $(LAUNCHER)
	$(LAUNCHER) -j 2 $<

test-threads-native: $(THREADS_TEST)-linked $(BUILD)/test/preload-programs/confined
	$(word 2,$^) no-dispatch $< 2>$(THREADS_TEST)-native.log
	grep -q 'runs on kernel threads' $(THREADS_TEST)-native.log

test-threads-api: $(BUILD)/test/api-shared $(LAUNCHER) $(PRELOAD)
	test/threads/coverage.sh $(API_OBJECTS)
	TEST_ON_A_THREAD=1 $(LAUNCHER) $<

test-threads-hooks: $(BUILD)/test/hooks-static $(LAUNCHER) $(PRELOAD)
	TEST_ON_A_THREAD=1 $(LAUNCHER) $<

# These bring their own allocators, so they need the ordinary library on this machine.
ifeq ($(ARCH)$(RUN)$(findstring -fsanitize,$(CFLAGS)),x86_64)
SLOW_TESTS += test-threads-libraries test-threads-sanitizers
endif
SLOW_PACKAGES += libjemalloc-dev libpython3-dev libssl-dev
.PHONY: test-threads-libraries test-threads-sanitizers

STATEFUL_LIBRARIES := jemalloc libcrypto python3-embed
STATEFUL_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(STATEFUL_LIBRARIES)))
tidy/test/threads/programs/libraries.c: TIDY_FLAGS = $(STATEFUL_FLAGS)

$(THREADS_TEST)-libraries-linked: THREADS_TEST_LIBRARY = $(LINK_THREADS)
$(THREADS_TEST)-libraries-shared: THREADS_TEST_LIBRARY = $(LINK_SHARED)
$(THREADS_TEST)-libraries-linked $(THREADS_TEST)-libraries-shared: \
		test/threads/programs/libraries.c $(THREADS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(STATEFUL_FLAGS) $(LDFLAGS) $< $(THREADS_TEST_LIBRARY) \
		$(shell $(PKG_CONFIG) --libs $(STATEFUL_LIBRARIES)) -o $@

test-threads-libraries: $(THREADS_TEST)-libraries-linked $(THREADS_TEST)-libraries-shared $(LAUNCHER)
	timeout 120 $<
	timeout 120 $(LAUNCHER) $(word 2,$^)

test-threads-sanitizers: $(THREADS) $(LAUNCHER)
	test/threads/sanitizers.sh $(BUILD)/lib $(LAUNCHER)
