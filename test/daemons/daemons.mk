# Other people's programs and suites under corun. `make test-daemon-NAME` runs one scenario.

DAEMON_TESTS := $(patsubst test/daemons/%.py,test-daemon-%, \
	$(filter-out %/harness.py,$(wildcard test/daemons/*.py)))

ifeq ($(ARCH),x86_64)
QUICK_TESTS += test-differential-corun test-differential-corun-j2
SLOW_TESTS += test-daemons test-cpython
SLOW_PACKAGES += python3 apache2-bin haproxy mariadb-server memcached \
	microsocks openssl pigz redis-server stunnel4 tinyproxy-bin xz-utils
endif

.PHONY: test-daemons $(DAEMON_TESTS) test-cpython test-differential-corun test-differential-corun-j2
test-daemons: $(DAEMON_TESTS)

$(DAEMON_TESTS): test-daemon-%: test/daemons/%.py $(LAUNCHER) $(PRELOAD)
	$< --kernel-threads 1 -- $(LAUNCHER)
	$< --kernel-threads 2 -- $(LAUNCHER) -j 2

# A shell ignores SIGINT for a job in the background, and the suite needs it.
test-cpython: $(LAUNCHER) $(PRELOAD)
	@tools/need-packages python3 && tools/need-packages "lib$$(readlink /usr/bin/python3)-testsuite"
	env --default-signal=INT $(LAUNCHER) /usr/bin/python3 -I -m test --timeout 300 --verbose3 \
		test_threading test_thread test_threading_local test_queue test_threadsignals test_fork1

test-differential-corun: $(BUILD)/test/differential-threads $(LAUNCHER) $(PRELOAD)
	$(LAUNCHER) $<

test-differential-corun-j2: $(BUILD)/test/differential-threads $(LAUNCHER) $(PRELOAD)
	$(LAUNCHER) -j 2 $<
