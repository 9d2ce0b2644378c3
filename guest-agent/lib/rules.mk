# libxentrail needs only libc, so `make lib CC=... AR=...` builds it for any machine.
LIB_SOURCES := $(wildcard guest-agent/lib/*.c)
LIB_HEADERS := $(wildcard guest-agent/lib/include/xentrail/*.h)
LIB_SONAME := libxentrail.so.1
LIBDIR ?= $(PREFIX)/lib
LIBRARIES := $(BUILD)/libxentrail.a $(BUILD)/libxentrail.so
VERSION := $(shell sed -n 's/.*define XT_VERSION "\(.*\)"/\1/p' formats/base/common.h)

# Without a PLT, no write is the first to need a symbol.
LIB_FLAGS := -fPIC -fvisibility=hidden -fno-plt

.PHONY: lib install-lib
all lib: $(LIBRARIES)
install: install-lib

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

install-lib: $(LIBRARIES)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/xentrail $(LIB_HEADERS)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/libxentrail.a $(BUILD)/$(LIB_SONAME)
	ln -sf $(LIB_SONAME) $(DESTDIR)$(LIBDIR)/libxentrail.so
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
		guest-agent/lib/xentrail.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/xentrail.pc
	chmod 644 $(DESTDIR)$(LIBDIR)/pkgconfig/xentrail.pc
