# Copy this folder anywhere. It needs only the header that `make install` put under PREFIX.
PREFIX ?= /usr/local
CFLAGS ?= -O2 -Wall

wakers.so: wakers.c
	$(CC) $(CFLAGS) -I$(PREFIX)/include -fPIC -shared -o $@ $<
