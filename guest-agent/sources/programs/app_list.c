#include "guest-agent/sources/programs/app_list.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

enum {
	MAX_PROGRAMS = 8192,
	SHARES_IN_WHOLE = 2, /* of which a user other than root may have one */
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

static bool is_news(struct xt_app_list *app_list, enum trouble trouble)
{
	bool was_noted = app_list->noted >> trouble & 1;

	app_list->noted |= 1U << trouble;
	return !was_noted;
}

static int watch(const struct xt_app_list *app_list, int fd, struct xt_program *program)
{
	return epoll_ctl(app_list->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = program } });
}

int xt_app_list_open(struct xt_app_list *app_list, struct xt_error *err)
{
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	struct rlimit files = { 0 };

	app_list->prefault_bytes = xt_min(app_list->env->config->program_prefault_bytes,
					  memory_bytes / PREFAULT_SHARES_IN_MEMORY);
	xt_allow_many_files();
	getrlimit(RLIMIT_NOFILE, &files);
	/* A program takes a descriptor, and at first another for its notification. */
	app_list->most =
		xt_min((xt_max(files.rlim_cur, 2 * OWN_FILES) - OWN_FILES) / 2, MAX_PROGRAMS);
	if (xt_app_listener_open(&app_list->listener, app_list->env->config->sockets, err))
		return -EIO;
	app_list->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (app_list->epoll >= 0 && watch(app_list, app_list->listener.socket, NULL) == 0)
		return 0;

	int result = XT_FAIL_ERRNO(err, "no-socket", "cannot wait for programs");
	xt_app_list_close(app_list);
	return result;
}

void xt_app_list_remove(struct xt_app_list *app_list, size_t place)
{
	app_list->prefault_bytes += xt_program_prefault_bytes(app_list->programs[place]);
	xt_program_destroy(app_list->programs[place]);
	app_list->programs[place] = app_list->programs[--app_list->count];
}

void xt_app_list_close(struct xt_app_list *app_list)
{
	xt_app_listener_close(&app_list->listener);
	while (app_list->count)
		xt_app_list_remove(app_list, app_list->count - 1);
	free(app_list->programs);
	app_list->programs = NULL;
	xt_close(&app_list->epoll);
}

static bool has_space_for(const struct xt_app_list *app_list, uid_t user)
{
	size_t users_count = 0;

	for (size_t i = 0; i < app_list->count && !xt_user_is_trusted(user); i++)
		users_count += app_list->programs[i]->user == user;
	return app_list->count < app_list->most && users_count < app_list->most / SHARES_IN_WHOLE;
}

static void enrol(struct xt_app_list *app_list, int socket)
{
	struct xt_program *program = xt_program_create(app_list->env, socket);

	if (!program) {
		close(socket);
		return;
	}
	/* It would not believe us, so it can only be one that does not use the library. */
	if (geteuid() && !xt_user_is_trusted(program->user)) {
		xt_program_destroy(program);
		return;
	}
	if (has_space_for(app_list, program->user) &&
	    xt_array_grow(&app_list->programs, app_list->count, sizeof(struct xt_program *)) &&
	    watch(app_list, socket, program) == 0) {
		app_list->programs[app_list->count++] = program;
		return;
	}
	if (is_news(app_list, TOO_MANY))
		xt_note(&app_list->env->notes, "limit",
			"process %d (%s), and any more, is not traced: a session has up to %zu programs, and half of them for one user",
			program->pid, program->comm, app_list->most);
	xt_program_destroy(program);
}

static void hang_up(struct xt_program *program)
{
	if (program->socket >= 0)
		program->hung_up_time = xt_node_time();
	xt_close(&program->socket);
}

void xt_app_list_dismiss(struct xt_app_list *app_list, struct xt_program *program,
			 const struct xt_error *why)
{
	if (is_news(app_list, MISBEHAVED))
		xt_note(&app_list->env->notes, why->tag,
			"process %d (%s), and any more like it, is traced no further: %.700s",
			program->pid, program->comm, why->text);
	hang_up(program);
}

static void answer(struct xt_app_list *app_list, struct xt_program *program)
{
	const struct xt_notes *notes = &app_list->env->notes;
	const struct xt_ring_terms terms = { app_list->overwrites, app_list->prefault_bytes };
	uint64_t had_bytes = xt_program_prefault_bytes(program);
	struct xt_error err;

	int result = xt_program_answer(program, terms, app_list->judge, app_list->context, &err);
	app_list->prefault_bytes -= xt_program_prefault_bytes(program) - had_bytes;
	if (result == -EPIPE)
		hang_up(program);
	else if (result)
		xt_app_list_dismiss(app_list, program, &err);
	if (program->cpu_buffers && program->troubles & XT_OFFER_WENT_ON &&
	    is_news(app_list, WENT_ON))
		xt_note(notes, "program-late",
			"process %d (%s) went on before the agent had answered it, so its first events are missing, and not counted",
			program->pid, program->comm);
	if (program->troubles & XT_OFFER_CANNOT_MAP && is_news(app_list, CANNOT_MAP))
		xt_note(notes, "no-memory",
			"process %d (%s) has no room for its buffers, and is not traced; lower program-buffer-size",
			program->pid, program->comm);
}

void xt_app_list_serve(struct xt_app_list *app_list)
{
	struct epoll_event ready[IN_TURN];
	int count = epoll_wait(app_list->epoll, ready, IN_TURN, 0);

	for (int i = 0; i < count; i++) {
		if (ready[i].data.ptr) {
			answer(app_list, ready[i].data.ptr);
			continue;
		}
		for (int calls = 0, socket; calls < IN_TURN; calls++) {
			socket = accept4(app_list->listener.socket, NULL, NULL, SOCK_CLOEXEC);
			if (socket < 0)
				break;
			enrol(app_list, socket);
		}
	}
}

/* Returns how many are left, at the front. */
static size_t wait_for_notifications(const struct xt_app_list *app_list,
				     struct xt_notify *notifications, struct pollfd *polls,
				     size_t count)
{
	size_t left = 0;

	for (size_t i = 0; i < count; i++)
		polls[i] = (struct pollfd){ notifications[i].socket, POLLIN };
	polls[count] = (struct pollfd){ app_list->epoll, POLLIN };
	poll(polls, count + 1, CALL_POLL_MS);
	for (size_t i = 0; i < count; i++) {
		if (polls[i].revents)
			close(notifications[i].socket);
		else
			notifications[left++] = notifications[i];
	}
	return left;
}

void xt_app_list_call(struct xt_app_list *app_list, void (*meanwhile)(void *context))
{
	uint64_t deadline_ns = xt_monotonic_ns() + XT_PROGRAM_TIMEOUT_S * XT_NS_PER_S;
	struct xt_notify *notifications = NULL;
	size_t count = xt_notify_on_notify_sockets(&notifications, app_list->most);
	struct pollfd *polls = calloc(count + 1, sizeof(*polls));

	while (polls && count && xt_monotonic_ns() < deadline_ns) {
		count = wait_for_notifications(app_list, notifications, polls, count);
		xt_app_list_serve(app_list);
		if (meanwhile)
			meanwhile(app_list->context);
	}
	if (count && is_news(app_list, SILENT))
		xt_note(&app_list->env->notes, "program-silent",
			"process %d and %zu more did not answer in %d s; one that is stopped is traced once it goes on",
			notifications->pid, count - 1, XT_PROGRAM_TIMEOUT_S);
	while (count)
		close(notifications[--count].socket);
	free(polls);
	free(notifications);
}
