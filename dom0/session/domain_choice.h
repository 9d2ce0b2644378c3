/*
 * The domains that --domain chooses
 *
 * An id stands for one domain. A name stands for whichever has it, so a guest is followed through
 * a reboot, from the moment at which the domain watcher sees its new domain.
 */
#pragma once

#include <pthread.h>

#include "dom0/collect/domain_filter.h"
#include "dom0/xen/xen.h"

/* Start it with an eventfd of -1, and zero the rest. */
struct xt_domain_choice {
	const char *list; /* borrowed */
	int event_fd;	  /* signalled when the set changes */
	pthread_mutex_t lock;
	struct xt_domain_set set;
};

/* Find the domains of @list, which has commas between. A name may wait for xenstore. */
int xt_domain_choice_resolve(struct xt_domain_choice *choice, const char *list, struct xt_xen *xen,
			     struct xt_error *err);

/* For xt_domain_watch_options.counted. */
void xt_domain_choice_update(void *context, uint32_t id, const char *name, bool is_present);

/* The set as it is now. It silences the eventfd. */
struct xt_domain_set xt_domain_choice_read(struct xt_domain_choice *choice);
