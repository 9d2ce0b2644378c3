#include "guest-agent/agent/meeting.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xenstore.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/wire/keys.h"
#include "guest-agent/agent/config.h"

/* The parents of the keys in keys.h. */
#define OUR_FOLDER "data/xentrail"
#define HOMES_FOLDER "xentrail"

enum {
	WATCH_TRIES = 100,
};

struct watcher {
	struct xs_handle *store;
	int bell;
};

int xt_meeting_open(struct xs_handle **store, struct xt_error *err)
{
	*store = xs_open(0);
	return *store ? 0 : XT_FAIL_ERRNO(err, "no-xen", "cannot reach xenstore");
}

void xt_meeting_close(struct xs_handle *store)
{
	if (store)
		xs_close(store);
}

static void *watch(void *context)
{
	const struct watcher *watcher = context;

	for (;;) {
		unsigned int count;
		char **event = xs_read_watch(watcher->store, &count);

		/* xenstored has gone. We cannot tell for how long, and must not spin. */
		if (!event)
			xt_sleep_ns(XT_NS_PER_S);
		free(event);
		xt_bell_ring(watcher->bell);
	}
	return NULL;
}

/* The static libxenstore fails, and hangs up, if the watch's first event overtakes the answer. */
static int open_watching(struct xs_handle **store, struct xt_error *err)
{
	for (int tries = 1; xt_meeting_open(store, err) == 0; tries++) {
		if (xs_watch(*store, HOMES_FOLDER, "home"))
			return 0;
		if (errno != EINVAL || tries == WATCH_TRIES)
			return XT_FAIL_ERRNO(err, "no-xen", "cannot watch xenstore");
		xt_meeting_close(*store);
	}
	return -ENODEV;
}

int xt_meeting_watch(int bell, struct xt_error *err)
{
	struct watcher *watcher = calloc(1, sizeof(*watcher));
	pthread_t thread;

	if (!watcher)
		return XT_FAIL_MEMORY(err);
	watcher->bell = bell;

	int result = open_watching(&watcher->store, err);
	if (!result && (errno = pthread_create(&thread, NULL, watch, watcher)))
		result = XT_FAIL_ERRNO(err, "no-xen", "cannot watch xenstore");
	if (result) {
		xt_meeting_close(watcher->store);
		free(watcher);
	}
	return result;
}

/* Returns the id at @key, @absent if there is no such key, or XT_NO_HOME. */
static int read_domid(struct xs_handle *store, const char *key, int absent)
{
	unsigned int len = 0;
	char *text = xs_read(store, XBT_NULL, key, &len);

	if (!text)
		return errno == ENOENT ? absent : XT_NO_HOME;

	uint64_t id =
		len && strspn(text, "0123456789") == len ? strtoull(text, NULL, 10) : UINT64_MAX;
	free(text);
	return id <= XT_MAX_DOMID ? (int)id : XT_NO_HOME;
}

int xt_meeting_find_home(struct xs_handle *store)
{
	return read_domid(store, XT_KEY_OF_HOME, 0);
}

int xt_meeting_show_card(struct xs_handle *store, const char *card, int home, struct xt_error *err)
{
	/* Only dom0 can lack the key. */
	int self = read_domid(store, "domid", 0);
	struct xs_permissions readers[] = { { self, XS_PERM_NONE }, { home, XS_PERM_READ } };
	unsigned int count = home > 0 && home != self ? 2 : 1;

	if (!xs_mkdir(store, XBT_NULL, XT_KEY_OF_CHANNELS) ||
	    !xs_set_permissions(store, XBT_NULL, OUR_FOLDER, readers, count) ||
	    !xs_set_permissions(store, XBT_NULL, XT_KEY_OF_CHANNELS, readers, count) ||
	    !xs_write(store, XBT_NULL, XT_KEY_OF_CARD, card, strlen(card)) ||
	    !xs_set_permissions(store, XBT_NULL, XT_KEY_OF_CARD, readers, count))
		return XT_FAIL_ERRNO(err, "no-xen", "cannot write %s in xenstore", XT_KEY_OF_CARD);
	return 0;
}

bool xt_meeting_has_card(struct xs_handle *store)
{
	unsigned int len = 0;
	char *card = xs_read(store, XBT_NULL, XT_KEY_OF_CARD, &len);
	bool has_card = card;

	free(card);
	return has_card;
}

void xt_meeting_leave(struct xs_handle *store)
{
	xs_rm(store, XBT_NULL, XT_KEY_OF_CARD);
	xs_rm(store, XBT_NULL, XT_KEY_OF_CHANNELS);
}

char **xt_meeting_list_calls(struct xs_handle *store, unsigned int *count)
{
	char **names = xs_directory(store, XBT_NULL, XT_KEY_OF_CALLS, count);

	*count = names ? *count : 0;
	return names;
}

bool xt_meeting_is_token(const char *name)
{
	return strspn(name, "0123456789abcdef") == XT_TOKEN_DIGITS && !name[XT_TOKEN_DIGITS];
}

struct xt_label xt_meeting_channel_path(const char *token)
{
	struct xt_label path;

	snprintf(path.text, sizeof(path.text), XT_KEY_OF_CHANNELS "/%s", token);
	return path;
}

void xt_meeting_refuse(struct xs_handle *store, const char *token, const struct xt_error *why)
{
	char path[2 * sizeof(struct xt_label)];
	char text[sizeof(*why) + 1];

	snprintf(path, sizeof(path), "%s/" XT_KEY_OF_REFUSAL, xt_meeting_channel_path(token).text);
	snprintf(text, sizeof(text), "%s %s", why->tag, why->text);
	xs_write(store, XBT_NULL, path, text, strlen(text));
}

void xt_meeting_remove_channel(struct xs_handle *store, const char *token)
{
	xs_rm(store, XBT_NULL, xt_meeting_channel_path(token).text);
}
