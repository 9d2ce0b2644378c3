/* Domains as users name them. */
#pragma once

#include "dom0/trace/trace.h"

/*
 * @text is a name, a UUID or a number, perhaps after HOST/. It fails for the name of twins. Of
 * domains that had a name in turn it takes the last, with a note; with @means_guest, there is no
 * note if they all have one UUID.
 */
int xt_trace_find_domain(const struct xt_trace *trace, const char *text, bool means_guest,
			 uint16_t *host, uint16_t *domain, struct xt_error *err);

/* For a filter, which chooses all that have @name: a note if there are none, or twins. */
void xt_trace_check_domain_name(const struct xt_trace *trace, const char *name);

/* Fail if @name means several guests among one host's nodes. */
int xt_trace_check_node_twins(const struct xt_trace *trace, const char *name, struct xt_error *err);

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
