#include "dom0/trace/input/scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"
#include "formats/base/units.h"

#define TEMPLATE "%s/xentrail-XXXXXX"
#define RESERVE_BYTES (50 * XT_MIB)

static const char *choose_dir(void)
{
	const char *chosen = getenv("TMPDIR");

	/* /tmp is often in memory, and a trace may be larger than that. */
	return chosen && *chosen ? chosen : "/var/tmp";
}

int xt_temporary_fail(const char *name, struct xt_error *err)
{
	return XT_FAIL(
		err, EIO, "no-temporary",
		"reading %s needs a temporary file, and %s cannot take one: %s; name another folder in TMPDIR",
		name, choose_dir(), strerror(errno));
}

int xt_temporary_create(const char *name, struct xt_error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), TEMPLATE, choose_dir());
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return xt_temporary_fail(name, err);
	unlink(path);
	return fd;
}

int xt_temporary_check_space(int fd, uint64_t bytes, uint64_t taken, const char *name,
			     struct xt_error *err)
{
	struct statvfs disk;

	/* Some file systems have no size. */
	if (fstatvfs(fd, &disk) || !disk.f_blocks)
		return 0;

	uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	if (bytes <= free_bytes - xt_min(free_bytes, xt_min(taken, RESERVE_BYTES)))
		return 0;
	return XT_FAIL(
		err, ENOSPC, "no-temporary",
		"reading %s needs at least %s in %s, which would leave too little free there; name a folder with more room in TMPDIR",
		name, xt_format_size(taken + bytes).text, choose_dir());
}

int xt_temporary_write(int fd, struct xt_span bytes, uint64_t offset, uint64_t taken,
		       const char *name, struct xt_error *err)
{
	if (xt_temporary_check_space(fd, bytes.len, taken, name, err))
		return -ENOSPC;
	return xt_pwrite_all(fd, bytes.data, bytes.len, offset) ? xt_temporary_fail(name, err) : 0;
}

/* Returns 0, or -1 with errno set. */
static int make_dir(struct xt_scratch *scratch, char *dir)
{
	/* The cleaner blocks all signals and leaves our session, so what ends us spares it. */
	static const struct xt_spawn cleaner = {
		.has_own_session = true,
		.placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL, XT_DEV_NULL),
		.keeps_signals = true,
	};
	char unused = 0;

	if (!mkdtemp(dir))
		return -1;
	scratch->cleaner = xt_fork_connected(&cleaner, &scratch->cleaner_socket);
	if (scratch->cleaner == 0) {
		xt_write_all(scratch->cleaner_socket, &unused, 1);
		while (read(scratch->cleaner_socket, &unused, 1) < 0 && errno == EINTR)
			continue;
		xt_remove_tree(dir);
		_exit(0);
	}
	/* Until it has left our process group, a SIGKILL to that would take it too. */
	if (scratch->cleaner > 0 && read(scratch->cleaner_socket, &unused, 1) >= 0)
		return 0;
	rmdir(dir);
	return -1;
}

static int begin(struct xt_scratch *scratch, const char *name, struct xt_error *err)
{
	char *dir = NULL;
	sigset_t before;
	sigset_t all;

	if (asprintf(&dir, TEMPLATE, choose_dir()) < 0)
		return XT_FAIL_MEMORY(err);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int result = make_dir(scratch, dir) ? xt_temporary_fail(name, err) : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (result)
		free(dir);
	else
		scratch->dir = dir;
	return result;
}

int xt_scratch_add(struct xt_scratch *scratch, const char *name, struct xt_path *place,
		   struct xt_error *err)
{
	if (!scratch->dir && begin(scratch, name, err))
		return -EIO;
	snprintf(place->text, sizeof(place->text), "%s/%zu", scratch->dir, scratch->names.count);
	xt_words_add(&scratch->names, "%s", name);
	return scratch->names.oom ? XT_FAIL_MEMORY(err) : 0;
}

void xt_scratch_release(struct xt_scratch *scratch)
{
	if (scratch->dir) {
		xt_remove_tree(scratch->dir);
		/* Closing is not enough, since another child may still hold the socket. */
		shutdown(scratch->cleaner_socket, SHUT_WR);
		xt_close(&scratch->cleaner_socket);
		waitpid(scratch->cleaner, NULL, 0);
	}
	free(scratch->dir);
	xt_words_release(&scratch->names);
	*scratch = (struct xt_scratch){ 0 };
}

/* If @text begins with a place, returns its input's name, and sets *@rest to what follows. */
static const char *match_place(const struct xt_scratch *scratch, const char *text, char **rest)
{
	size_t len = scratch && scratch->dir ? strlen(scratch->dir) : 0;

	if (!len || strncmp(text, scratch->dir, len) != 0 || text[len] != '/')
		return NULL;

	size_t number = strtoul(text + len + 1, rest, 10);
	return number < scratch->names.count ? scratch->names.list[number] : NULL;
}

bool xt_scratch_holds(const struct xt_scratch *scratch, const char *path)
{
	char *rest = NULL;

	return match_place(scratch, path, &rest);
}

bool xt_scratch_is_member(const struct xt_scratch *scratch, const char *path)
{
	char *rest = NULL;

	return match_place(scratch, path, &rest) && *rest;
}

void xt_scratch_restore_names(const struct xt_scratch *scratch, char *text, size_t size)
{
	struct xt_buffer restored = { 0 };

	if (!scratch || !scratch->dir)
		return;
	for (char *at = text; *at;) {
		char *rest = NULL;
		const char *name = match_place(scratch, at, &rest);

		xt_buffer_add(&restored, name ?: at, name ? strlen(name) : 1);
		at = name ? rest : at + 1;
	}

	const char *whole = xt_buffer_borrow_text(&restored);
	if (!restored.failed)
		snprintf(text, size, "%s", whole);
	xt_buffer_release(&restored);
}

struct xt_path xt_scratch_name(const struct xt_scratch *scratch, const char *path)
{
	struct xt_path name;

	snprintf(name.text, sizeof(name.text), "%s", path);
	xt_scratch_restore_names(scratch, name.text, sizeof(name.text));
	return name;
}

static void deliver_restored(void *context, const struct xt_error *note)
{
	const struct xt_scratch *scratch = context;
	struct xt_error restored = *note;

	xt_scratch_restore_names(scratch, restored.text, sizeof(restored.text));
	scratch->notes.deliver(scratch->notes.context, &restored);
}

struct xt_notes xt_scratch_wrap_notes(struct xt_scratch *scratch, struct xt_notes notes)
{
	scratch->notes = notes;
	return (struct xt_notes){ deliver_restored, scratch };
}
