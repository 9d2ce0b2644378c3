# These need no library, and the collector needs no more.
FORMATS := $(wildcard formats/base/*.c formats/xentrace/*.c)
TYPES := $(wildcard formats/types/*.c)
FILTER := $(wildcard formats/filter/*.c)
CTF := $(wildcard formats/ctf/*.c)
WIRE := $(wildcard formats/wire/*.c)
XENSTORE := $(wildcard formats/xenstore/*.c)
ARCHIVING := $(wildcard formats/recording/*.c)
GEN := $(filter-out %/bootstrap.c,$(wildcard formats/gen/*.c))

# A file may use the types of those that sort before it.
EVENT_FILES := $(sort $(wildcard formats/events/*.xml))
EVENT_TABLES := $(BUILD)/xen_events.c
DESCRIBING := $(TYPES) $(FILTER) $(CTF) $(EVENT_TABLES)

# A cross build names one that runs on the building machine.
BOOTSTRAP_GEN ?= $(BUILD)/bootstrap/xentrail-gen

LANGUAGE += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags libxml-2.0))

$(EVENT_TABLES): $(BOOTSTRAP_GEN) $(EVENT_FILES)
	@mkdir -p $(@D)
	$(BOOTSTRAP_GEN) tables $(EVENT_FILES) >$@

.PHONY: install-descriptions
install-descriptions:
	$(PLACE) data $(PREFIX)/share/xentrail/events $(EVENT_FILES) formats/events/events.xsd
