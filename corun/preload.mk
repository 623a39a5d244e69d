ifeq ($(ARCH),x86_64)
all: $(PRELOAD)
endif

# initfirst: another library's constructor may start a thread.
$(PRELOAD): $(RUNTIME) $(call objects,$(wildcard corun/*.[cS])) corun/preload.map
	@mkdir -p $(@D)
	$(CC) $(SHARED_FLAGS) -Wl,-z,initfirst,-z,defs,--version-script=corun/preload.map $(filter %.o,$^) -o $@

# The names of the system calls, from the kernel's header.
$(BUILD)/obj/corun/calls.o: LIB_CFLAGS += -iquote $(BUILD)/obj
$(BUILD)/obj/corun/calls.o: $(BUILD)/obj/corun/call_names.h
$(BUILD)/obj/corun/call_names.h:
	@mkdir -p $(@D)
	$(CC) -dM -E -include asm/unistd.h - </dev/null | sed -n 's/^\#define __NR_\(.*\) \(.*\)/[\2] = "\1",/p' >$@
