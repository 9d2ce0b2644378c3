/*
 * Access control for the viewer
 *
 * Every path begins with a random token. A cookie would also be sent to every other port of this
 * machine. Host must be an address or localhost, since another site's name can be made to lead
 * here; its port is free, since a tunnel may have another.
 */
#pragma once

#include "formats/base/error.h"

enum {
	XT_VIEW_TOKEN_DIGITS = 32,
};

struct xt_guard {
	char token[XT_VIEW_TOKEN_DIGITS + 1];
	const char *own_name; /* another name that the Host header may have */
};

int xt_guard_init(struct xt_guard *guard, const char *own_name, struct xt_error *err);

/* The headers may be NULL. Returns what follows "/TOKEN" in @path; or NULL, and why. */
const char *xt_guard_admit(const struct xt_guard *guard, const char *path, const char *host,
			   const char *origin, struct xt_error *err);

struct xt_address {
	char name[256];	  /* without an IPv6 address's brackets */
	const char *port; /* within the text; "" if it has none */
};

/* "NAME", "NAME:PORT" or "[IPV6]:PORT". Returns false for anything else. */
bool xt_address_split(const char *text, struct xt_address *address);
