#include "guest-agent/lib/include/xentrail/user.h"

#include <string.h>

#include "guest-agent/lib/protocol.h"

/* This model keeps it at one offset from every thread pointer. musl's dlopen() would refuse it. */
#ifdef __GLIBC__
#define BESIDE_THREAD __attribute__((tls_model("initial-exec")))
#else
#define BESIDE_THREAD
#endif

static _Thread_local char user[XENTRAIL_MAX_USER_BYTES + 1] BESIDE_THREAD;

/* That offset. It has its own section, since stripping keeps sections and removes symbols. */
static int64_t distance __attribute__((section(XT_USER_SECTION), used));

static void publish_distance(void)
{
#ifdef __x86_64__
	int64_t ours = (int64_t)((uintptr_t)user - (uintptr_t)__builtin_thread_pointer());

	if (!__atomic_load_n(&distance, __ATOMIC_RELAXED))
		__atomic_store_n(&distance, ours, __ATOMIC_RELAXED);
#endif
}

void xentrail_set_user(const char *name)
{
	size_t len = name ? strnlen(name, sizeof(user)) : 0;

	/* Cut short, it could be another user's. */
	if (len == sizeof(user))
		len = 0;
	if (len)
		memcpy(user, name, len);
	user[len] = '\0';
	publish_distance();
}
