/*
 * xenstore. Any call may wait for ever on a host whose xenstored is sick, which is just when
 * people trace, so keep them off threads that must stay responsive. One thread to a handle.
 */
#pragma once

#include "dom0/xen/domain.h"

enum {
	XT_DEVICE_PATH_BYTES = 64,
};

struct xt_xenstore;

struct xt_xenstore *xt_xenstore_open(void);	   /* or NULL, with errno set */
void xt_xenstore_close(struct xt_xenstore *store); /* accepts NULL */

/* A node's value, for the caller to free; NULL if there is none, or no @store. */
XT_PRINTF(2, 3) char *xt_xenstore_read(struct xt_xenstore *store, const char *path_format, ...);

/* The names in a folder, which the caller frees as one block; or NULL, and *@count is 0. */
char **xt_xenstore_list(struct xt_xenstore *store, const char *path, unsigned int *count);

/* As xt_domain_find(). Where Xen's list cannot be read, @store has the id and the UUID. */
int xt_xenstore_list_domain(struct xt_xenstore *store, struct xt_xen *xen, uint32_t from,
			    struct xt_domain *domain);

/* If xapi is migrating @domain, give it the UUID of its guest in place of the temporary one. */
void xt_xenstore_find_lasting_uuid(struct xt_xenstore *store, struct xt_domain *domain);

/* The folder of a disk or, failing that, an interface that @domain has connected; or empty. */
void xt_xenstore_find_connected_device(struct xt_xenstore *store, uint32_t domain,
				       char path[XT_DEVICE_PATH_BYTES]);
bool xt_xenstore_is_device_closed(struct xt_xenstore *store, const char *path);

/* A watch (see watch.h) that fires whenever a domain appears, shuts down or goes; or -1. */
int xt_xenstore_watch_domains(void);
