# The tools look at the ordinary library on this machine, so not under an emulator or a sanitizer.
QUICK_TESTS += test-debug
ifeq ($(RUN)$(findstring -fsanitize,$(CFLAGS)),)
SLOW_TESTS += test-debug-list test-debug-asan test-debug-valgrind test-debug-gdb
SLOW_PACKAGES += python3 clang-22 libclang-rt-22-dev valgrind gdb
endif
.PHONY: test-debug test-debug-list test-debug-asan test-debug-valgrind test-debug-gdb

DEBUG_OUT := $(BUILD)/test/debug
DEBUG_SOURCES := $(wildcard test/debug/program/*.c test/debug/program/*.cc)
DEBUG_ASAN := $(foreach cc,gcc clang,$(DEBUG_OUT)/$(cc)-static $(DEBUG_OUT)/$(cc)-shared)
DEBUG_PLAIN := $(DEBUG_OUT)/plain-static $(DEBUG_OUT)/plain-shared

$(BUILD)/test/debug-api: $(call objects,test/runner.c test/api/support.c test/api/support_process.c \
		$(wildcard test/debug/*.c)) $(STATIC)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(LINK_STATIC) $(CHECK_LIBS) -o $@

test-debug: $(BUILD)/test/debug-api
	RUN='$(RUN)' $(RUN) $<

$(DEBUG_OUT)/gcc-%: DEBUG_CC = gcc -fsanitize=address -O1 -fno-omit-frame-pointer
$(DEBUG_OUT)/clang-%: DEBUG_CC = clang-22 -fsanitize=address -O1 -fno-omit-frame-pointer
$(DEBUG_OUT)/leak-%: DEBUG_CC = gcc -fsanitize=leak -O1 -fno-omit-frame-pointer
$(DEBUG_OUT)/plain-%: DEBUG_CC = $(CC) -O2
$(DEBUG_OUT)/%-static: DEBUG_LIBRARY = $(LINK_STATIC)
$(DEBUG_OUT)/%-shared: DEBUG_LIBRARY = $(LINK_SHARED) -Wl,-rpath,$(abspath $(BUILD)/lib)
$(DEBUG_ASAN) $(DEBUG_PLAIN) $(DEBUG_OUT)/leak-shared: $(DEBUG_SOURCES) test/debug/program/scenario.h \
		$(STATIC) $(SHARED)
	@mkdir -p $(@D)
	$(DEBUG_CC) -gdwarf-4 -D_GNU_SOURCE $(INCLUDES) $(WARNINGS) $(DEBUG_SOURCES) $(DEBUG_LIBRARY) \
		-lstdc++ -o $@

DEBUG_PYTHON = BUILD=$(abspath $(BUILD)) python3 -B

test-debug-asan: $(DEBUG_ASAN) $(DEBUG_OUT)/leak-shared
	$(DEBUG_PYTHON) test/debug/memory_tools.py Sanitizers

test-debug-valgrind: $(DEBUG_PLAIN)
	$(DEBUG_PYTHON) test/debug/memory_tools.py Valgrind

$(DEBUG_OUT)/threads: test/debug/threads/threads.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -D_GNU_SOURCE $(WARNINGS) $< -pthread -o $@

DEBUG_LISTED := $(addprefix $(DEBUG_OUT)/listed-,static shared linked)
$(DEBUG_OUT)/listed-static: DEBUG_LIBRARY = $(LINK_STATIC) -s -Wl,--gc-sections
$(DEBUG_OUT)/listed-linked: DEBUG_LIBRARY = $(LINK_THREADS) -Wl,-rpath,$(abspath $(BUILD)/lib)
$(DEBUG_LISTED): $(BUILD)/obj/test/debug/listed/listed.o $(STATIC) $(THREADS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $< $(DEBUG_LIBRARY) -o $@

test-debug-list: $(DEBUG_LISTED) $(LAUNCHER)
	$(DEBUG_PYTHON) test/debug/listing.py

test-debug-gdb: $(DEBUG_PLAIN) $(DEBUG_OUT)/threads $(DEBUG_OUT)/listed-linked \
		$(if $(filter x86_64,$(ARCH)),$(LAUNCHER) $(PRELOAD))
	$(DEBUG_PYTHON) test/debug/gdb_script.py
