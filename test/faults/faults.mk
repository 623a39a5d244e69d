# These link the library's own objects, so that the linker can put inject.c between them. It cannot
# once link-time optimisation has merged them.
ifeq ($(findstring -flto,$(CFLAGS)),)
QUICK_TESTS += test-faults
endif

FAULTS_WRAPPED := pool_alloc pool_zalloc pool_grow pool_free stack_new stack_new_or_borrower \
	sys_map sys_map_aligned sys_gate sys_gate_unless kthread_start
FAULTS_ADDRESS := $(BUILD)/obj/test/faults/lasting_address.o

$(FAULTS_ADDRESS): $(call objects,runtime/sync/address.c)
	@mkdir -p $(@D)
	$(OBJCOPY) $(foreach name,pool_alloc pool_zalloc pool_free,--redefine-sym $(name)=lasting_$(name)) $< $@

$(BUILD)/test/faults: $(patsubst %.c,$(BUILD)/obj/%.o,test/runner.c $(wildcard test/faults/*.c test/api/support*.c)) \
		$(filter-out %/sync/address.o,$(LIBRARY)) $(FAULTS_ADDRESS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(FAULTS_WRAPPED:%=-Wl,--wrap=%) $(CHECK_LIBS) -lm -pthread -o $@

.PHONY: test-faults
test-faults: $(BUILD)/test/faults
	RUN='$(RUN)' $(RUN) $<
