# make bench [FILTER=regex] [RUNS=n] [QUICK=1] [REPORT=dir] [GO=path]
#   FILTER  measures only the rows whose "section: name" matches
#   RUNS    takes the median of n runs, however long they take
#   QUICK   tries each row once at a small size, and judges nothing
#   REPORT  measures the manual's rows, and rewrites the results and the chart in that folder
# make bench-build builds the measuring programs alone. Without arguments, each lists its cases.

GO ?= go
BENCH := $(BUILD)/bench
BENCH_PROGRAMS := $(addprefix $(BENCH)/,ours ours_shared ours_cxx native boost state_threads goroutines)
BENCH_BUILD_PACKAGES = g++ libboost-context-dev libboost-fiber-dev libst-dev libhiredis-dev \
	$(if $(shell command -v $(GO)),,golang-go)
BENCH_RUN_PACKAGES := python3 redis-server redis-tools nginx-light apache2-bin memcached wrk pigz \
	mariadb-server sysbench stunnel4 openssl default-jdk-headless

.PHONY: bench bench-build bench-programs $(BENCH)/goroutines
# Through the environment, so that neither make nor the shell reads the regular expression.
bench: export PATTERN = $(value FILTER)
bench: bench-build
	@tools/need-packages $(BENCH_RUN_PACKAGES)
	@$(MAKE) -s --no-print-directory -j$$(nproc) all
	@python3 -B bench/driver/run.py --build $(BUILD) --launcher $(LAUNCHER) --filter="$$PATTERN" \
		$(if $(RUNS),--runs $(RUNS)) $(if $(QUICK),--quick) $(if $(REPORT),--report $(REPORT))

bench-build:
	@tools/need-packages $(BENCH_BUILD_PACKAGES)
	@echo "Building the benchmarks in $(BENCH)"
	@$(MAKE) -s --no-print-directory -j$$(nproc) bench-programs

bench-programs: $(BENCH_PROGRAMS)

# NDEBUG, or Boost would run its assertions.
$(BUILD)/obj/bench/%.o: bench/%.cc
	@mkdir -p $(@D)
	$(CXX) $(ALL_CXXFLAGS) -DNDEBUG -c $< -o $@

$(BUILD)/obj/bench/%.o: bench/%.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/obj/bench/state_threads.o: bench/conds.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -DSTATE_THREADS -c $< -o $@

bench_objects = $(call objects,$(wildcard $(addprefix bench/,harness.c $(1))))
BENCH_OURS := $(call bench_objects,net.c blocking/*.c conds.c ours/*.c)
# bench_link(COMPILER, LIBRARIES)
bench_link = mkdir -p $(@D) && $(1) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(2) -o $@

$(BENCH)/ours: $(BENCH_OURS) $(STATIC)
	$(call bench_link,$(CC),$(LINK_STATIC) -lhiredis)

$(BENCH)/ours_shared: $(BENCH_OURS) $(SHARED)
	$(call bench_link,$(CC),$(LINK_SHARED) -lhiredis)

$(BENCH)/ours_cxx: $(call bench_objects,header.cc) $(STATIC)
	$(call bench_link,$(CXX),$(LINK_STATIC))

$(BENCH)/native: $(call bench_objects,net.c blocking/*.c native/*.c)
	$(call bench_link,$(CC),-pthread -lhiredis)

# The peers are linked statically, which is their faster form.
$(BENCH)/boost: $(call bench_objects,peers/boost.cc)
	$(call bench_link,$(CXX),-l:libboost_fiber.a -l:libboost_context.a -pthread)

$(BENCH)/state_threads: $(call bench_objects) $(BUILD)/obj/bench/state_threads.o
	$(call bench_link,$(CC),-l:libst.a -z noexecstack)

# Phony, because $(GO) may have changed. Go's own cache makes that cheap.
$(BENCH)/goroutines:
	@mkdir -p $(@D)
	$(GO) build -o $@ $(wildcard bench/peers/*.go)
	$(GO) env GOVERSION >$@.version
	@echo "Go is $$(cat $@.version)"
