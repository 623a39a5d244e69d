EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard example/*.c))

.PHONY: examples demo
all: examples
examples: $(EXAMPLES)

$(EXAMPLES): $(BUILD)/example/%: example/%.c $(STATIC)
	@$(begin_step)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $< $(LINK_STATIC) -o $@

demo: $(BUILD)/example/echo_server $(BUILD)/example/echo_client
	@example/demo.sh $(BUILD)/example
