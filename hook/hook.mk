# The names of the hooks, as C strings.
$(BUILD)/obj/hook/rebind.o: LIB_CFLAGS += -iquote $(BUILD)/obj
tidy/hook/rebind.c: TIDY_FLAGS = -iquote $(BUILD)/obj
$(BUILD)/obj/hook/rebind.o tidy/hook/rebind.c: $(BUILD)/obj/hook/names.h
$(BUILD)/obj/hook/names.h: tools/packaging/exports.txt
	@mkdir -p $(@D)
	sed '/^#/d; s/[^ ][^ ]*/"&",/g' $< >$@
