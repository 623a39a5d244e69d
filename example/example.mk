EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard example/*.c))

.PHONY: examples demo
all: examples
examples: $(EXAMPLES)

EXAMPLE_LIBRARY = $(LINK_STATIC)
$(BUILD)/example/threads_and_tasks: EXAMPLE_LIBRARY = $(LINK_THREADS)
$(BUILD)/example/threads_and_tasks: $(THREADS)

$(EXAMPLES): $(BUILD)/example/%: example/%.c $(STATIC)
	@$(begin_step)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $< $(EXAMPLE_LIBRARY) -o $@

demo: $(BUILD)/example/echo_server $(BUILD)/example/echo_client
	@example/demo.sh $(BUILD)/example
