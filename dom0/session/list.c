#include "dom0/session/list.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	/* More than an entry or a log can have. */
	FILE_MAX_BYTES = 1024 * 1024,
};

/* The pid of the session in @slot, or 0. One in a pid namespace that we cannot see is 0 too. */
static pid_t find_holder(const struct xt_session_list *listing, int slot)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = XT_LOCK_PUBLISHED + slot, .l_len = 1 };

	if (fcntl(listing->locks, F_GETLK, &lock) || lock.l_type == F_UNLCK)
		return 0;
	return lock.l_pid > 0 ? lock.l_pid : 0;
}

static int open_file(const struct xt_session_list *listing, int slot, const char *suffix)
{
	char name[32];

	snprintf(name, sizeof(name), "%d%s", slot, suffix);
	return openat(listing->dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

/* Returns 0, or -1 with errno set. */
static int read_rest(int fd, uint64_t offset, struct xt_buffer *out)
{
	struct stat file;

	if (fstat(fd, &file))
		return -1;

	size_t len = xt_min(file.st_size - xt_min(offset, file.st_size), FILE_MAX_BYTES);
	if (!len)
		return 0;
	uint8_t *space = xt_buffer_reserve(out, len);
	if (!space || xt_pread_all(fd, space, len, offset))
		return -1;
	out->len += len;
	return 0;
}

int xt_listed_parse(struct xt_listed *session, struct xt_span bytes, struct xt_error *err)
{
	struct xt_kv *entry = &session->entry;

	*session = (struct xt_listed){ .slot = session->slot, .pid = session->pid };
	if (!bytes.len || xt_kv_decode((const uint32_t *)bytes.data, bytes.len, entry) ||
	    !xt_kv_is(entry, "session"))
		return XT_FAIL(err, EBADMSG, "bad-entry", "its entry is damaged");
	if (xt_kv_number(entry, "version") != XT_SESSION_REGISTRY_VERSION)
		return XT_FAIL(err, EPROTO, "bad-entry",
			       "its entry has version %" PRIu64 ", and this program reads %d",
			       xt_kv_number(entry, "version"), XT_SESSION_REGISTRY_VERSION);

	session->name = xt_kv_borrow_text(entry, "name");
	session->label = xt_session_label(session->name, session->pid);
	session->output = xt_kv_borrow_text(entry, "output");
	session->events = xt_kv_borrow_text(entry, "events");
	session->started = xt_kv_borrow_text(entry, "started") ?: "";
	session->state = xt_kv_borrow_text(entry, "state") ?: "";
	session->progress = xt_kv_borrow_text(entry, "progress") ?: "";
	session->started_ns = xt_kv_number(entry, "started_ns");
	session->collector_pid = xt_kv_number(entry, "collector_pid");
	session->is_flight_recorder = xt_kv_number(entry, "flight_recorder");
	session->is_whole_host = xt_kv_number(entry, "whole_host");
	session->lists_are_cut = xt_kv_number(entry, "lists_are_cut");
	return 0;
}

/* Returns 0, -ESRCH if the slot has no session, or another error. Release the entry either way. */
static int read_slot(const struct xt_session_list *listing, int slot, struct xt_listed *session,
		     struct xt_error *err)
{
	struct xt_buffer bytes = { 0 };
	int result;

	*session = (struct xt_listed){ .slot = slot, .pid = find_holder(listing, slot) };
	if (!session->pid)
		return -ESRCH;

	int fd = open_file(listing, slot, "");
	if (fd < 0 && errno == ENOENT)
		result = -ESRCH;
	else if (fd < 0 || read_rest(fd, 0, &bytes))
		result = XT_FAIL_ERRNO(err, "bad-entry", "cannot read its entry");
	else
		result = xt_listed_parse(session, xt_buffer_borrow(&bytes), err);
	xt_close(&fd);
	xt_buffer_release(&bytes);
	/* If the slot has changed hands meanwhile, the entry may be the next session's. */
	return xt_session_list_is_running(listing, session) ? result : -ESRCH;
}

static int compare_ages(const void *left, const void *right)
{
	const struct xt_listed *a = left;
	const struct xt_listed *b = right;

	return XT_COMPARE(a->started_ns, b->started_ns);
}

int xt_session_list_open(struct xt_session_list *listing, const char *dir,
			 const struct xt_notes *notes, struct xt_error *err)
{
	*listing = (struct xt_session_list){ .locks = -1 };
	listing->dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (listing->dir >= 0)
		listing->locks = openat(listing->dir, "locks", O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	if (listing->locks < 0 && errno == ENOENT)
		return 0;
	if (listing->locks < 0 && errno == EACCES)
		return XT_FAIL(err, EACCES, "not-root", "%s is private; run this as root", dir);
	if (listing->locks < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot read the sessions in %s", dir);

	for (int slot = 0; slot < XT_SESSION_REGISTRY_SLOTS; slot++) {
		struct xt_listed *session = &listing->sessions[listing->count];
		struct xt_error problem;

		int result = read_slot(listing, slot, session, &problem);
		if (result && result != -ESRCH)
			xt_note(notes, problem.tag,
				"session %d is left out, since %s; `kill -INT %d` stops it",
				session->pid, problem.text, session->pid);
		if (result)
			xt_kv_release(&session->entry);
		else
			listing->count++;
	}
	XT_SORT(listing->sessions, listing->count, compare_ages);
	return 0;
}

void xt_session_list_close(struct xt_session_list *listing)
{
	while (listing->count)
		xt_kv_release(&listing->sessions[--listing->count].entry);
	xt_close(&listing->locks);
	xt_close(&listing->dir);
}

const struct xt_listed *xt_session_list_find(const struct xt_session_list *listing,
					     const char *word, struct xt_error *err)
{
	XT_EACH (session, listing->sessions, listing->count) {
		if (strcmp(word, session->label.text) == 0 ||
		    strcmp(word, xt_session_label(NULL, session->pid).text) == 0)
			return session;
	}
	xt_error_set(err, "no-session",
		     "no running session has the name or id \"%s\"; `xentrail sessions` lists them",
		     word);
	return NULL;
}

bool xt_session_list_is_running(const struct xt_session_list *listing,
				const struct xt_listed *session)
{
	return find_holder(listing, session->slot) == session->pid;
}

bool xt_session_list_is_starting(const struct xt_session_list *listing,
				 const struct xt_listed *session)
{
	struct xt_listed now;
	struct xt_error unimportant;

	bool is_starting = read_slot(listing, session->slot, &now, &unimportant) == 0 &&
			   now.pid == session->pid && strcmp(now.state, "starting") == 0;
	xt_kv_release(&now.entry);
	return is_starting;
}

int xt_session_list_signal(const struct xt_session_list *listing, const struct xt_listed *session,
			   int number, struct xt_error *err)
{
	siginfo_t as_queued = { .si_signo = number, .si_code = SI_QUEUE };
	long result = -1;

	as_queued.si_pid = getpid();
	as_queued.si_uid = getuid();
	/* Opened before the check, it cannot come to mean another process. Linux 5.3 has it. */
	int process = (int)syscall(SYS_pidfd_open, session->pid, 0);
	if (!xt_session_list_is_running(listing, session))
		errno = ESRCH;
	else if (process >= 0)
		result = syscall(SYS_pidfd_send_signal, process, number, &as_queued, 0);
	else
		result = sigqueue(session->pid, number, (union sigval){ 0 });
	xt_close(&process);

	if (result && errno == ESRCH)
		return XT_FAIL(err, ESRCH, "session-ended", "session %s has just ended",
			       session->label.text);
	if (result)
		return XT_FAIL_ERRNO(err, "cannot-signal", "cannot signal session %s",
				     session->label.text);
	return 0;
}

bool xt_session_list_claim_asking(const struct xt_session_list *listing,
				  const struct xt_listed *session)
{
	struct flock lock = { .l_type = F_WRLCK,
			      .l_start = XT_LOCK_ASKING + session->slot,
			      .l_len = 1 };

	return fcntl(listing->locks, F_SETLK, &lock) == 0;
}

struct xt_session_label xt_session_label(const char *name, pid_t id)
{
	struct xt_session_label label;

	if (name)
		snprintf(label.text, sizeof(label.text), "%s", name);
	else
		snprintf(label.text, sizeof(label.text), "%d", id);
	return label;
}

int xt_follower_open(struct xt_follower *follower, const struct xt_session_list *listing,
		     const struct xt_listed *session)
{
	struct stat file;

	follower->log = open_file(listing, session->slot, ".log");
	if (follower->log < 0 || fstat(follower->log, &file) ||
	    !xt_session_list_is_running(listing, session)) {
		xt_close(&follower->log);
		return -ESRCH;
	}
	follower->old_bytes = file.st_size;
	return 0;
}

static void take_pair(struct xt_follower *follower, const struct xt_kv_field *field, bool is_new)
{
	struct xt_error *error = &follower->snapshot_error;

	if (strcmp(field->key, "said") == 0 && is_new) {
		follower->callback(follower->context, field->text);
	} else if (strcmp(field->key, "status") == 0 && field->is_number) {
		follower->has_status = true;
		follower->status = field->number;
	} else if (strcmp(field->key, "snapshot") == 0) {
		follower->snapshot_began_ns = 0;
		follower->snapshot.len = 0;
		xt_buffer_printf(&follower->snapshot, "%s", field->text);
	} else if (strcmp(field->key, "snapshot_tag") == 0) {
		follower->snapshot_began_ns = 0;
		follower->snapshot.len = 0;
		snprintf(error->tag, sizeof(error->tag), "%s", field->text);
	} else if (strcmp(field->key, "snapshot_error") == 0) {
		snprintf(error->text, sizeof(error->text), "%s", field->text);
	} else if (strcmp(field->key, "snapshot_began_ns") == 0) {
		follower->snapshot_began_ns = field->number;
	}
}

void xt_follower_catch_up(struct xt_follower *follower)
{
	struct xt_kv news = { 0 };
	struct xt_buffer *pairs = &news.pairs;
	struct xt_kv_field field;
	struct stat file;

	/* A log that grew too long has begun again. */
	if (fstat(follower->log, &file) == 0 &&
	    (uint64_t)file.st_size < xt_max(follower->offset, follower->old_bytes))
		follower->offset = follower->old_bytes = 0;
	read_rest(follower->log, follower->offset, pairs);
	while (pairs->len && pairs->data[pairs->len - 1])
		pairs->len--;

	for (size_t position = 0; position < pairs->len;) {
		bool is_new = follower->offset + position >= follower->old_bytes;

		if (xt_kv_next(&news, &position, &field))
			take_pair(follower, &field, is_new);
		else
			position += strlen((const char *)pairs->data + position) + 1;
	}
	follower->offset += pairs->len;
	xt_kv_release(&news);
}

void xt_follower_close(struct xt_follower *follower)
{
	xt_close(&follower->log);
	xt_buffer_release(&follower->snapshot);
}
