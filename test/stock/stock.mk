# Stock programs that each do something unusual with threads. `make test-stock-NAME` runs one.

STOCK_TESTS := $(patsubst test/stock/%.sh,test-stock-%, \
	$(filter-out %/sandbox.sh,$(wildcard test/stock/*.sh)))

ifeq ($(ARCH),x86_64)
SLOW_TESTS += test-stock
SLOW_PACKAGES += chrony curl erlang-base iproute2 libnfs-utils nfs-ganesha nfs-ganesha-vfs \
	stress-ng uwsgi-core uwsgi-plugin-python3
endif

.PHONY: test-stock $(STOCK_TESTS)
test-stock: $(STOCK_TESTS)

$(STOCK_TESTS): test-stock-%: test/stock/%.sh $(LAUNCHER) $(PRELOAD)
	$< $(abspath $(LAUNCHER))
	$< $(abspath $(LAUNCHER)) -j 2
