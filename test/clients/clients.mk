# Real client libraries in their blocking modes, against servers that the test starts itself.
# These use test/differential/support, whose makefile is read later.

CLIENT_LIBRARIES := hiredis libpq libmariadb libcurl openssl
CLIENT_LIBS = $(shell $(PKG_CONFIG) --libs $(CLIENT_LIBRARIES))
CLIENT_TESTS := $(call test_objects,clients) \
	$(filter-out %/on_threads.o,$(call test_objects,differential/support))

$(BUILD)/obj/test/clients/%.o: TEST_FLAGS = \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(CLIENT_LIBRARIES)))

$(BUILD)/test/clients-static: $(CLIENT_TESTS) $(STATIC)
	$(call link_scenarios,$(LINK_STATIC) $(CLIENT_LIBS))

$(BUILD)/test/clients-shared: $(CLIENT_TESTS) $(SHARED)
	$(call link_scenarios,$(LINK_SHARED) $(CLIENT_LIBS))

SLOW_PACKAGES += python3 openssl libssl-dev libcurl4-openssl-dev libhiredis-dev redis-server \
	libpq-dev postgresql libmariadb-dev mariadb-server
SLOW_TESTS += test-clients
.PHONY: test-clients
test-clients: $(BUILD)/test/clients-static $(BUILD)/test/clients-shared
	test/clients/with-servers $^
