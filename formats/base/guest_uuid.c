#include "formats/base/guest_uuid.h"

#include <string.h>

#define DESTROYED_PREFIX "deadbeef-dead-beef-dead-beef0000"

enum {
	UUID_BYTES = 36,
	/* A random UUID all but never has so many zeros at the start of its last group. */
	SERIAL_ZEROS = 8,
};

static bool is_whole(const char *uuid)
{
	return uuid && strlen(uuid) == UUID_BYTES && strspn(uuid, "0-") < XT_UUID_KEPT_BYTES;
}

static bool is_destroyed(const char *uuid)
{
	return is_whole(uuid) && strncmp(uuid, DESTROYED_PREFIX, strlen(DESTROYED_PREFIX)) == 0;
}

static bool is_migrating(const char *uuid)
{
	return is_whole(uuid) && (strcmp(uuid + XT_UUID_KEPT_BYTES, "000000000000") == 0 ||
				  strcmp(uuid + XT_UUID_KEPT_BYTES, "000000000001") == 0);
}

/* People number their guests, and number 1 is no receiver of number 2. */
static bool is_random(const char *uuid)
{
	return is_whole(uuid) && strspn(uuid + XT_UUID_KEPT_BYTES, "0") < SERIAL_ZEROS;
}

bool xt_uuid_is_temporary(const char *uuid)
{
	return is_migrating(uuid) || is_destroyed(uuid);
}

bool xt_uuid_may_be_one_guest(const char *a, const char *b)
{
	if (!a || !b || !*a)
		return false;
	if (strcmp(a, b) == 0)
		return true;
	return strncmp(a, b, XT_UUID_KEPT_BYTES) == 0 &&
	       (is_migrating(a) ? is_migrating(b) || is_random(b)
				: is_migrating(b) && is_random(a));
}

const char *xt_uuid_choose_lasting(const char *earlier, const char *later)
{
	if (strcmp(earlier ?: "", later ?: "") == 0)
		return later ?: "";
	if (is_destroyed(later))
		return earlier ?: "";
	if (!xt_uuid_may_be_one_guest(earlier, later))
		return NULL;
	return is_migrating(later) ? earlier : later;
}
