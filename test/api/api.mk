QUICK_TESTS += test-api-static test-api-shared test-api-headers test-examples
.PHONY: test-api-static test-api-shared test-api-headers test-examples

API_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(basename test/runner.c $(wildcard test/api/*.c test/api/*.cc)))

$(BUILD)/test/api-static: API_LIBRARY = $(LINK_STATIC)
$(BUILD)/test/api-shared: API_LIBRARY = $(LINK_SHARED)
$(BUILD)/test/api-static $(BUILD)/test/api-shared: $(API_OBJECTS) $(STATIC) $(SHARED)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) $(API_OBJECTS) $(API_LIBRARY) $(CHECK_LIBS) -lm -o $@

# The programs read RUN too, and leave out what an emulator cannot show.
test-api-static test-api-shared: test-%: $(BUILD)/test/%
	RUN='$(RUN)' $(RUN) $<

test-api-headers: $(STATIC) $(SHARED)
	CC='$(CC)' CXX='$(CXX)' test/api/headers.sh $^

test-examples: examples
	RUN='$(RUN)' test/api/examples.sh $(BUILD)/example
