# The C files of folders under dom0, and those of cli by name.
in = $(wildcard $(patsubst %,dom0/%/*.c,$(1)))
cli = $(patsubst %,dom0/cli/%.c,$(1))

COLLECT := $(call in,collect)
GUESTS := dom0/xen/guests.c dom0/xen/vchan.c
RECORDING := $(COLLECT) formats/xenstore/watch.c $(filter-out $(GUESTS),$(call in,xen devices ringd session))
READING := $(call in,state trace trace/input trace/xen trace/index trace/ctf trace/foreign trace/live) \
	$(call in,analysis analysis/reports analysis/reports/why analysis/flows render export) \
	$(patsubst %,formats/recording/%.c,json_file node_facts pool_manifest) \
	formats/wire/probe.c formats/wire/socket_choice.c
VIEW := $(call in,view)
PAGE := $(sort $(wildcard dom0/view/page/*))
VMCORE := $(call in,vmcore)

COLLECTOR := $(RECORDING) $(call cli,capture record_options session_console)
COMMON := $(FORMATS) $(call cli,arguments console)
XENTRACE := $(COMMON) $(COLLECTOR) $(call cli,xentrace)
XENTRACE_FORMAT := $(COMMON) $(call cli,xentrace_format) dom0/export/formatting.c \
	$(patsubst %,dom0/trace/input/%.c,decompress dir file_order input_stream libarchive scratch unpack)
XENTRAIL_GEN := $(COMMON) $(TYPES) $(GEN) formats/ctf/class.c $(call cli,xentrail_gen)

# These commands need no Xen.
READING_CLI := $(call cli,xentrail reading info dump export format report view)
READING_CLI += $(call cli,flows flow_query sender explain)
READING_CLI += $(call cli,saving)
XENTRAIL := $(COMMON) $(DESCRIBING) $(READING) $(VIEW) $(VMCORE) $(READING_CLI)

XEN_PACKAGES := xencontrol xenstore xencall xenforeignmemory xenevtchn xengnttab xentoollog
XENTRACE_PACKAGES := $(XEN_PACKAGES) libzstd
XENTRAIL_PACKAGES := jansson libzstd zlib libelf
PROGRAMS := $(BUILD)/xentrail $(BUILD)/xentrail-gen $(BUILD)/xentrace_format

ifeq ($(XEN),1)
XENTRAIL += $(RECORDING) $(GUESTS) $(WIRE) $(XENSTORE) $(ARCHIVING) \
	$(call in,session/agents session/daemon session/pool debug host live) \
	$(filter-out $(call cli,xentrace xentrace_format xentrail_gen recover_without_xen static_link), \
		$(call in,cli))
XENTRAIL_PACKAGES += $(XEN_PACKAGES) xenvchan libsodium
PROGRAMS += $(BUILD)/xentrace
else
XENTRAIL += dom0/collect/output.c dom0/collect/target.c $(call cli,recover_without_xen)
endif

DROP_INS := $(filter xentrace%,$(notdir $(PROGRAMS)))

PLUGIN_FOLDER ?= $(PREFIX)/lib/xentrail/plugins
PLUGIN_FOLDER_FLAG = -DXT_PLUGIN_FOLDER=\"$(PLUGIN_FOLDER)\"

# Only these know PREFIX, so another one costs little. A package keeps its own apart, in PREFIXED.
PREFIXED ?= $(BUILD)
PREFIXED_SOURCES := dom0/analysis/registry.c dom0/trace/foreign/conversion.c dom0/trace/input/plugin_path.c
PREFIXED_OBJECTS := $(PREFIXED_SOURCES:%.c=$(PREFIXED)/obj/%.o)

# It is optional, and has its own copy of the little that it uses, so xentrail exports nothing.
CTF_SOURCE := $(wildcard dom0/trace/foreign/babeltrace/*.c) $(patsubst %,formats/base/%.c,arena buffer error)
SOURCE_PLUGINS := $(shell $(PKG_CONFIG) --exists babeltrace2 && echo $(BUILD)/plugins/sources/ctf.so)
LANGUAGE += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags babeltrace2))

# The viewer's page lies inside the program.
LANGUAGE += -DXT_PAGE_FILES=\"$(shell echo $(notdir $(PAGE)) | tr ' ' ,)\"
$(call objects,dom0/view/page_files.c): $(PAGE)

.PHONY: static install-host install-drop-ins install-development have-libraries
all: $(PROGRAMS) $(SOURCE_PLUGINS)
static: $(BUILD)/static/xentrace $(BUILD)/static/xentrail

have-libraries:
	@$(PKG_CONFIG) --short-errors --print-errors --exists $(XENTRAIL_PACKAGES) libxml-2.0 libmicrohttpd \
		libarchive || { \
		echo 'Libraries are missing. On Debian, `make setup` installs them.' \
			'`make XEN=0` needs none of those of Xen.' >&2; exit 1; }

$(PREFIXED)/plugin-folder: FORCE
	@$(call remember,$(PLUGIN_FOLDER))

$(PREFIXED_OBJECTS): $(PREFIXED)/obj/%.o: %.c $(BUILD)/compile-command $(PREFIXED)/plugin-folder \
		| have-libraries
	@mkdir -p $(@D)
	$(COMPILE) $(PLUGIN_FOLDER_FLAG) -MMD -MP -c -o $@ $<

XENTRAIL_OBJECTS := $(call objects,$(filter-out $(PREFIXED_SOURCES),$(XENTRAIL))) $(PREFIXED_OBJECTS)

$(PREFIXED)/xentrail: $(XENTRAIL_OBJECTS)
	$(LINK) $(call libraries,$(XENTRAIL_PACKAGES)) -ldl -lm

# pkg-config would also name what the unused parts of the last three libraries need.
$(BUILD)/static/xentrail: $(XENTRAIL_OBJECTS) $(call objects,$(call cli,static_link)) \
		dom0/package/link-static
	$(LINK) -static -Wl,--strip-debug $$(dom0/package/link-static $(CC)) -Wl,--start-group \
		$(call libraries,$(XENTRAIL_PACKAGES),--static) -larchive -lxml2 -lmicrohttpd \
		-lnettle -lbz2 -llzma -lm -Wl,--end-group

$(BUILD)/xentrace_format: $(call objects,$(XENTRACE_FORMAT))
	$(LINK) $(call libraries,libzstd zlib) -ldl

$(BUILD)/xentrace: $(call objects,$(XENTRACE))
	$(LINK) $(call libraries,$(XENTRACE_PACKAGES))

$(BUILD)/xentrail-gen: $(call objects,$(XENTRAIL_GEN) $(EVENT_TABLES))
	$(LINK) -ldl

$(BUILD)/bootstrap/xentrail-gen: $(call objects,$(XENTRAIL_GEN) formats/gen/bootstrap.c)
	$(LINK) -ldl

$(BUILD)/static/xentrace: $(call objects,$(XENTRACE))
	$(LINK) -static -Wl,--strip-debug -Wl,--start-group \
		$(call libraries,$(XENTRACE_PACKAGES),--static) -Wl,--end-group

$(BUILD)/obj/shared/%.o: %.c $(BUILD)/compile-command
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -fvisibility=hidden -MMD -MP -c -o $@ $<

# xentrail refuses a plugin that anybody may write to, whatever the umask was.
$(BUILD)/plugins/sources/ctf.so: $(call objects,$(addprefix shared/,$(CTF_SOURCE)))
	$(LINK) -shared $(call libraries,babeltrace2)
	chmod o-w $@

install-host: $(PREFIXED)/xentrail $(SOURCE_PLUGINS) install-drop-ins install-descriptions \
		install-host-manual
	$(PLACE) program $(PREFIX)/bin $<
	$(PLACE) folder $(PLUGIN_FOLDER)
	$(if $(SOURCE_PLUGINS),$(PLACE) data $(PLUGIN_FOLDER)/sources $(SOURCE_PLUGINS))
	$(PLACE) data $(PREFIX)/share/xentrail/clickhouse docs/clickhouse/*.sql
	$(PLACE) data $(DOCDIR)/examples dom0/debug/haproxy.cfg
	$(call place_completion,xentrail)
	$(call place_units,$(wildcard dom0/package/*.service.in))
	$(if $(filter 1,$(XEN)),$(PLACE) program $(PRIVATE) dom0/package/keep-flight)

install-drop-ins: $(DROP_INS:%=$(BUILD)/%)
	$(PLACE) program $(PRIVATE)/bin $^
	$(foreach name,$(DROP_INS),$(call place_drop_in,$(name)))

install-development: $(BUILD)/xentrail-gen install-lib-development install-development-manual
	$(PLACE) program $(PREFIX)/bin $<
	$(PLACE) data $(PREFIX)/include/xentrail dom0/analysis/include/xentrail/plugin.h
	$(call place_completion,xentrail-gen)
