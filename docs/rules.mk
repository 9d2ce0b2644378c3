.PHONY: install-manual
install: install-manual

install-manual:
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man1 $(wildcard docs/man/*.1)
