/* The library's life in a process: its providers, forks, and its own unloading. */
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "guest-agent/lib/listener.h"

static struct xt_library library = { .lock = PTHREAD_MUTEX_INITIALIZER };
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool is_disabled;

/* The program must not see that we ran. */
struct callers_state {
	int errno_value;
	int cancel_state;
};

static struct callers_state save_state(void)
{
	struct callers_state state = { errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
	return state;
}

static void restore_state(struct callers_state state)
{
	pthread_setcancelstate(state.cancel_state, NULL);
	errno = state.errno_value;
}

static void lock(void)
{
	pthread_mutex_lock(&library.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&library.lock);
}

/* A forked child may change its user, so it drops its parent's rings and gets its own. */
static void become_child(void)
{
	struct callers_state state = save_state();

	while (library.conns) {
		struct xt_session_conn *conn = library.conns;

		library.conns = conn->next;
		xt_session_conn_retire(conn, library.providers);
	}
	library.has_thread = false;
	library.is_listening = false;
	if (xt_rcu_restart() && library.providers) {
		library.is_forking = true;
		xt_listener_start(&library);
		xt_listener_await(&library);
		library.is_forking = false;
	}
	unlock();
	restore_state(state);
}

static void begin(void)
{
	const char *dirs = secure_getenv(XT_DIRS_VARIABLE);
	const char *disable = secure_getenv(XT_DISABLE_VARIABLE);

	is_disabled = (disable && *disable && strcmp(disable, "0") != 0) ||
		      pthread_atfork(lock, unlock, become_child);
	library.dirs = dirs && !is_disabled ? strdup(dirs) : NULL;
}

static void add_provider(struct xentrail_provider *provider)
{
	struct xentrail_provider **link = &library.providers;

	while (*link)
		link = &(*link)->next;
	*link = provider;
	provider->next = NULL;
	provider->state[XT_PROVIDER_SERIAL] = ++library.last_serial;
	if (!library.has_thread)
		xt_listener_start(&library);
	xt_listener_await(&library);
}

static bool is_usable(const struct xentrail_provider *provider)
{
	return !is_disabled && provider->version == XENTRAIL_TRACEPOINT_VERSION &&
	       provider->event_count;
}

void xentrail_register(struct xentrail_provider *provider)
{
	struct callers_state state = save_state();

	pthread_once(&once, begin);
	lock();
	if (is_usable(provider) && !provider->state[XT_PROVIDER_USERS]++)
		add_provider(provider);
	unlock();
	restore_state(state);
}

/* It makes no system call, since a program that ends may have forbidden itself any. */
void xentrail_unregister(struct xentrail_provider *provider)
{
	struct xentrail_provider **link = &library.providers;

	lock();
	while (*link && *link != provider)
		link = &(*link)->next;
	if (*link && !--provider->state[XT_PROVIDER_USERS]) {
		*link = provider->next;
		xt_routes_remove(provider, NULL);
	}
	unlock();
}

/* The shared library is never unloaded. The static one is, if it was linked into a plugin. */
#ifndef XT_SHARED_LIBRARY

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for our module's first byte */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

XENTRAIL_LAST void end(void)
{
	if ((uintptr_t)&__ehdr_start + __ehdr_start.e_phoff == getauxval(AT_PHDR))
		return;
	xt_listener_end(&library);
	free(library.dirs);
	library.dirs = NULL;
}

#endif
