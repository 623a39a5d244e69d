all: $(LAUNCHER)

$(BUILD)/obj/launcher/command/%.o: launcher/command/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(LAUNCHER): $(call objects,$(wildcard launcher/command/*.c) launcher/libc/filters.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
