TIMELINE := $(wildcard dom0/timeline/*.c)
COLLECT := $(wildcard dom0/collect/*.c)
GUESTS := dom0/xen/guests.c dom0/xen/vchan.c
RECORDING := $(COLLECT) $(filter-out $(GUESTS),$(wildcard dom0/xen/*.c dom0/home/*.c))
READING := $(TIMELINE) $(wildcard dom0/store/*.c dom0/analysis/*.c dom0/analysis/reports/*.c \
	dom0/analysis/flows/*.c dom0/export/*.c) formats/recording/logbook.c formats/recording/documents.c
VIEW := $(wildcard dom0/view/*.c)
PAGE := $(sort $(wildcard dom0/view/page/*))
SALVAGE := $(wildcard dom0/salvage/*.c)

cli = $(patsubst %,dom0/cli/%.c,$(1))
COLLECTOR := $(RECORDING) $(call cli,record record_options)
COMMON := $(FORMATS) $(call cli,arguments console)
XENTRACE := $(COMMON) $(COLLECTOR) $(call cli,xentrace)
XENTRACE_FORMAT := $(COMMON) dom0/store/inflow.c dom0/store/file_order.c \
	$(call cli,formatting xentrace_format)
XENTRAIL := $(COMMON) $(DESCRIBING) $(READING) \
	$(call cli,xentrail dump export format formatting info info_json info_nodes reading table) \
	$(call cli,render_data render_text report reporting)
XENTRAIL += $(call cli,ends flows flows_json flows_text inquiry sender steps)
XENTRAIL += $(call cli,explain explanation)
XENTRAIL += $(VIEW) $(call cli,view render_html render_layout)
XENTRAIL += $(SALVAGE) $(call cli,recover_dump saving)
XENTRAIL_GEN := $(COMMON) $(TYPES) $(GEN) formats/ctf/class.c $(call cli,xentrail_gen)

XEN_PACKAGES := xencontrol xenstore xencall xenforeignmemory xenevtchn xentoollog
XENTRACE_PACKAGES := $(XEN_PACKAGES) libzstd
XENTRAIL_PACKAGES := jansson libzstd libelf
PROGRAMS := $(BUILD)/xentrail $(BUILD)/xentrail-gen $(BUILD)/xentrace_format

ifeq ($(XEN),1)
XENTRAIL += $(COLLECTOR) $(call cli,snapshot)
XENTRAIL += $(wildcard dom0/cli/live/*.c) $(call cli,top top_output)
XENTRAIL += $(wildcard dom0/home/daemon/*.c) $(call cli,home sessions start stop watch)
XENTRAIL += $(wildcard dom0/pool/*.c) $(call cli,pool)
XENTRAIL += $(GUESTS) $(WIRE) $(ARCHIVING) $(wildcard dom0/home/nodes/*.c) \
	$(call cli,record_host host_options muster conductor vigil nodes errands)
XENTRAIL += $(wildcard dom0/home/breakpoints/*.c) $(call cli,break break_keep break_list attach)
XENTRAIL_PACKAGES += $(XEN_PACKAGES) xenvchan
PROGRAMS += $(BUILD)/xentrace
else
XENTRAIL += dom0/collect/output.c dom0/collect/target.c $(call cli,recover_without_xen)
endif

PLUGIN_FOLDER ?= $(PREFIX)/lib/xentrail/plugins
LANGUAGE += -DXT_PLUGIN_FOLDER=\"$(PLUGIN_FOLDER)\"

# It is optional, and has its own copy of the little that it uses, so xentrail exports nothing.
CTF_SOURCE := $(wildcard dom0/store/ctf_source/*.c) $(patsubst %,formats/base/%.c,arena buffer error)
SOURCE_PLUGINS := $(shell $(PKG_CONFIG) --exists babeltrace2 && echo $(BUILD)/plugins/sources/ctf.so)
LANGUAGE += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags babeltrace2))

# The viewer's page lies inside the program.
LANGUAGE += -DXT_PAGE_FILES=\"$(shell echo $(notdir $(PAGE)) | tr ' ' ,)\"
$(call objects,dom0/view/page_files.c): $(PAGE)

.PHONY: static install have-libraries
all: $(PROGRAMS) $(SOURCE_PLUGINS)
static: $(BUILD)/static/xentrace

have-libraries:
	@$(PKG_CONFIG) --short-errors --print-errors --exists $(XENTRAIL_PACKAGES) libxml-2.0 libmicrohttpd || { \
		echo 'Libraries are missing. On Debian, `make setup` installs them.' \
			'`make XEN=0` needs none of those of Xen.' >&2; exit 1; }

$(BUILD)/xentrail: $(call objects,$(XENTRAIL))
	$(LINK) $(call libraries,$(XENTRAIL_PACKAGES)) -ldl -lm

$(BUILD)/xentrace_format: $(call objects,$(XENTRACE_FORMAT))
	$(LINK) $(call libraries,libzstd)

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

install: $(PROGRAMS) $(SOURCE_PLUGINS)
	install -D -t $(DESTDIR)$(PREFIX)/bin $(PROGRAMS)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/xentrail dom0/analysis/include/xentrail/plugin.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/xentrail/clickhouse docs/clickhouse/*.sql
	install -d $(DESTDIR)$(PLUGIN_FOLDER)
	$(if $(SOURCE_PLUGINS),install -D -m 644 -t $(DESTDIR)$(PLUGIN_FOLDER)/sources $(SOURCE_PLUGINS))
