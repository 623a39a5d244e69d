# `make` builds the libraries, the launcher and the examples. README.md lists the other targets.

VERSION := $(shell sed -n 's/^\#define CORUN_VERSION "\(.*\)"/\1/p' co_routine.h)
SONAME := libcorun.so.0
THREADS_SONAME := libcorun-threads.so.0
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g

# The goals that install what they lack need the compiler before the rest of this file is read.
ifneq ($(filter demo test% bench% lint soak,$(MAKECMDGOALS)),)
$(shell $(CC) -E -include errno.h -xc /dev/null >/dev/null 2>&1 || tools/need-packages gcc libc6-dev >&2)
endif
OBSTACLE := $(if $(filter -static -static-pie,$(CC) $(CFLAGS) $(LDFLAGS)),corun cannot be linked with -static, \
	$(shell $(CC) $(CPPFLAGS) $(CFLAGS) -E tools/obstacle.h 2>/dev/null | sed -n 's/^obstacle: //p'))
ifneq ($(and $(strip $(OBSTACLE)),$(filter-out clean uninstall,$(or $(MAKECMDGOALS),all))),)
$(error $(strip $(OBSTACLE)))
endif
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
# -iquote keeps our folders from hiding system headers.
INCLUDES := -iquote . -iquote runtime
BASE_FLAGS := -D_GNU_SOURCE $(INCLUDES) -pthread -MMD -MP $(WARNINGS) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu23 $(BASE_FLAGS) $(CFLAGS)
ALL_CXXFLAGS := -std=gnu++23 $(BASE_FLAGS) $(CXXFLAGS)
# The switch keeps no shadow stack, so no object may claim that it does. The hooks define the names
# that _FORTIFY_SOURCE and _FILE_OFFSET_BITS would redirect. Thread cancellation unwinds our frames.
# Aligned functions keep the speed of a switch from depending on what was linked before it.
NO_SHADOW_STACK := $(if $(filter x86_64,$(ARCH)),-fcf-protection=none)
LIB_CFLAGS := $(ALL_CFLAGS) -fPIC -fvisibility=hidden -fno-plt -falign-functions=64 -fasynchronous-unwind-tables \
	-U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS $(NO_SHADOW_STACK)

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
RUNTIME := $(call objects,$(wildcard coctx_swap.S co_routine.c co_epoll.c \
	$(patsubst %,runtime/%/*.[cS],base core fd sync io)))
LIBRARY := $(RUNTIME) $(call objects,$(wildcard co_routine_inner.c co_hook_sys_call.c hook/*.[cS] \
	runtime/workers/*.c runtime/debug/*.c))

STATIC := $(BUILD)/lib/libcorun.a
SHARED := $(BUILD)/lib/libcorun.so
PRELOAD := $(BUILD)/lib/libcorun-preload.so
THREADS := $(BUILD)/lib/libcorun-threads.so
THREADS_PARTS := $(BUILD)/lib/corun/anchor.o $(BUILD)/lib/corun/api.so
LAUNCHER := $(BUILD)/bin/corun
# What a program under $(BUILD)/DIR/ links with.
LINK_STATIC := $(STATIC) -pthread
LINK_SHARED := -L$(BUILD)/lib -lcorun -Wl,-rpath,'$$ORIGIN/../lib' -pthread
LINK_THREADS := -L$(BUILD)/lib -lcorun-threads -Wl,-rpath,'$$ORIGIN/../lib' -pthread

# Two jobs a core, since tests spend much of their time asleep. Recipes that use this start with +.
JOBS ?= $(shell echo $$((2 * $$(nproc))))
PARALLEL_MAKE = $(MAKE) --no-print-directory -Otarget $(if $(filter -j%,$(filter-out -j1,$(MAKEFLAGS))),,-j$(JOBS))

# `make` and `make demo` name each file that they build. V=1 shows the commands instead.
BRIEF := $(if $(filter-out 0,$(V))$(filter-out all demo,$(MAKECMDGOALS))$(findstring s,$(firstword -$(MAKEFLAGS))),,yes)
begin_step = mkdir -p $(@D)$(if $(BRIEF), && echo '  make $@')
ifdef BRIEF
.SILENT:
endif

.PHONY: all libs clean
.DELETE_ON_ERROR:
.SECONDARY:
all: libs
libs: $(STATIC) $(SHARED)

$(BUILD)/obj/%.o: %.c
	@$(begin_step)
	$(CC) $(LIB_CFLAGS) -c $< -o $@

$(BUILD)/obj/%.o: %.S
	@$(begin_step)
	$(CC) $(LIB_CFLAGS) -c $< -o $@

# One object, so that the linker keeps the hooks that only a shared library calls, and so that our
# inner names cannot clash with the program's. With -flto, gcc must be told to make it machine code.
PARTIAL_FLAGS = $(filter-out -fsanitize% --coverage,$(CFLAGS)) $(NO_SHADOW_STACK) -r -nostdlib \
	$(if $(filter -flto%,$(CFLAGS)),$(if $(findstring clang,$(shell $(CC) --version)),,-flinker-output=nolto-rel))
$(STATIC): $(LIBRARY)
	@$(begin_step)
	$(CC) $(PARTIAL_FLAGS) $^ -o $(BUILD)/obj/libcorun.o
	$(OBJCOPY) --localize-hidden $(BUILD)/obj/libcorun.o
	$(RM) $@ && $(AR) rcs $@ $(BUILD)/obj/libcorun.o

# -z now: lazy binding would spend kilobytes of a coroutine's stack.
SHARED_FLAGS = $(CFLAGS) $(NO_SHADOW_STACK) $(LDFLAGS) -shared -pthread -Wl,-z,now,-z,nodelete
$(SHARED): $(LIBRARY)
	@$(begin_step)
	$(CC) $(SHARED_FLAGS) -Wl,-soname,$(SONAME),-Bsymbolic-functions $^ -o $@.$(VERSION)
	ln -sf $(@F).$(VERSION) $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

clean:
	$(RM) -r $(BUILD)

include $(wildcard */*.mk test/*/*.mk tools/*/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/example $(BUILD)/lib $(BUILD)/test -name '*.d' 2>/dev/null)
