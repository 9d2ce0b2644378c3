/* Domains as users name them. */
#pragma once

#include "dom0/trace/trace.h"

/*
 * @text is a name, a UUID or a number, perhaps after HOST/. Of several that had a name on one host
 * it takes the last, with a note; but with @means_guest, none if they all have one UUID.
 */
int xt_trace_find_domain(const struct xt_trace *trace, const char *text, bool means_guest,
			 uint16_t *host, uint16_t *domain, struct xt_error *err);

struct xt_residence {
	uint16_t host;
	uint16_t domain;
};

/*
 * The hosts on which the guest with that name or UUID has been, under any name, in the order of
 * its arrivals. Returns how many; 0 unless @text means one guest.
 */
size_t xt_trace_follow_guest(const struct xt_trace *trace, const char *text,
			     struct xt_residence residences[XT_MAX_HOSTS]);
