# Installing and packaging. Each folder's rules say which of its files go where.
UNITDIR ?= $(PREFIX)/lib/systemd/system
DOCDIR ?= $(PREFIX)/share/doc/xentrail
PRIVATE = $(PREFIX)/lib/xentrail
# Under /usr the drop-ins' names belong to Xen's packages, even to those that are yet to come.
DROP_IN_LINKS ?= $(if $(filter-out /usr /usr/ /,$(PREFIX)),1,0)
MAINTAINER ?= The xentrail authors <nobody@xentrail.invalid>

export DESTDIR MAINTAINER
PLACE = PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' VERSION=$(VERSION) dom0/package/place

place_completion = $(PLACE) copy $(PREFIX)/share/bash-completion/completions/$(1) \
	dom0/cli/completion.bash
place_units = $(if $(filter 1,$(XEN)),$(PLACE) template $(UNITDIR) $(1))

# man(1) looks in a folder called man beside each folder of PATH.
define place_drop_in
$(PLACE) link $(PRIVATE)/man/man1/$(1).1 ../../../../share/man/man1/xentrail-$(1).1
$(if $(filter 1,$(DROP_IN_LINKS)),$(PLACE) offer $(PREFIX)/bin/$(1) ../lib/xentrail/bin/$(1))
$(if $(filter 1,$(DROP_IN_LINKS)),$(PLACE) offer $(PREFIX)/share/man/man1/$(1).1 xentrail-$(1).1)

endef

.PHONY: install uninstall deb debs rpm
install: install-host install-lib install-development
	$(PLACE) data $(DOCDIR) LICENSE

uninstall:
	@$(PLACE) remove

DEB_CONTROLS := $(wildcard dom0/package/*.control guest-agent/package/*.control)
DEB_ROOT = $(BUILD)/deb/root/$*
DEB_LAYOUT = PREFIX=/usr PREFIXED=$(BUILD)/deb/prefixed PLUGIN_FOLDER=/usr/lib/xentrail/plugins \
	LIBDIR=/usr/lib/$(shell $(CC) -print-multiarch) UNITDIR=/lib/systemd/system \
	DOCDIR=/usr/share/doc/$* DROP_IN_LINKS=0

deb/xentrail: PART := install-host
deb/xentrail-agent: PART := install-agent
deb/libxentrail1: PART := install-lib-shared
deb/libxentrail-dev: PART := install-development

deb/%: all
	@rm -rf $(DEB_ROOT) $(BUILD)/deb/$*_*.deb
	@$(MAKE) --no-print-directory $(PART) $(DEB_LAYOUT) DESTDIR=$(DEB_ROOT)
	@VERSION=$(VERSION) dom0/package/make-deb $(filter %/$*.control,$(DEB_CONTROLS)) $(BUILD)/deb

debs: $(patsubst %.control,deb/%,$(notdir $(DEB_CONTROLS)))

refuse_without_xen = $(if $(filter 1,$(XEN)),,$(error `make $@` packages the collector; leave out XEN=0))

deb:
	$(refuse_without_xen)
	@tests/setup build deb
	@$(AGAIN) debs

rpm:
	$(refuse_without_xen)
	@tests/setup build rpm
	@$(AGAIN) static
	@VERSION=$(VERSION) dom0/package/make-rpm $(BUILD)/static $(BUILD)/rpm
