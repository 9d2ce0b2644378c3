AGENT_MANUAL := $(wildcard docs/man/xentrail-agent*.[1-8])
DEVELOPMENT_MANUAL := $(wildcard docs/man/xentrail-gen.1 docs/man/*.3)
# The drop-ins' pages go with the drop-ins.
HOST_MANUAL := $(filter-out $(AGENT_MANUAL) $(DEVELOPMENT_MANUAL) docs/man/xentrace%, \
	$(wildcard docs/man/*.[1-8]))

.PHONY: install-manual install-host-manual install-agent-manual install-development-manual
install-manual: install-host-manual install-agent-manual install-development-manual

install-host-manual:
	$(PLACE) manual $(PREFIX)/share/man $(HOST_MANUAL)
	$(PLACE) copy $(PREFIX)/share/man/man1/xentrail-xentrace.1 docs/man/xentrace.1
	$(PLACE) copy $(PREFIX)/share/man/man1/xentrail-xentrace_format.1 docs/man/xentrace_format.1
	$(PLACE) data $(DOCDIR) README.md
	$(PLACE) data $(DOCDIR)/docs $(wildcard docs/*.md docs/*.png)

install-agent-manual:
	$(PLACE) manual $(PREFIX)/share/man $(AGENT_MANUAL)

install-development-manual:
	$(PLACE) manual $(PREFIX)/share/man $(DEVELOPMENT_MANUAL)
	$(PLACE) data $(DOCDIR)/examples/plugin docs/example-plugin/Makefile \
		$(wildcard docs/example-plugin/*.c docs/example-plugin/*.js)
