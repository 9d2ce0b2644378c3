# libxentrail needs only libc, so `make lib CC=... AR=...` builds it for any machine.
LIB_SOURCES := $(wildcard guest-agent/lib/*.c)
LIB_HEADERS := $(wildcard guest-agent/lib/include/xentrail/*.h)
LIB_SONAME := libxentrail.so.1
LIBDIR ?= $(PREFIX)/lib
LIBRARIES := $(BUILD)/libxentrail.a $(BUILD)/libxentrail.so
VERSION := $(shell sed -n 's/.*define XT_VERSION "\(.*\)"/\1/p' formats/base/common.h)

# Without a PLT, no write is the first to need a symbol.
LIB_FLAGS := -fPIC -fvisibility=hidden -fno-plt

.PHONY: lib install-lib install-lib-shared install-lib-development
all lib: $(LIBRARIES)

$(BUILD)/obj/lib-static/%.o: %.c $(BUILD)/compile-command
	@mkdir -p $(@D)
	$(COMPILE) $(LIB_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/lib-shared/%.o: %.c $(BUILD)/compile-command
	@mkdir -p $(@D)
	$(COMPILE) $(LIB_FLAGS) -DXT_SHARED_LIBRARY -MMD -MP -c -o $@ $<

$(BUILD)/libxentrail.a: $(call objects,$(addprefix lib-static/,$(LIB_SOURCES)))
	rm -f $@ && $(AR) rcs $@ $^

# It has a thread, so it is never unloaded.
$(BUILD)/$(LIB_SONAME): $(call objects,$(addprefix lib-shared/,$(LIB_SOURCES))) guest-agent/lib/exports
	$(LINK) -shared -Wl,-soname,$(LIB_SONAME),-z,nodelete,--version-script=guest-agent/lib/exports

$(BUILD)/libxentrail.so: $(BUILD)/$(LIB_SONAME)
	ln -sf $(LIB_SONAME) $@

install-lib: install-lib-shared install-lib-development

install-lib-shared: $(BUILD)/$(LIB_SONAME)
	$(PLACE) data $(LIBDIR) $<

install-lib-development: $(BUILD)/libxentrail.a
	$(PLACE) data $(LIBDIR) $<
	$(PLACE) link $(LIBDIR)/libxentrail.so $(LIB_SONAME)
	$(PLACE) data $(PREFIX)/include/xentrail $(LIB_HEADERS)
	$(PLACE) template $(LIBDIR)/pkgconfig guest-agent/lib/xentrail.pc.in
