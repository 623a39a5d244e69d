# The threads library. The corun command preloads it, and a program links it as corun-threads.

all: $(THREADS)

PRELOAD_SOURCES := $(filter-out launcher/command/%,$(wildcard launcher/*/*.[cS]))
PRELOAD_OBJECTS := $(if $(filter x86_64,$(ARCH)),\
	$(RUNTIME) $(call objects,$(PRELOAD_SOURCES)),$(call objects,launcher/absent.c))

# initfirst: another library's constructor may start a thread.
$(PRELOAD): $(PRELOAD_OBJECTS) launcher/preload.map
	@$(begin_step)
	$(CC) $(SHARED_FLAGS) -Wl,-soname,$(THREADS_SONAME),-z,initfirst,-z,defs \
		-Wl,--version-script=launcher/preload.map $(PRELOAD_OBJECTS) -o $@
	ln -sf $(@F) $(@D)/$(THREADS_SONAME)

# This linker script keeps the library in every program, and adds libcorun to one that calls the
# API. Its first words keep ldconfig quiet.
$(THREADS): $(THREADS_PARTS) $(PRELOAD) $(SHARED)
	echo '/* GNU ld script */ INPUT(corun/anchor.o $(THREADS_SONAME) AS_NEEDED(corun/api.so))' >$@

$(BUILD)/lib/corun/anchor.o: $(call objects,launcher/anchor.c)
	@$(begin_step)
	$(CC) $(PARTIAL_FLAGS) $< -o $@

# To the linker this is libcorun without its hooks, for which any program would seem to need it.
# It has a folder of its own, or ldconfig would take it for the real one.
$(BUILD)/lib/corun/api.so: $(LIBRARY) launcher/api.map
	@$(begin_step)
	$(CC) $(SHARED_FLAGS) -s -Wl,-soname,$(SONAME),--version-script=launcher/api.map $(LIBRARY) -o $@
