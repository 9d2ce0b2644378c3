/*
 * The domains that --domain chooses
 *
 * An id stands for one domain. A name or a UUID stands for whichever has it, so a guest is followed
 * through a reboot, from the moment at which the domain watcher sees its new domain.
 */
#pragma once

#include <pthread.h>

#include "dom0/collect/domain_filter.h"
#include "dom0/xen/xen.h"
#include "formats/base/domain_match.h"

/* Start it with an eventfd of -1, and zero the rest. */
struct xt_domain_choice {
	int event_fd; /* signalled when the set changes */
	pthread_mutex_t lock;
	struct xt_words words;
	struct xt_domain_set set;
};

/* Find the domains of @lists, with a list on each line. A name may wait for xenstore. */
int xt_domain_choice_resolve(struct xt_domain_choice *choice, const char *lists, struct xt_xen *xen,
			     struct xt_error *err);
void xt_domain_choice_release(struct xt_domain_choice *choice);

/* For xt_domain_watch_options.counted. */
void xt_domain_choice_update(void *context, const struct xt_domain_ref *domain, bool is_present);

/* The set as it is now. It silences the eventfd. */
struct xt_domain_set xt_domain_choice_read(struct xt_domain_choice *choice);
