#include "dom0/xen/xenstore.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <xenstore.h>

#include "formats/base/io.h"

struct xt_xenstore *xt_xenstore_open(void)
{
	return (struct xt_xenstore *)xs_open(0);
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

long xt_xenstore_find_domain(struct xt_xenstore *store, uint32_t from)
{
	unsigned int count = 0;
	long lowest = -1;

	if (!store)
		return -1;
	char **ids = xs_directory((struct xs_handle *)store, XBT_NULL, "/local/domain", &count);
	for (unsigned int i = 0; ids && i < count; i++) {
		long id = strtol(ids[i], NULL, 10);

		if (id >= (long)from && id < UINT16_MAX && (lowest < 0 || id < lowest))
			lowest = id;
	}
	free(ids);
	return lowest;
}

static void *ring_on_changes(void *argument)
{
	int bell = *(int *)argument;
	struct xs_handle *store = xs_open(0);
	unsigned int count;
	char **event;

	free(argument);
	if (store && xs_watch(store, "@introduceDomain", "xentrail") &&
	    xs_watch(store, "@releaseDomain", "xentrail")) {
		while ((event = xs_read_watch(store, &count))) {
			free(event);
			xt_bell_ring(bell);
		}
	}
	xs_close(store);
	return NULL;
}

int xt_xenstore_watch_domains(void)
{
	pthread_t thread;
	int *argument = malloc(sizeof(*argument));
	int bell = xt_bell_create();

	if (argument && bell >= 0) {
		*argument = bell;
		if (pthread_create(&thread, NULL, ring_on_changes, argument) == 0) {
			pthread_detach(thread);
			return bell;
		}
	}
	free(argument);
	xt_close(&bell);
	return -1;
}
