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

# `make` leaves this example out, since it needs no C++ compiler otherwise.
$(BUILD)/example/fan_out_cxx: example/fan_out_cxx.cc $(STATIC)
	@mkdir -p $(@D)
	$(CXX) $(ALL_CXXFLAGS) $(LDFLAGS) $< $(LINK_STATIC) -o $@

test-examples: examples $(BUILD)/example/fan_out_cxx
	RUN='$(RUN)' test/api/examples.sh $(BUILD)/example
