# All of the agent but its source of events, which the tests replace.
AGENT_CORE := $(wildcard guest-agent/agent/*.c) $(FORMATS) $(WIRE) $(FILTER) \
	$(patsubst %,formats/ctf/%.c,class packet) \
	$(patsubst %,formats/types/%.c,decoder lexicon types values)
AGENT := $(AGENT_CORE) $(wildcard guest-agent/probes/*.c)

AGENT_CORE_PACKAGES := xenvchan xenstore xenevtchn
AGENT_PACKAGES := $(AGENT_CORE_PACKAGES) libtracefs libtraceevent libelf

LANGUAGE += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags libtracefs))

.PHONY: have-agent-libraries install-agent
ifeq ($(XEN),1)
all: $(BUILD)/xentrail-agent
install: install-agent
endif
static: $(BUILD)/static/xentrail-agent

have-agent-libraries:
	@$(PKG_CONFIG) --short-errors --print-errors --exists $(AGENT_PACKAGES) || { \
		echo 'Libraries are missing. On Debian, `make setup` installs them.' >&2; exit 1; }

$(call objects,$(filter guest-agent/%,$(AGENT))): | have-agent-libraries

$(BUILD)/xentrail-agent: $(call objects,$(AGENT))
	$(LINK) $(call libraries,$(AGENT_PACKAGES)) -lm

# libtraceevent could load plugins, which we never ask of it, and which one file cannot.
$(BUILD)/static/xentrail-agent: $(call objects,$(AGENT))
	$(LINK) -static -Wl,--strip-debug,--wrap=dlopen,--defsym=__wrap_dlopen=abort -Wl,--start-group \
		$(call libraries,$(AGENT_PACKAGES),--static) -lm -Wl,--end-group

install-agent: $(BUILD)/xentrail-agent
	install -D -t $(DESTDIR)$(PREFIX)/bin $<
