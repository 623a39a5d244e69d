# HOOK_NAME(name) for each hook.
$(BUILD)/obj/hook/rebind.o: LIB_CFLAGS += -iquote $(BUILD)/obj
tidy/hook/rebind.c: TIDY_FLAGS = -iquote $(BUILD)/obj
$(BUILD)/obj/hook/rebind.o tidy/hook/rebind.c: $(BUILD)/obj/hook/names.h
$(BUILD)/obj/hook/names.h: tools/packaging/exports.txt hook/hook.mk
	@$(begin_step)
	sed '/^#/d; s/[^ ][^ ]*/HOOK_NAME(&)/g' $< >$@
