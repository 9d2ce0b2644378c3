#include "dom0/debug/lb_route.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/debug/haproxy.h"
#include "dom0/session/list.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define DIRECTORY XT_RUNTIME_DIR "/routes"
#define OWN_FILE xt_session_label(NULL, getpid()).text
#define HOOK_TIMEOUT_NS (20 * XT_NS_PER_S)
#define HOOK_CHECK_NS (10 * XT_NS_PER_MS)

enum {
	FILE_VERSION = 1,
};

/* A route's file holds key/value pairs, and is named after its process's id. */
struct route_file {
	char name[32];
	bool is_alive;
	struct xt_kv item;
	struct xt_lb_route route;
};

static int await_hook(const char *hook, pid_t pid, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + HOOK_TIMEOUT_NS;
	int status = -1;

	while (waitpid(pid, &status, WNOHANG) == 0) {
		if (xt_monotonic_ns() >= deadline_ns) {
			kill(-pid, SIGKILL);
			waitpid(pid, NULL, 0);
			return XT_FAIL(err, ETIME, "route-failed",
				       "the hook %.300s took more than %s", hook,
				       xt_format_duration(HOOK_TIMEOUT_NS).text);
		}
		xt_sleep_ns(HOOK_CHECK_NS);
	}
	if (status)
		return XT_FAIL(err, EIO, "route-failed", "the hook %.300s ended with status %d",
			       hook, xt_shell_status(status));
	return 0;
}

static int run_hook(const struct xt_lb_route *route, const char *verb, struct xt_error *err)
{
	const char *const words[] = { route->hook, verb, route->user, route->server, NULL };
	static const struct xt_spawn how = {
		.has_own_group = true,
		.placed = XT_FDS(XT_DEV_NULL, STDERR_FILENO, STDERR_FILENO),
	};

	/* A command that only sweeps has not taken its signals, and may have this one ignored. */
	signal(SIGCHLD, SIG_DFL);

	pid_t pid = xt_spawn(&how, route->hook, words);
	return pid < 0 ? XT_FAIL_ERRNO(err, "route-failed", "cannot run the hook %.300s",
				       route->hook)
		       : await_hook(route->hook, pid, err);
}

/* Remove only an entry that is still ours. If HAProxy has ended, the entry went with it. */
static int remove_route(const struct xt_lb_route *route, struct xt_error *err)
{
	struct xt_haproxy_entry entry;

	if (route->hook)
		return run_hook(route, "remove", err);

	int result = xt_haproxy_look_up(route->haproxy, route->map, route->user, &entry, err);
	if (!result && strcmp(entry.server, route->server) == 0)
		result = xt_haproxy_change(route->haproxy, route->map, route->user, NULL, err);
	return result == -ECONNREFUSED ? 0 : result;
}

static int end_drain(const struct xt_lb_route *route, struct xt_error *err)
{
	if (!route->drains)
		return 0;
	if (route->hook)
		return run_hook(route, "undrain", err);

	int result =
		xt_haproxy_drain(route->haproxy, route->server, route->backends ?: "", false, err);
	return result == -ECONNREFUSED ? 0 : result;
}

/* While it is open, no other process changes a route. */
static DIR *lock_dir(void)
{
	DIR *dir = opendir(DIRECTORY);

	if (dir)
		flock(dirfd(dir), LOCK_EX);
	return dir;
}

static bool read_route_file(DIR *dir, const char *name, struct route_file *file)
{
	int fd = *name == '.' ? -1 : openat(dirfd(dir), name, O_RDONLY | O_CLOEXEC);
	struct xt_kv *item = &file->item;
	uint8_t *space = fd >= 0 ? xt_buffer_reserve(&item->pairs, XT_KV_MAX_BYTES) : NULL;
	ssize_t len = space ? read(fd, space, XT_KV_MAX_BYTES) : 0;
	uint64_t version = 0;

	item->pairs.len = len > 0 && !space[len - 1] ? len : 0;
	snprintf(file->name, sizeof(file->name), "%.31s", name);
	file->is_alive = flock(fd, LOCK_SH | LOCK_NB) != 0;
	xt_close(&fd);
	file->route = (struct xt_lb_route){
		xt_kv_borrow_text(item, "haproxy"),
		xt_kv_borrow_text(item, "map"),
		xt_kv_borrow_text(item, "hook"),
		xt_kv_borrow_text(item, "user"),
		xt_kv_borrow_text(item, "server"),
		xt_kv_borrow_text(item, "drained"),
		(char *)xt_kv_borrow_text(item, "drained"),
	};

	const struct xt_lb_route *route = &file->route;
	return xt_kv_get_number(item, "version", &version) && version == FILE_VERSION &&
	       route->user && route->server && (route->hook || (route->haproxy && route->map));
}

/* Start @file zeroed. It is released at the end, which gives false. */
static bool next_route_file(DIR *dir, struct route_file *file)
{
	xt_kv_release(&file->item);
	for (struct dirent *entry; (entry = readdir(dir));) {
		if (read_route_file(dir, entry->d_name, file))
			return true;
		xt_kv_release(&file->item);
	}
	return false;
}

static bool are_equal(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "") == 0;
}

static bool routes_same_user(const struct xt_lb_route *route, const struct xt_lb_route *other)
{
	return are_equal(other->map, route->map) && are_equal(other->user, route->user);
}

static bool drains_same_server(const struct xt_lb_route *route, const struct xt_lb_route *other)
{
	return other->drains && are_equal(other->server, route->server);
}

/* Whether a living process has a route at the same balancer that @matches. Release @rival. */
static bool find_rival(const struct xt_lb_route *route,
		       bool (*matches)(const struct xt_lb_route *, const struct xt_lb_route *),
		       struct route_file *rival)
{
	DIR *dir = opendir(DIRECTORY);
	const struct xt_lb_route *other = &rival->route;
	bool is_found = false;

	while (dir && !is_found && next_route_file(dir, rival))
		is_found = rival->is_alive && are_equal(other->haproxy, route->haproxy) &&
			   are_equal(other->hook, route->hook) && matches(route, other);
	if (dir)
		closedir(dir);
	return is_found;
}

/* Its file stays if it fails, for the next to try. */
static int retire(DIR *dir, const char *name, const struct xt_lb_route *route, struct xt_error *err)
{
	struct route_file rival = { 0 };
	bool is_route_shared = find_rival(route, routes_same_user, &rival);
	bool is_drain_shared = find_rival(route, drains_same_server, &rival);

	xt_kv_release(&rival.item);
	if (!is_drain_shared && end_drain(route, err)) {
		xt_error_prefix(err, "%s may still be drained", route->server);
		return -EIO;
	}
	if (!is_route_shared && remove_route(route, err)) {
		xt_error_prefix(err, "the requests of %s may still go to %s", route->user,
				route->server);
		return -EIO;
	}
	unlinkat(dirfd(dir), name, 0);
	return 0;
}

void xt_lb_routes_sweep(const struct xt_notes *notes)
{
	DIR *dir = lock_dir();
	struct route_file file = { 0 };
	struct xt_error err;

	while (dir && next_route_file(dir, &file)) {
		if (file.is_alive)
			continue;
		if (retire(dir, file.name, &file.route, &err))
			notes->deliver(notes->context, &err);
		else
			xt_note(notes, "route-stale",
				"cleared the route of %s to %s, which breakpoint %s had left behind",
				file.route.user, file.route.server, file.name);
	}
	if (dir)
		closedir(dir);
}

static int check_free(const struct xt_lb_route *route, struct xt_error *err)
{
	struct xt_haproxy_entry entry = { "" };
	struct route_file rival = { 0 };
	int result = 0;

	if (find_rival(route, routes_same_user, &rival)) {
		if (!are_equal(rival.route.server, route->server))
			result = XT_FAIL(
				err, EBUSY, "route-taken",
				"breakpoint %s sends the requests of %s to %s; delete it, or give this one --no-route",
				rival.name, route->user, rival.route.server);
	} else if (!route->hook) {
		result = xt_haproxy_check_word(route->user, err)
				 ?: xt_haproxy_check_word(route->server, err)
				 ?: xt_haproxy_check_word(route->map, err)
				 ?: xt_haproxy_check_server(route->haproxy, route->server, err)
				 ?: xt_haproxy_look_up(route->haproxy, route->map, route->user,
						       &entry, err);
	}
	xt_kv_release(&rival.item);
	if (!result && *entry.server)
		return XT_FAIL(
			err, EBUSY, "route-taken",
			"the map %.200s already sends %s to %s, and no breakpoint here did that; remove the entry, or give --no-route",
			route->map, route->user, entry.server);
	return result;
}

/* A drain that an administrator has made is left alone. One of another breakpoint is ours too. */
static int choose_backends(struct xt_lb_route *route, struct xt_error *err)
{
	struct xt_buffer backends = { 0 };
	struct route_file rival = { 0 };
	int result = 0;

	if (!route->drains)
		return 0;
	if (find_rival(route, drains_same_server, &rival))
		xt_buffer_printf(&backends, "%s", rival.route.backends);
	else if (!route->hook)
		result = xt_haproxy_list_backends(route->haproxy, route->server, &backends, err);
	route->backends = strdup(xt_buffer_borrow_text(&backends));
	if (!result && (backends.failed || !route->backends))
		result = XT_FAIL_MEMORY(err);
	xt_kv_release(&rival.item);
	xt_buffer_release(&backends);
	return result;
}

static int write_route_file(DIR *dir, struct xt_lb_route *route, struct xt_error *err)
{
	const char *const pairs[][2] = {
		{ "haproxy", route->haproxy }, { "map", route->map },
		{ "hook", route->hook },       { "user", route->user },
		{ "server", route->server },   { "drained", route->backends },
	};
	struct xt_kv item = { 0 };

	xt_kv_add_number(&item, "version", FILE_VERSION);
	for (size_t i = 0; i < XT_COUNT(pairs); i++) {
		if (pairs[i][1])
			xt_kv_add_text(&item, pairs[i][0], pairs[i][1]);
	}
	route->file = openat(dirfd(dir), OWN_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	route->is_claimed = route->file >= 0 && flock(route->file, LOCK_EX) == 0 &&
			    xt_write_all(route->file, item.pairs.data, item.pairs.len) == 0;
	xt_kv_release(&item);
	if (route->is_claimed)
		return 0;
	xt_close(&route->file);
	return XT_FAIL_ERRNO(err, "write-failed", "cannot write in " DIRECTORY);
}

/* It keeps none of our files, or a pipe's reader would wait for it. */
static void start_sweeper(void)
{
	char path[sizeof(DIRECTORY) + sizeof(struct xt_session_label)];

	snprintf(path, sizeof(path), DIRECTORY "/%s", OWN_FILE);
	if (xt_fork(&(struct xt_spawn){ .name = "xentrail-route",
					.has_own_session = true,
					.placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL, XT_DEV_NULL) }))
		return;
	flock(open(path, O_RDONLY | O_CLOEXEC), LOCK_SH);
	xt_lb_routes_sweep(&xt_no_notes);
	_exit(0);
}

int xt_lb_route_claim(struct xt_lb_route *route, struct xt_error *err)
{
	mkdir(XT_RUNTIME_DIR, 0700);
	mkdir(DIRECTORY, 0700);

	DIR *dir = lock_dir();
	if (!dir)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open " DIRECTORY);

	int result = check_free(route, err) ?: choose_backends(route, err) ?: write_route_file(dir, route, err);
	closedir(dir);
	if (!result)
		start_sweeper();
	return result;
}

int xt_lb_route_renew(const struct xt_lb_route *route, struct xt_error *err)
{
	struct xt_haproxy_entry entry;

	if (!route->is_claimed || route->hook)
		return 0;

	DIR *dir = lock_dir();
	int result = xt_haproxy_look_up(route->haproxy, route->map, route->user, &entry, err);
	if (!result && !*entry.server)
		result = xt_haproxy_change(route->haproxy, route->map, route->user, route->server,
					   err)
				 ?: 1;
	else if (!result && strcmp(entry.server, route->server) != 0)
		result = XT_FAIL(err, EBUSY, "route-taken", "somebody has sent %s to %s instead",
				 route->user, entry.server);
	if (dir)
		closedir(dir);
	return result;
}

int xt_lb_route_drain(const struct xt_lb_route *route, struct xt_error *err)
{
	if (!route->is_claimed || !route->drains)
		return 0;
	if (route->hook)
		return run_hook(route, "drain", err);

	DIR *dir = lock_dir();
	int result = xt_haproxy_drain(route->haproxy, route->server, route->backends, true, err);
	if (dir)
		closedir(dir);
	return result > 0 ? 1 : result;
}

int xt_lb_route_open(const struct xt_lb_route *route, struct xt_error *err)
{
	int result = route->is_claimed && route->hook ? run_hook(route, "add", err)
						      : xt_lb_route_renew(route, err);

	return result < 0 ? result : 0;
}

int xt_lb_route_close(struct xt_lb_route *route, struct xt_error *err)
{
	if (!route->is_claimed)
		return 0;

	DIR *dir = lock_dir();
	route->is_claimed = false;
	xt_close(&route->file);
	if (!dir)
		return end_drain(route, err) ?: remove_route(route, err);

	int result = retire(dir, OWN_FILE, route, err);
	closedir(dir);
	return result;
}
