#include "guest-agent/agent/xs_handshake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/wire/keys.h"
#include "formats/xenstore/watch.h"
#include "guest-agent/agent/config.h"

/* The parents of the keys in keys.h. */
#define OUR_DIR "data/xentrail"
#define HOMES_DIR "xentrail"

int xt_xs_handshake_open(struct xs_handle **store, struct xt_error *err)
{
	*store = xs_open(0);
	return *store ? 0
		      : XT_FAIL(err, ENODEV, "no-xen",
				"cannot reach xenstore: %m; run as root in a Xen domain");
}

int xt_xs_handshake_watch(int *fd, struct xt_error *err)
{
	*fd = xt_xs_watch_open((const char *[]){ HOMES_DIR, NULL });
	return *fd < 0 ? XT_FAIL_ERRNO(err, "no-xen", "cannot watch xenstore") : 0;
}

/* Returns the id at @key, @absent if there is no such key, or XT_NO_HOME. */
static int read_domid(struct xs_handle *store, const char *key, int absent)
{
	unsigned int len = 0;
	char *text = xs_read(store, XBT_NULL, key, &len);

	if (!text)
		return errno == ENOENT ? absent : XT_NO_HOME;

	uint64_t id = 0;
	bool is_valid = strlen(text) == len && xt_parse_decimal(text, XT_MAX_DOMID, &id);
	free(text);
	return is_valid ? (int)id : XT_NO_HOME;
}

int xt_xs_handshake_find_home(struct xs_handle *store)
{
	return read_domid(store, XT_KEY_OF_HOME, 0);
}

/* Only dom0 has no key "domid". */
int xt_xs_handshake_find_self(struct xs_handle *store)
{
	return read_domid(store, "domid", 0);
}

int xt_xs_handshake_publish(struct xs_handle *store, const char *info, int home,
			    struct xt_error *err)
{
	int self = xt_xs_handshake_find_self(store);
	struct xs_permissions readers[] = { { self, XS_PERM_NONE }, { home, XS_PERM_READ } };
	unsigned int count = home > 0 && home != self ? 2 : 1;

	if (!xs_mkdir(store, XBT_NULL, XT_KEY_OF_CHANNELS) ||
	    !xs_set_permissions(store, XBT_NULL, OUR_DIR, readers, count) ||
	    !xs_set_permissions(store, XBT_NULL, XT_KEY_OF_CHANNELS, readers, count) ||
	    !xs_write(store, XBT_NULL, XT_KEY_OF_INFO, info, strlen(info)) ||
	    !xs_set_permissions(store, XBT_NULL, XT_KEY_OF_INFO, readers, count))
		return XT_FAIL_ERRNO(err, "no-xen", "cannot write %s in xenstore", XT_KEY_OF_INFO);
	return 0;
}

bool xt_xs_handshake_has_info(struct xs_handle *store)
{
	unsigned int len = 0;
	char *info = xs_read(store, XBT_NULL, XT_KEY_OF_INFO, &len);
	bool has_info = info;

	free(info);
	return has_info;
}

void xt_xs_handshake_leave(struct xs_handle *store)
{
	xs_rm(store, XBT_NULL, XT_KEY_OF_INFO);
	xs_rm(store, XBT_NULL, XT_KEY_OF_CHANNELS);
}

char **xt_xs_handshake_list_calls(struct xs_handle *store, unsigned int *count)
{
	char **names = xs_directory(store, XBT_NULL, XT_KEY_OF_CALLS, count);

	*count = names ? *count : 0;
	return names;
}

bool xt_xs_handshake_is_token(const char *name)
{
	size_t skipped = *name == XT_PING_LETTER;

	return skipped + strspn(name + skipped, "0123456789abcdef") == XT_TOKEN_DIGITS &&
	       !name[XT_TOKEN_DIGITS];
}

struct xt_label xt_xs_handshake_channel_path(const char *token)
{
	struct xt_label path;

	snprintf(path.text, sizeof(path.text), XT_KEY_OF_CHANNELS "/%s", token);
	return path;
}

void xt_xs_handshake_refuse(struct xs_handle *store, const char *token, const struct xt_error *why)
{
	char path[2 * sizeof(struct xt_label)];
	char text[sizeof(*why) + 1];

	snprintf(path, sizeof(path), "%s/" XT_KEY_OF_REFUSAL,
		 xt_xs_handshake_channel_path(token).text);
	snprintf(text, sizeof(text), "%s %s", why->tag, why->text);
	xs_write(store, XBT_NULL, path, text, strlen(text));
}

void xt_xs_handshake_remove_channel(struct xs_handle *store, const char *token)
{
	xs_rm(store, XBT_NULL, xt_xs_handshake_channel_path(token).text);
}
