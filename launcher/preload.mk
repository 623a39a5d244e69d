ifeq ($(ARCH),x86_64)
all: $(PRELOAD)
endif

PRELOAD_SOURCES := $(filter-out launcher/command/%,$(wildcard launcher/*/*.[cS]))

# initfirst: another library's constructor may start a thread.
$(PRELOAD): $(RUNTIME) $(call objects,$(PRELOAD_SOURCES)) launcher/preload.map
	@mkdir -p $(@D)
	$(CC) $(SHARED_FLAGS) -Wl,-z,initfirst,-z,defs,--version-script=launcher/preload.map $(filter %.o,$^) -o $@
