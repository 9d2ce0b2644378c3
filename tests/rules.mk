# Debian's own Python, which sees the packages that tests/setup installs.
export PYTHON ?= /usr/bin/python3
export CLANG_FORMAT ?= clang-format-14
export CLANG_TIDY ?= clang-tidy-14
export PYTHONPATH := $(CURDIR)/tests:$(CURDIR)/tests/lab:$(CURDIR)/tests/browser
export PYTHONDONTWRITEBYTECODE := 1

# Set-up comes first and changes what can be built, so these targets call make again.
AGAIN = $(MAKE) --no-print-directory -s $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))
PYTEST = XENTRAIL_BUILD='$(abspath $(BUILD))' XENTRAIL_XEN=$(XEN) $(PYTHON) -m pytest \
	$(if $(ONLY),-k '$(ONLY)')
# A suite in which ONLY matches nothing passes: that is pytest's status 5. Any other leaves a line
# in TALLY, so that the command which the user gave can tell whether a test ran at all.
suite = $(1) && echo ran >>$(or $(TALLY),/dev/null) $(if $(ONLY),|| [ $$? = 5 ])
TEST_COMMANDS := quick check check-without-xen test test-lab test-package
SANITIZED := BUILD=$(BUILD)/sanitized \
	CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'
THREADED := BUILD=$(BUILD)/threaded CFLAGS='-O1 -g -fsanitize=thread'
# ThreadSanitizer cannot start where addresses are as random as newer kernels make them.
UNRANDOMISED = $(shell setarch -R true 2>/dev/null && echo setarch -R)

UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
ifneq ($(XEN),1)
# What these test is of the recording half, and includes a header of Xen.
UNIT_TESTS := $(filter-out %/discovery %/domctl %/queue %/live_merge %/live_reader,$(UNIT_TESTS))
endif
UNIT_SUBJECTS := $(FORMATS) $(DESCRIBING) $(COLLECT) $(READING) dom0/ringd/control.c \
	$(wildcard tests/unit/support/*.c)
UNIT_SUBJECTS += dom0/session/registry.c dom0/session/list.c dom0/session/daemon/proto.c
LAB_TOOLS := $(patsubst tests/lab/tools/%.c,$(BUILD)/lab/lab-%,$(wildcard tests/lab/tools/*.c))

C_FILES = $(shell find formats dom0 guest-agent tests docs -name '*.[ch]')
SHELL_FILES := .ci/run tests/setup $(wildcard tests/lab/root/*) xen-patches/build
SHELL_FILES += dom0/cli/completion.bash tests/package/hide-xen \
	$(addprefix dom0/package/,place keep-flight link-static make-deb make-rpm postinst.in prerm.in postrm.in)
# BPF keeps addresses as numbers, and libbpf's macros name parameters that a program need not use.
BPF_UNTIDIED := -performance-no-int-to-ptr,-misc-unused-parameters
TIDIED = $(patsubst %,tidy/%,$(filter %.c,$(C_FILES)))

WORKER := dom0/session/worker.c formats/xenstore/watch.c
SAMPLER := dom0/devices/sampler.c dom0/devices/ring_meter.c
DISCOVERY := dom0/devices/discovery.c dom0/devices/backing.c
GDB_STUB := $(wildcard dom0/debug/gdb_*.c) $(WIRE)

include $(patsubst %,tests/%/rules.mk,browser fuzz package programs soak)

.PHONY: golden demo lab-shell bench lint format $(TEST_COMMANDS) $(TEST_COMMANDS:%=run-%)
.PHONY: host-programs host-tests thread-tests lab-programs

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(call objects,$(UNIT_SUBJECTS))
	$(LINK) $(call libraries,cmocka jansson libzstd zlib libelf libdw) -ldl -lm

$(BUILD)/unit/live_merge: $(call objects,$(WORKER) \
	$(patsubst %,dom0/live/%.c,printer live_merge))
$(BUILD)/unit/live_reader: $(call objects,$(WORKER) dom0/session/domain_watch.c \
	$(patsubst %,dom0/live/%.c,printer queue live_host live_merge live_reader))
$(BUILD)/unit/gdb_stub: $(call objects,$(GDB_STUB))
$(BUILD)/unit/queue: $(call objects,dom0/live/queue.c)
$(BUILD)/unit/domctl: $(call objects,dom0/xen/domctl.c)
$(BUILD)/unit/sampler: $(call objects,$(SAMPLER))
$(BUILD)/unit/discovery: $(call objects,$(DISCOVERY))
$(BUILD)/unit/yield_marks: $(call objects,dom0/session/yield_marks.c)
$(BUILD)/unit/top_stats: $(call objects,$(patsubst %,dom0/live/top_%.c,devices stats verdicts))
$(BUILD)/unit/top_screen: $(call objects,$(patsubst %,dom0/live/top_%.c,screen terminal))
$(BUILD)/unit/stacks: $(call objects,$(wildcard guest-agent/sources/sockets/stack*.c \
	$(patsubst %,guest-agent/os/%.c,images maps names proc)) $(AGENT_ARCH)/abi.c)

$(BUILD)/unit/agent_sources: $(call objects,$(WIRE) $(AGENT_ARCH)/clock.c \
	$(patsubst %,guest-agent/agent/%.c,classes packet_writer sources spool))

$(BUILD)/unit/tracing: $(call objects,guest-agent/sources/programs/cpu_buffer_reader.c \
	$(patsubst %,guest-agent/lib/%.c,rcu ring_writer routes write))

$(BUILD)/lab/lab-%: $(BUILD)/obj/tests/lab/tools/%.o
	$(LINK) -Wl,--as-needed $(call libraries,xenvchan xendevicemodel $(XEN_PACKAGES))

$(BUILD)/fake-xentrail: $(call objects,$(filter-out $(GUESTS),$(XENTRAIL)) tests/fakes/guests.c)
	$(LINK) $(call libraries,$(XENTRAIL_PACKAGES)) -ldl -lm

ifeq ($(XEN),1)
host-programs: $(BUILD)/fake-xentrail
endif

$(BUILD)/bench-repeat: $(call objects,tests/bench/repeat.c $(FORMATS))
	$(LINK)

$(BUILD)/bench-sampler: $(call objects,tests/bench/sampler.c $(FORMATS) $(SAMPLER))
	$(LINK)

$(BUILD)/bench-probed: $(call objects,tests/bench/probed.c $(FORMATS) formats/ctf/packet.c)
	$(LINK)

$(BUILD)/bench-chatter: $(call objects,tests/bench/chatter.c $(FORMATS) formats/types/types.c \
		$(patsubst %,formats/ctf/%.c,class class_xml packet socket tsdl))
	$(LINK)

# The same program at a fixed address, and with the section by which Go's are known.
$(BUILD)/lab/lab-probed-fixed: $(call objects,tests/lab/tools/probed.c)
	$(LINK) -no-pie

$(BUILD)/lab/lab-probed-go: $(BUILD)/lab/lab-probed
	objcopy --add-section .go.buildinfo=tests/lab/tools/probed.c $< $@

# Its stacks are tested, so CFLAGS has no say. The lab's tests copy these to dom0 themselves.
TRAFFIC_VARIANTS := $(addprefix $(BUILD)/lab/traffic-,bare framed 32)
$(BUILD)/lab/traffic-bare: VARIANT := $(CC) -fomit-frame-pointer
$(BUILD)/lab/traffic-framed: VARIANT := $(CC) -fno-omit-frame-pointer
$(BUILD)/lab/traffic-32: VARIANT := i686-linux-gnu-gcc -static
$(TRAFFIC_VARIANTS): $(addprefix tests/lab/tools/,traffic.c calls.h uring.h pairs.h common.h)
	@mkdir -p $(@D)
	$(VARIANT) -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) -O2 -g -pthread -o $@ $<

$(BUILD)/fake-agent: $(call objects,$(AGENT_CORE) $(wildcard tests/agent/*.c))
	$(LINK) $(call libraries,$(AGENT_CORE_PACKAGES)) -lm

host-programs lab-programs: $(BUILD)/xentrail-agent $(BUILD)/fake-agent
lab-programs: $(BUILD)/lab/lab-probed-fixed $(BUILD)/lab/lab-probed-go $(TRAFFIC_VARIANTS)
host-programs: $(PROGRAMS) $(SOURCE_PLUGINS) $(UNIT_TESTS) $(BUILD)/bench-chatter
lab-programs: $(PROGRAMS) static $(LAB_TOOLS)

golden: all
	@XENTRAIL_BUILD='$(abspath $(BUILD))' $(PYTHON) tests/cli/golden.py

demo lab-shell:
	@tests/setup build lab
	@$(AGAIN) lab-programs
	@XENTRAIL_BUILD='$(abspath $(BUILD))' $(PYTHON) tests/lab/$(subst lab-,,$@).py

bench:
	@tests/setup build lab xen bench node browser
	@$(AGAIN) lab-programs $(BUILD)/bench-repeat $(BUILD)/bench-chatter $(BUILD)/fake-xentrail \
		$(BUILD)/bench-probed $(BUILD)/bench-sampler $(TRACED_BENCHES) $(NODE_MODULES)
	@XENTRAIL_BUILD='$(abspath $(BUILD))' TRACE='$(TRACE)' DEFS='$(DEFS)' \
		$(PYTHON) tests/bench/main.py $(ONLY)

$(TEST_COMMANDS):
	@tally=$$(mktemp) && trap 'rm "$$tally"' EXIT && \
		$(MAKE) --no-print-directory TALLY="$$tally" run-$@ && \
		{ [ -s "$$tally" ] || { echo 'No test of `make $@` matches ONLY=$(ONLY)' >&2; exit 1; }; }

host-tests: host-programs $(SEED_PROGRAMS)
	@$(call suite,$(PYTEST) -p c_tests -n auto $(UNIT_TESTS:$(BUILD)/%=tests/%.c) \
		$(FUZZ_TARGETS:%=tests/fuzz/%.c) tests/cli)

THREADED_UNITS := $(filter %/tracing %/live_merge %/live_reader,$(UNIT_TESTS))
thread-tests: $(THREADED_UNITS)
	@$(call suite,$(UNRANDOMISED) env $(PYTEST) -p c_tests $(THREADED_UNITS:$(BUILD)/%=tests/%.c))

# The scan's worker, the second thread of `dump`, and cursors that share a trace.
.PHONY: reading-thread-tests
thread-tests: reading-thread-tests
reading-thread-tests: $(BUILD)/unit/reading $(BUILD)/xentrail
	@$(call suite,$(UNRANDOMISED) env $(PYTEST) -p c_tests -n auto \
		$(addprefix tests/unit/reading.c::cursors_on_several_threads_share_a_,recording compressed_capture) \
		tests/cli/test_dump.py tests/cli/test_recording.py)

run-quick:
	@tests/setup build check
	@$(AGAIN) host-tests

run-check:
	@tests/setup build check node browser
	@$(AGAIN) host-tests
	@$(AGAIN) browser-tests
	@$(AGAIN) $(SANITIZED) host-tests
	@$(AGAIN) $(THREADED) thread-tests

LAB_MARKS := not soak and not long

# The test of ClickHouse uses helpers of tests/cli. They come last, since one name is in both.
run-test-lab:
	@tests/setup build check lab xen node browser
	@$(AGAIN) lab-programs $(NODE_MODULES)
	@$(AGAIN) $(THREADED) $(BUILD)/threaded/xentrail
	@$(MAKE) --no-print-directory -s arm64-lab
	@$(call suite,PYTHONPATH='$(PYTHONPATH):$(CURDIR)/tests/cli' $(PYTEST) -m '$(LAB_MARKS)' tests/lab)

run-test:
	@tests/setup build check lab xen node browser deb rpm arm64 package
	@$(MAKE) --no-print-directory run-check
	@$(MAKE) --no-print-directory run-test-lab
	@$(MAKE) --no-print-directory run-test-package

# One file to a run: over several, clang-tidy 14 sees faults in va_list that are not there.
tidy/%:
	$(CLANG_TIDY) --quiet $* -- $(LANGUAGE) -Idom0/analysis/include $(TRACED_INCLUDES) \
		$(PLUGIN_FOLDER_FLAG) -fno-caret-diagnostics

$(addprefix tidy/,$(BPF_SOURCES)): tidy/%:
	$(CLANG_TIDY) --quiet --checks=$(BPF_UNTIDIED) $* -- $(BPF_LANGUAGE) -fno-caret-diagnostics

lint:
	@tests/setup build lint node
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	$(PYTHON) tests/layers.py
	shellcheck $(SHELL_FILES)
	$(PYTHON) -m flake8 tests .ci/reference-captures
	$(PYTHON) -m mypy --config-file tests/mypy.ini --cache-dir $(BUILD)/mypy
	mandoc -T lint -W warning docs/man/*.1
	@$(AGAIN) lint-page
	@$(AGAIN) WERROR=1 $(if $(FATAL_WARNINGS),,BUILD=$(BUILD)/strict) all
	@$(AGAIN) -k $(TIDIED)

format:
	$(CLANG_FORMAT) -i $(C_FILES)
