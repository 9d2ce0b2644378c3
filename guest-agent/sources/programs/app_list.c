#include "guest-agent/sources/programs/app_list.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

enum {
	MAX_PROGRAMS = 8192,
	USER_SHARES = 2, /* an untrusted user may have one share */
	OWN_FILES = 128,
	PREFAULT_SHARES_IN_MEMORY = 32,
	IN_TURN = 64,
	CALL_POLL_MS = 5,
};

enum trouble {
	TOO_MANY,
	MISBEHAVED,
	WENT_ON,
	CANNOT_MAP,
	SILENT,
};

static bool is_first_time(struct xt_app_list *apps, enum trouble trouble)
{
	bool was_noted = apps->noted >> trouble & 1;

	apps->noted |= 1U << trouble;
	return !was_noted;
}

static int watch(const struct xt_app_list *apps, int fd, struct xt_program *program)
{
	return epoll_ctl(apps->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = program } });
}

int xt_app_list_open(struct xt_app_list *apps, struct xt_error *err)
{
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	struct rlimit files = { 0 };

	apps->prefault_bytes = xt_min(apps->env->config->program_prefault_bytes,
				      memory_bytes / PREFAULT_SHARES_IN_MEMORY);
	xt_allow_many_files();
	getrlimit(RLIMIT_NOFILE, &files);
	/* A program takes a descriptor, and at first another for its notification. */
	apps->max_count =
		xt_min((xt_max(files.rlim_cur, 2 * OWN_FILES) - OWN_FILES) / 2, MAX_PROGRAMS);
	if (xt_app_listener_open(&apps->listener, apps->env->config->sockets, err))
		return -EIO;
	apps->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (apps->epoll >= 0 && watch(apps, apps->listener.socket, NULL) == 0)
		return 0;

	int result = XT_FAIL_ERRNO(err, "no-socket", "cannot wait for programs");
	xt_app_list_close(apps);
	return result;
}

void xt_app_list_remove(struct xt_app_list *apps, size_t at)
{
	assert(at < apps->count);
	apps->prefault_bytes += xt_program_prefault_bytes(apps->programs[at]);
	xt_program_destroy(apps->programs[at]);
	apps->programs[at] = apps->programs[--apps->count];
}

void xt_app_list_close(struct xt_app_list *apps)
{
	xt_app_listener_close(&apps->listener);
	while (apps->count)
		xt_app_list_remove(apps, apps->count - 1);
	free(apps->programs);
	apps->programs = NULL;
	xt_close(&apps->epoll);
}

static bool has_space_for(const struct xt_app_list *apps, uid_t user)
{
	size_t users_count = 0;

	for (size_t i = 0; i < apps->count && !xt_user_is_trusted(user); i++)
		users_count += apps->programs[i]->user == user;
	return apps->count < apps->max_count && users_count < apps->max_count / USER_SHARES;
}

static void accept_program(struct xt_app_list *apps, int socket)
{
	struct xt_program *program = xt_program_create(apps->env, socket);

	if (!program) {
		close(socket);
		return;
	}
	/* libxentrail never connects to another unprivileged user, so this is not our client. */
	if (geteuid() && !xt_user_is_trusted(program->user)) {
		xt_program_destroy(program);
		return;
	}
	if (has_space_for(apps, program->user) &&
	    xt_array_grow(&apps->programs, apps->count, sizeof(struct xt_program *)) &&
	    watch(apps, socket, program) == 0) {
		apps->programs[apps->count++] = program;
		return;
	}
	if (is_first_time(apps, TOO_MANY))
		xt_note(&apps->env->notes, "limit",
			"not tracing process %d (%s) or later ones: the limit is %zu programs per session, and half that per user",
			program->pid, program->comm, apps->max_count);
	xt_program_destroy(program);
}

static void hang_up(struct xt_program *program)
{
	if (program->socket >= 0)
		program->hung_up_time = xt_node_time();
	xt_close(&program->socket);
}

void xt_app_list_drop(struct xt_app_list *apps, struct xt_program *program,
		      const struct xt_error *why)
{
	if (is_first_time(apps, MISBEHAVED))
		xt_note(&apps->env->notes, why->tag,
			"stopped tracing process %d (%s), and will not report others like it: %.700s",
			program->pid, program->comm, why->text);
	hang_up(program);
}

static void answer(struct xt_app_list *apps, struct xt_program *program)
{
	const struct xt_notes *notes = &apps->env->notes;
	const struct xt_ring_terms terms = { apps->overwrites, apps->prefault_bytes };
	uint64_t had_bytes = xt_program_prefault_bytes(program);
	struct xt_error err;

	int result = xt_program_answer(program, terms, apps->classify, apps->context, &err);
	apps->prefault_bytes -= xt_program_prefault_bytes(program) - had_bytes;
	if (result == -EPIPE)
		hang_up(program);
	else if (result)
		xt_app_list_drop(apps, program, &err);
	if (program->readers && program->offer_flags & XT_OFFER_WENT_ON &&
	    is_first_time(apps, WENT_ON))
		xt_note(notes, "program-late",
			"process %d (%s) continued before the agent answered it, so its first events are missing and are not counted as lost",
			program->pid, program->comm);
	if (program->offer_flags & XT_OFFER_CANNOT_MAP && is_first_time(apps, CANNOT_MAP))
		xt_note(notes, "no-memory",
			"process %d (%s) has no room for its buffers, and is not traced; lower program-buffer-size",
			program->pid, program->comm);
}

void xt_app_list_serve(struct xt_app_list *apps)
{
	struct epoll_event ready[IN_TURN];
	int count = epoll_wait(apps->epoll, ready, IN_TURN, 0);

	for (int i = 0; i < count; i++) {
		if (ready[i].data.ptr) {
			answer(apps, ready[i].data.ptr);
			continue;
		}
		for (int calls = 0, socket; calls < IN_TURN; calls++) {
			socket = accept4(apps->listener.socket, NULL, NULL, SOCK_CLOEXEC);
			if (socket < 0)
				break;
			accept_program(apps, socket);
		}
	}
}

/* Returns how many notifications are still unanswered, which it moves to the front. */
static size_t wait_for_notifications(const struct xt_app_list *apps,
				     struct xt_notification *notifications, struct pollfd *polls,
				     size_t count)
{
	size_t left = 0;

	for (size_t i = 0; i < count; i++)
		polls[i] = (struct pollfd){ notifications[i].socket, POLLIN };
	polls[count] = (struct pollfd){ apps->epoll, POLLIN };
	poll(polls, count + 1, CALL_POLL_MS);
	for (size_t i = 0; i < count; i++) {
		if (polls[i].revents)
			close(notifications[i].socket);
		else
			notifications[left++] = notifications[i];
	}
	return left;
}

void xt_app_list_wake(struct xt_app_list *apps, void (*meanwhile)(void *context))
{
	uint64_t deadline_ns = xt_monotonic_ns() + XT_PROGRAM_TIMEOUT_S * XT_NS_PER_S;
	struct xt_notification *notifications = NULL;
	size_t count = xt_notify_programs(&notifications, apps->max_count);
	struct pollfd *polls = calloc(count + 1, sizeof(*polls));

	while (polls && count && xt_monotonic_ns() < deadline_ns) {
		count = wait_for_notifications(apps, notifications, polls, count);
		xt_app_list_serve(apps);
		if (meanwhile)
			meanwhile(apps->context);
	}
	if (count && is_first_time(apps, SILENT))
		xt_note(&apps->env->notes, "program-silent",
			"process %d and %zu more did not answer in %d s; one that is stopped is traced once it goes on",
			notifications->pid, count - 1, XT_PROGRAM_TIMEOUT_S);
	while (count)
		close(notifications[--count].socket);
	free(polls);
	free(notifications);
}
