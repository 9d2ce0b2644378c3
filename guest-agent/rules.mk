include guest-agent/lib/rules.mk

AGENT_ARCH := guest-agent/arch/$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

# All of the agent but what needs the kernel's tracing, which the tests replace.
AGENT_ON_XEN := $(patsubst %,guest-agent/agent/%.c,daemon liveness xs_handshake vchan)
AGENT_CORE := $(filter-out $(AGENT_ON_XEN),$(wildcard guest-agent/agent/*.c guest-agent/sources/programs/*.c)) \
	$(AGENT_ARCH)/clock.c guest-agent/os/proc.c \
	$(FORMATS) $(WIRE) $(FILTER) $(ARCHIVING) $(addprefix lib-static/,$(LIB_SOURCES)) \
	$(patsubst %,formats/ctf/%.c,anchor class class_fit class_tsdl class_xml packet socket tsdl) \
	$(patsubst %,formats/types/%.c,decoder schema_registry types values)
AGENT_CORE_PACKAGES := jansson
ifeq ($(XEN),1)
AGENT_CORE += $(AGENT_ON_XEN) $(XENSTORE)
AGENT_CORE_PACKAGES += xenvchan xenstore xenevtchn xengnttab libsodium libzstd
endif
AGENT := $(AGENT_CORE) $(wildcard $(AGENT_ARCH)/*.c \
	$(patsubst %,guest-agent/%/*.c,sources sources/tracefs sources/sockets os))
ifneq ($(filter %/x86_64,$(AGENT_ARCH)),)
AGENT += $(wildcard guest-agent/debug/*.c)
endif
AGENT_PACKAGES := $(AGENT_CORE_PACKAGES) libtracefs libtraceevent libelf libbpf libdw

# The BPF programs are compiled once for all architectures, and lie inside the agent.
BPF_CC ?= $(firstword $(shell command -v clang-14 clang) clang)
BPF_SOURCES := $(wildcard guest-agent/debug/bpf/*.c guest-agent/sources/*/bpf/*.c)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/obj/bpf/%.o,$(notdir $(BPF_SOURCES)))
vpath %.c $(dir $(BPF_SOURCES))
BPF_LANGUAGE := -target bpf -std=gnu11 -D__TARGET_ARCH_x86 -I. \
	-idirafter /usr/include/$(shell cc -print-multiarch)
LANGUAGE += -DXT_BPF_FOLDER=\"$(BUILD)/obj/bpf\"

LANGUAGE += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags libtracefs))

.PHONY: have-agent-libraries install-agent
# XEN=0 is first of all for reading, so it builds the agent only where it can.
ifneq ($(filter 1,$(XEN))$(shell $(PKG_CONFIG) --exists $(AGENT_PACKAGES) && command -v $(BPF_CC)),)
all: $(BUILD)/xentrail-agent
install: install-agent
endif
static: $(BUILD)/static/xentrail-agent

have-agent-libraries:
	@$(PKG_CONFIG) --short-errors --print-errors --exists $(AGENT_PACKAGES) || { \
		echo 'Libraries are missing. On Debian, `make setup` installs them.' >&2; exit 1; }
	@command -v $(BPF_CC) >/dev/null || { \
		echo 'clang is missing. On Debian, `make setup` installs it.' >&2; exit 1; }

# The verifier needs -O2, and libbpf needs -g, whatever CFLAGS says.
$(BPF_OBJECTS): $(BUILD)/obj/bpf/%.o: %.c | have-agent-libraries
	@mkdir -p $(@D)
	$(BPF_CC) $(BPF_LANGUAGE) -O2 -g -fdebug-prefix-map='$(CURDIR)'=. -mcpu=v3 -Wall \
		$(FATAL_WARNINGS) -MMD -MP -c -o $@ $<

$(call objects,guest-agent/sources/sockets/object.c guest-agent/debug/traps.c): $(BPF_OBJECTS)

$(call objects,$(filter guest-agent/%,$(AGENT))): | have-agent-libraries

$(BUILD)/xentrail-agent: $(call objects,$(AGENT))
	$(LINK) $(call libraries,$(AGENT_PACKAGES)) -lm

# libtraceevent could load plugins, which we never ask of it, and which one file cannot.
$(BUILD)/static/xentrail-agent: $(call objects,$(AGENT))
	$(LINK) -static -Wl,--strip-debug,--wrap=dlopen,--defsym=__wrap_dlopen=abort -Wl,--start-group \
		$(call libraries,$(AGENT_PACKAGES),--static) -lm -Wl,--end-group

install-agent: $(BUILD)/xentrail-agent install-agent-manual
	$(PLACE) program $(PREFIX)/bin $<
	$(PLACE) config /etc/xentrail/agent.conf guest-agent/package/agent.conf
	$(call place_completion,xentrail-agent)
	$(call place_units,guest-agent/package/xentrail-agent.service.in)
