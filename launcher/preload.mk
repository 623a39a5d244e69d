ifeq ($(ARCH),x86_64)
all: $(PRELOAD)
endif

PRELOAD_SOURCES := $(filter-out launcher/command/%,$(wildcard launcher/*/*.[cS]))

# initfirst: another library's constructor may start a thread.
$(PRELOAD): $(RUNTIME) $(call objects,$(PRELOAD_SOURCES)) launcher/preload.map
	@mkdir -p $(@D)
	$(CC) $(SHARED_FLAGS) -Wl,-z,initfirst,-z,defs,--version-script=launcher/preload.map $(filter %.o,$^) -o $@

# The names of the system calls, from the kernel's header.
$(BUILD)/obj/launcher/entry/calls.o: LIB_CFLAGS += -iquote $(BUILD)/obj
$(BUILD)/obj/launcher/entry/calls.o: $(BUILD)/obj/launcher/entry/call_names.h
$(BUILD)/obj/launcher/entry/call_names.h:
	@mkdir -p $(@D)
	$(CC) -dM -E -include asm/unistd.h - </dev/null | sed -n 's/^\#define __NR_\(.*\) \(.*\)/[\2] = "\1",/p' >$@
