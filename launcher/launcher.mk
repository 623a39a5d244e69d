all: $(LAUNCHER)

$(BUILD)/obj/launcher/command/%.o: launcher/command/%.c
	@$(begin_step)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(LAUNCHER): $(call objects,$(wildcard launcher/command/*.c) launcher/libc/filters.c \
		launcher/thread/call_names.c)
	@$(begin_step)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
