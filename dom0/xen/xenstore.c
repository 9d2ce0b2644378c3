#include "dom0/xen/xenstore.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <xen/io/xenbus.h>
#include <xenstore.h>

#include "formats/base/guest_uuid.h"
#include "formats/xenstore/watch.h"

struct xt_xenstore *xt_xenstore_open(void)
{
	/* libxenstore builds the socket's path in a static buffer. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	struct xs_handle *store = xs_open(0);
	pthread_mutex_unlock(&lock);
	return (struct xt_xenstore *)store;
}

void xt_xenstore_close(struct xt_xenstore *store)
{
	xs_close((struct xs_handle *)store);
}

char *xt_xenstore_read(struct xt_xenstore *store, const char *path_format, ...)
{
	char path[256];
	va_list arguments;

	if (!store)
		return NULL;
	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	return xs_read((struct xs_handle *)store, XBT_NULL, path, NULL);
}

char **xt_xenstore_list(struct xt_xenstore *store, const char *path, unsigned int *count)
{
	char **names =
		store ? xs_directory((struct xs_handle *)store, XBT_NULL, path, count) : NULL;

	*count = names ? *count : 0;
	return names;
}

/* The lowest id, from @from on, of a domain that has a folder; -1 if there is none. */
static long find_lowest_id(struct xt_xenstore *store, uint32_t from)
{
	unsigned int count = 0;
	long lowest = -1;

	char **ids = xt_xenstore_list(store, "/local/domain", &count);
	for (unsigned int i = 0; i < count; i++) {
		long id = strtol(ids[i], NULL, 10);

		if (id >= (long)from && id < UINT16_MAX && (lowest < 0 || id < lowest))
			lowest = id;
	}
	free(ids);
	return lowest;
}

int xt_xenstore_list_domain(struct xt_xenstore *store, struct xt_xen *xen, uint32_t from,
			    struct xt_domain *domain)
{
	int result = xt_domain_find(xen, from, domain);
	if (result != -ENOTSUP)
		return result;

	long id = find_lowest_id(store, from);
	if (id < 0)
		return -ENOENT;
	*domain = (struct xt_domain){ .id = id };
	char *path = xt_xenstore_read(store, "/local/domain/%ld/vm", id);
	if (path && strncmp(path, "/vm/", 4) == 0)
		snprintf(domain->uuid, sizeof(domain->uuid), "%s", path + 4);
	free(path);
	return 0;
}

void xt_xenstore_find_lasting_uuid(struct xt_xenstore *store, struct xt_domain *domain)
{
	/* The first is a receiver's, and the second a sender's. No guest can write either. */
	static const char *const keys[] = { "final-uuid", "origin-uuid" };

	for (size_t i = 0; i < XT_COUNT(keys) && xt_uuid_is_temporary(domain->uuid); i++) {
		char *uuid = xt_xenstore_read(store, "/vm/%s/%s", domain->uuid, keys[i]);

		if (xt_uuid_may_be_one_guest(domain->uuid, uuid))
			snprintf(domain->uuid, sizeof(domain->uuid), "%s", uuid);
		free(uuid);
	}
}

static long read_device_state(struct xt_xenstore *store, const char *path)
{
	char *text = xt_xenstore_read(store, "%s/state", path);
	long state = text ? strtol(text, NULL, 10) : XenbusStateUnknown;

	free(text);
	return state;
}

void xt_xenstore_find_connected_device(struct xt_xenstore *store, uint32_t domain,
				       char path[XT_DEVICE_PATH_BYTES])
{
	static const char *const kinds[] = { "vbd", "vif" };
	/* The guest can make any number of folders. */
	const unsigned int max_tried = 4;
	bool is_found = false;

	for (size_t i = 0; store && !is_found && i < XT_COUNT(kinds); i++) {
		int len = snprintf(path, XT_DEVICE_PATH_BYTES, "/local/domain/%u/device/%s", domain,
				   kinds[i]);
		unsigned int count = 0;
		char **ids = xt_xenstore_list(store, path, &count);

		for (unsigned int k = 0; !is_found && k < xt_min(count, max_tried); k++) {
			snprintf(path + len, XT_DEVICE_PATH_BYTES - len, "/%s", ids[k]);
			is_found = read_device_state(store, path) == XenbusStateConnected;
		}
		free(ids);
	}
	if (!is_found)
		*path = '\0';
}

bool xt_xenstore_is_device_closed(struct xt_xenstore *store, const char *path)
{
	return read_device_state(store, path) == XenbusStateClosed;
}

int xt_xenstore_watch_domains(void)
{
	return xt_xs_watch_open((const char *[]){ "@releaseDomain", "@introduceDomain", NULL });
}
