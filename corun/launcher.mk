all: $(LAUNCHER)

$(BUILD)/obj/corun/launcher/%.o: corun/launcher/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(LAUNCHER): $(call objects,$(wildcard corun/launcher/*.c))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
