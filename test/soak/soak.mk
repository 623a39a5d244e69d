# `make soak SECONDS=n` gives each server that long under load. test-soak is a short one.

SECONDS ?= 60
SOAK := $(BUILD)/test/soak
soak_objects = $(patsubst %,$(BUILD)/obj/test/soak/%.o,$(1))

$(SOAK)-driver: $(call soak_objects,driver clients)
$(SOAK)-tasks: $(call soak_objects,server on_tasks) $(STATIC)
$(SOAK)-threads: $(call soak_objects,server on_threads)
$(SOAK)-driver $(SOAK)-tasks $(SOAK)-threads:
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -pthread -o $@

SOAK_UNDER_LAUNCHER := $(if $(filter x86_64,$(ARCH)),$(SOAK)-threads $(LAUNCHER) $(PRELOAD))

SLOW_TESTS += test-soak
.PHONY: soak test-soak
test-soak: SECONDS = 4
soak test-soak: $(SOAK)-driver $(SOAK)-tasks $(SOAK_UNDER_LAUNCHER)
	$< $(SECONDS) $(SOAK)-tasks
	$< $(SECONDS) $(SOAK)-tasks 2
ifneq ($(SOAK_UNDER_LAUNCHER),)
	$< $(SECONDS) $(LAUNCHER) $(SOAK)-threads
	$< $(SECONDS) $(LAUNCHER) -j 2 $(SOAK)-threads
endif
