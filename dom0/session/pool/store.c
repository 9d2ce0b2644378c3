#include "dom0/session/pool/store.h"

#include <fcntl.h>
#include <fts.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"

#define DATA "data"
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static bool is_id(const char *id)
{
	return strspn(id, "0123456789abcdef") == XT_STORE_ID_DIGITS && !id[XT_STORE_ID_DIGITS];
}

bool xt_store_is_path(const char *path)
{
	for (const char *part = path;; part++) {
		size_t len = strcspn(part, "/");

		if (!len || (len <= 2 && strspn(part, ".") == len))
			return false;
		part += len;
		if (!*part)
			return part - path < PATH_MAX;
	}
}

static int name(struct xt_store *store, const char *id, struct xt_error *err)
{
	const char *parent = getenv("TMPDIR");

	if (!is_id(id) || store->data >= 0)
		return XT_FAIL(err, EBADMSG, "protocol", "an order names no new store");
	snprintf(store->path, sizeof(store->path), "%s/xentrail-%s",
		 parent && *parent ? parent : "/var/tmp", id);
	return 0;
}

/* Others may write in its parent, so it must be ours alone. */
static int enter(struct xt_store *store, bool is_new, struct xt_error *err)
{
	int dir = open(store->path, DIR_FLAGS);
	struct stat file;

	if (dir >= 0 && fstat(dir, &file) == 0) {
		errno = EPERM;
		if (file.st_uid == geteuid() && !(file.st_mode & (S_IWGRP | S_IWOTH)) &&
		    (!is_new || mkdirat(dir, DATA, 0700) == 0))
			store->data = openat(dir, DATA, DIR_FLAGS);
	}
	if (store->data >= 0)
		store->status = openat(dir, "status", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	xt_close(&dir);
	if (store->status < 0)
		return XT_FAIL_ERRNO(err, errno == ENOENT ? "no-store" : "cannot-open",
				     "cannot open %s", store->path);
	return 0;
}

static void lock(const struct xt_store *store, short type)
{
	fcntl(store->status, F_SETLK, &(struct flock){ .l_type = type });
}

int xt_store_create(struct xt_store *store, const char *id, struct xt_error *err)
{
	if (name(store, id, err))
		return -EBADMSG;
	if (mkdir(store->path, 0700))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot make %s", store->path);
	if (enter(store, true, err))
		return -EIO;
	lock(store, F_WRLCK);
	return 0;
}

int xt_store_open(struct xt_store *store, const char *id, struct xt_error *err)
{
	return name(store, id, err) ?: enter(store, false, err);
}

void xt_store_close(struct xt_store *store)
{
	xt_close(&store->data);
	xt_close(&store->status);
}

void xt_store_set_status(struct xt_store *store, int status)
{
	dprintf(store->status, "%d\n", status);
	lock(store, F_UNLCK);
}

bool xt_store_is_busy(const struct xt_store *store)
{
	struct flock holder = { .l_type = F_WRLCK };

	if (fcntl(store->status, F_GETLK, &holder) || holder.l_type == F_UNLCK)
		return false;
	if (holder.l_pid > 0)
		kill(holder.l_pid, SIGTERM);
	return true;
}

bool xt_store_get_status(const struct xt_store *store, uint64_t *status)
{
	char text[8] = "";

	if (pread(store->status, text, sizeof(text) - 1, 0) <= 0)
		return false;
	*status = strtoul(text, NULL, 10);
	return true;
}

/* Folders come after their contents. @visit returns 0, or -1 with errno set. */
static int walk(const char *path, int (*visit)(void *context, const FTSENT *entry), void *context)
{
	FTS *tree = fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int failure = tree ? 0 : errno;

	for (FTSENT *entry; !failure && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
		    entry->fts_info == FTS_NS)
			failure = entry->fts_errno;
		else if (entry->fts_info != FTS_D && visit(context, entry))
			failure = errno;
	}
	if (tree)
		fts_close(tree);
	errno = failure;
	return failure ? -1 : 0;
}

struct listing {
	xt_store_lister *list;
	void *context;
	size_t prefix_len;
};

static int list_entry(void *context, const FTSENT *entry)
{
	const struct listing *listing = context;

	if (entry->fts_info == FTS_F)
		listing->list(listing->context, entry->fts_path + listing->prefix_len,
			      entry->fts_statp->st_size);
	return 0;
}

int xt_store_list(const struct xt_store *store, xt_store_lister *list, void *context,
		  struct xt_error *err)
{
	char data[sizeof(store->path) + sizeof("/" DATA)];
	size_t len = snprintf(data, sizeof(data), "%s/" DATA, store->path);

	if (walk(data, list_entry, &(struct listing){ list, context, len + 1 }))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s", data);
	return 0;
}

static int remove_entry(XT_UNUSED void *context, const FTSENT *entry)
{
	return remove(entry->fts_path);
}

int xt_store_remove(struct xt_store *store, struct xt_error *err)
{
	xt_store_close(store);
	if (walk(store->path, remove_entry, NULL))
		return XT_FAIL_ERRNO(err, "cannot-remove", "cannot remove %s", store->path);
	return 0;
}
