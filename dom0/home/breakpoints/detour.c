#include "dom0/home/breakpoints/detour.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/home/breakpoints/haproxy.h"
#include "dom0/home/runtime.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/item.h"

#define FOLDER XT_RUNTIME_FOLDER "/routes"
#define HOOK_PATIENCE_NS (20 * XT_NS_PER_S)
#define HOOK_CHECK_NS (10 * XT_NS_PER_MS)

enum {
	FILE_VERSION = 1,
};

/* A detour as a file has it. The file is an item's pairs, and is called by its process's id. */
struct written {
	char name[32];
	bool is_alive;
	struct xt_item item;
	struct xt_detour detour;
};

static int await_hook(const char *hook, pid_t pid, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + HOOK_PATIENCE_NS;
	int status = -1;

	while (waitpid(pid, &status, WNOHANG) == 0) {
		if (xt_monotonic_ns() >= deadline_ns) {
			kill(-pid, SIGKILL);
			waitpid(pid, NULL, 0);
			return XT_FAIL(err, ETIME, "route-failed",
				       "the hook %.300s took more than %s", hook,
				       xt_format_duration(HOOK_PATIENCE_NS).text);
		}
		xt_sleep_ns(HOOK_CHECK_NS);
	}
	if (status)
		return XT_FAIL(err, EIO, "route-failed", "the hook %.300s ended with status %d",
			       hook,
			       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	return 0;
}

static int run_hook(const struct xt_detour *detour, const char *verb, struct xt_error *err)
{
	const char *const words[] = { detour->hook, verb, detour->user, detour->server, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t traits;
	sigset_t none;
	pid_t pid;

	sigemptyset(&none);
	signal(SIGCHLD, SIG_DFL);
	posix_spawnattr_init(&traits);
	posix_spawnattr_setsigmask(&traits, &none);
	posix_spawnattr_setflags(&traits, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);

	int cause =
		posix_spawnp(&pid, detour->hook, &files, &traits, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&traits);
	errno = cause;
	return cause ? XT_FAIL_ERRNO(err, "route-failed", "cannot run the hook %.300s",
				     detour->hook)
		     : await_hook(detour->hook, pid, err);
}

/* Only an entry that is still ours. One of an HAProxy that has ended has gone with it. */
static int take_away(const struct xt_detour *detour, struct xt_error *err)
{
	struct xt_haproxy_entry entry;

	if (detour->hook)
		return run_hook(detour, "remove", err);

	int result = xt_haproxy_look_up(detour->haproxy, detour->map, detour->user, &entry, err);
	if (!result && strcmp(entry.server, detour->server) == 0)
		result = xt_haproxy_change(detour->haproxy, detour->map, detour->user, NULL, err);
	return result == -ECONNREFUSED ? 0 : result;
}

static int end_drain(const struct xt_detour *detour, struct xt_error *err)
{
	if (!detour->drains)
		return 0;
	if (detour->hook)
		return run_hook(detour, "undrain", err);

	int result = xt_haproxy_drain(detour->haproxy, detour->server, detour->backends ?: "",
				      false, err);
	return result == -ECONNREFUSED ? 0 : result;
}

/* While it is open, no other process changes a detour. */
static DIR *lock_folder(void)
{
	DIR *folder = opendir(FOLDER);

	if (folder)
		flock(dirfd(folder), LOCK_EX);
	return folder;
}

static bool read_written(DIR *folder, const char *name, struct written *written)
{
	int fd = *name == '.' ? -1 : openat(dirfd(folder), name, O_RDONLY | O_CLOEXEC);
	struct xt_item *item = &written->item;
	uint8_t *room = fd >= 0 ? xt_buffer_reserve(&item->pairs, XT_ITEM_MAX_BYTES) : NULL;
	ssize_t len = room ? read(fd, room, XT_ITEM_MAX_BYTES) : 0;
	uint64_t version = 0;

	item->pairs.len = len > 0 && !room[len - 1] ? len : 0;
	snprintf(written->name, sizeof(written->name), "%.31s", name);
	written->is_alive = flock(fd, LOCK_SH | LOCK_NB) != 0;
	xt_close(&fd);
	written->detour = (struct xt_detour){
		xt_item_borrow_text(item, "haproxy"),
		xt_item_borrow_text(item, "map"),
		xt_item_borrow_text(item, "hook"),
		xt_item_borrow_text(item, "user"),
		xt_item_borrow_text(item, "server"),
		xt_item_borrow_text(item, "drained"),
		(char *)xt_item_borrow_text(item, "drained"),
	};

	const struct xt_detour *detour = &written->detour;
	return xt_item_get_number(item, "version", &version) && version == FILE_VERSION &&
	       detour->user && detour->server && (detour->hook || (detour->haproxy && detour->map));
}

/* Start @written zeroed. It is released at the end, which gives false. */
static bool next_written(DIR *folder, struct written *written)
{
	xt_item_release(&written->item);
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (read_written(folder, entry->d_name, written))
			return true;
		xt_item_release(&written->item);
	}
	return false;
}

static bool are_equal(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "") == 0;
}

static bool routes_same_user(const struct xt_detour *detour, const struct xt_detour *other)
{
	return are_equal(other->map, detour->map) && are_equal(other->user, detour->user);
}

static bool drains_same_server(const struct xt_detour *detour, const struct xt_detour *other)
{
	return other->drains && are_equal(other->server, detour->server);
}

/* Whether a living process has such a one at the same balancer. Release @rival. */
static bool find_rival(const struct xt_detour *detour,
		       bool (*is_such)(const struct xt_detour *, const struct xt_detour *),
		       struct written *rival)
{
	DIR *folder = opendir(FOLDER);
	const struct xt_detour *other = &rival->detour;
	bool is_found = false;

	while (folder && !is_found && next_written(folder, rival))
		is_found = rival->is_alive && are_equal(other->haproxy, detour->haproxy) &&
			   are_equal(other->hook, detour->hook) && is_such(detour, other);
	if (folder)
		closedir(folder);
	return is_found;
}

/* Its file stays if it fails, for the next to try. */
static int retire(DIR *folder, const char *name, const struct xt_detour *detour,
		  struct xt_error *err)
{
	struct written rival = { 0 };
	bool is_route_shared = find_rival(detour, routes_same_user, &rival);
	bool is_drain_shared = find_rival(detour, drains_same_server, &rival);

	xt_item_release(&rival.item);
	if (!is_drain_shared && end_drain(detour, err)) {
		xt_error_prefix(err, "%s may still be drained", detour->server);
		return -EIO;
	}
	if (!is_route_shared && take_away(detour, err)) {
		xt_error_prefix(err, "the requests of %s may still go to %s", detour->user,
				detour->server);
		return -EIO;
	}
	unlinkat(dirfd(folder), name, 0);
	return 0;
}

void xt_detours_sweep(const struct xt_notes *notes)
{
	DIR *folder = lock_folder();
	struct written written = { 0 };
	struct xt_error err;

	while (folder && next_written(folder, &written)) {
		if (written.is_alive)
			continue;
		if (retire(folder, written.name, &written.detour, &err))
			notes->deliver(notes->context, &err);
		else
			xt_note(notes, "route-stale",
				"cleared the route of %s to %s, which breakpoint %s had left behind",
				written.detour.user, written.detour.server, written.name);
	}
	if (folder)
		closedir(folder);
}

static int check_free(const struct xt_detour *detour, struct xt_error *err)
{
	struct xt_haproxy_entry entry = { "" };
	struct written rival = { 0 };
	int result = 0;

	if (find_rival(detour, routes_same_user, &rival)) {
		if (!are_equal(rival.detour.server, detour->server))
			result = XT_FAIL(
				err, EBUSY, "route-taken",
				"breakpoint %s sends the requests of %s to %s; delete it, or give this one --no-route",
				rival.name, detour->user, rival.detour.server);
	} else if (!detour->hook) {
		result = xt_haproxy_check_word(detour->user, err)
				 ?: xt_haproxy_check_word(detour->server, err)
				 ?: xt_haproxy_check_word(detour->map, err)
				 ?: xt_haproxy_check_server(detour->haproxy, detour->server, err)
				 ?: xt_haproxy_look_up(detour->haproxy, detour->map, detour->user,
						       &entry, err);
	}
	xt_item_release(&rival.item);
	if (!result && *entry.server)
		return XT_FAIL(
			err, EBUSY, "route-taken",
			"the map %.200s already sends %s to %s, and no breakpoint here did that; remove the entry, or give --no-route",
			detour->map, detour->user, entry.server);
	return result;
}

/* A drain that an administrator has made is left alone. One of another breakpoint is ours too. */
static int choose_backends(struct xt_detour *detour, struct xt_error *err)
{
	struct xt_buffer backends = { 0 };
	struct written rival = { 0 };
	int result = 0;

	if (!detour->drains)
		return 0;
	if (find_rival(detour, drains_same_server, &rival))
		xt_buffer_printf(&backends, "%s", rival.detour.backends);
	else if (!detour->hook)
		result = xt_haproxy_list_backends(detour->haproxy, detour->server, &backends, err);
	detour->backends = strdup(xt_buffer_borrow_text(&backends));
	if (!result && (backends.failed || !detour->backends))
		result = XT_FAIL_MEMORY(err);
	xt_item_release(&rival.item);
	xt_buffer_release(&backends);
	return result;
}

static struct xt_label name_own_file(void)
{
	struct xt_label name;

	snprintf(name.text, sizeof(name.text), "%d", getpid());
	return name;
}

static int write_down(DIR *folder, struct xt_detour *detour, struct xt_error *err)
{
	const char *const pairs[][2] = {
		{ "haproxy", detour->haproxy }, { "map", detour->map },
		{ "hook", detour->hook },	{ "user", detour->user },
		{ "server", detour->server },	{ "drained", detour->backends },
	};
	struct xt_item item = { 0 };

	xt_item_add_number(&item, "version", FILE_VERSION);
	for (size_t i = 0; i < XT_COUNT(pairs); i++) {
		if (pairs[i][1])
			xt_item_add_text(&item, pairs[i][0], pairs[i][1]);
	}
	detour->file = openat(dirfd(folder), name_own_file().text,
			      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	detour->is_claimed = detour->file >= 0 && flock(detour->file, LOCK_EX) == 0 &&
			     xt_write_all(detour->file, item.pairs.data, item.pairs.len) == 0;
	xt_item_release(&item);
	if (detour->is_claimed)
		return 0;
	xt_close(&detour->file);
	return XT_FAIL_ERRNO(err, "write-failed", "cannot write in " FOLDER);
}

static void ignore_note(void *context, const struct xt_error *note)
{
	(void)context;
	(void)note;
}

/* It keeps none of our files, or a pipe's reader would wait for it. */
static void start_sweeper(void)
{
	char path[sizeof(FOLDER) + sizeof(struct xt_label)];

	snprintf(path, sizeof(path), FOLDER "/%s", name_own_file().text);
	if (fork())
		return;
	setsid();
	prctl(PR_SET_NAME, "xentrail-route");
	closefrom(STDIN_FILENO);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);
	flock(open(path, O_RDONLY | O_CLOEXEC), LOCK_SH);
	xt_detours_sweep(&(struct xt_notes){ ignore_note });
	_exit(0);
}

int xt_detour_claim(struct xt_detour *detour, struct xt_error *err)
{
	mkdir(XT_RUNTIME_FOLDER, 0700);
	mkdir(FOLDER, 0700);

	DIR *folder = lock_folder();
	if (!folder)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open " FOLDER);

	int result = check_free(detour, err) ?: choose_backends(detour, err) ?: write_down(folder, detour, err);
	closedir(folder);
	if (!result)
		start_sweeper();
	return result;
}

int xt_detour_renew(const struct xt_detour *detour, struct xt_error *err)
{
	struct xt_haproxy_entry entry;

	if (!detour->is_claimed || detour->hook)
		return 0;

	DIR *folder = lock_folder();
	int result = xt_haproxy_look_up(detour->haproxy, detour->map, detour->user, &entry, err);
	if (!result && !*entry.server)
		result = xt_haproxy_change(detour->haproxy, detour->map, detour->user,
					   detour->server, err)
				 ?: 1;
	else if (!result && strcmp(entry.server, detour->server) != 0)
		result = XT_FAIL(err, EBUSY, "route-taken", "somebody has sent %s to %s instead",
				 detour->user, entry.server);
	if (folder)
		closedir(folder);
	return result;
}

int xt_detour_drain(const struct xt_detour *detour, struct xt_error *err)
{
	if (!detour->is_claimed || !detour->drains)
		return 0;
	if (detour->hook)
		return run_hook(detour, "drain", err);

	DIR *folder = lock_folder();
	int result = xt_haproxy_drain(detour->haproxy, detour->server, detour->backends, true, err);
	if (folder)
		closedir(folder);
	return result > 0 ? 1 : result;
}

int xt_detour_open(const struct xt_detour *detour, struct xt_error *err)
{
	int result = detour->is_claimed && detour->hook ? run_hook(detour, "add", err)
							: xt_detour_renew(detour, err);

	return result < 0 ? result : 0;
}

int xt_detour_close(struct xt_detour *detour, struct xt_error *err)
{
	if (!detour->is_claimed)
		return 0;

	DIR *folder = lock_folder();
	detour->is_claimed = false;
	xt_close(&detour->file);
	if (!folder)
		return end_drain(detour, err) ?: take_away(detour, err);

	int result = retire(folder, name_own_file().text, detour, err);
	closedir(folder);
	return result;
}
