#include "guest-agent/programs/roll.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

enum {
	MOST_PROGRAMS = 8192,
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

static bool is_news(struct xt_roll *roll, enum trouble trouble)
{
	bool was_noted = roll->noted >> trouble & 1;

	roll->noted |= 1U << trouble;
	return !was_noted;
}

static int watch(const struct xt_roll *roll, int fd, struct xt_program *program)
{
	return epoll_ctl(roll->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = program } });
}

int xt_roll_open(struct xt_roll *roll, struct xt_error *err)
{
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	struct rlimit files = { 0 };

	roll->prefault_bytes = xt_min(roll->setup->config->program_prefault_bytes,
				      memory_bytes / PREFAULT_SHARES_IN_MEMORY);
	xt_allow_many_files();
	getrlimit(RLIMIT_NOFILE, &files);
	/* A program takes a descriptor, and at first another for its knock. */
	roll->most = xt_min((xt_max(files.rlim_cur, 2 * OWN_FILES) - OWN_FILES) / 2, MOST_PROGRAMS);
	if (xt_reception_open(&roll->reception, roll->setup->config->sockets, err))
		return -EIO;
	roll->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (roll->epoll >= 0 && watch(roll, roll->reception.socket, NULL) == 0)
		return 0;

	int result = XT_FAIL_ERRNO(err, "no-socket", "cannot wait for programs");
	xt_roll_close(roll);
	return result;
}

void xt_roll_remove(struct xt_roll *roll, size_t place)
{
	roll->prefault_bytes += xt_program_prefault_bytes(roll->programs[place]);
	xt_program_destroy(roll->programs[place]);
	roll->programs[place] = roll->programs[--roll->count];
}

void xt_roll_close(struct xt_roll *roll)
{
	xt_reception_close(&roll->reception);
	while (roll->count)
		xt_roll_remove(roll, roll->count - 1);
	free(roll->programs);
	roll->programs = NULL;
	xt_close(&roll->epoll);
}

static bool has_room_for(const struct xt_roll *roll, uid_t user)
{
	size_t users_count = 0;

	for (size_t i = 0; i < roll->count && !xt_user_is_trusted(user); i++)
		users_count += roll->programs[i]->user == user;
	return roll->count < roll->most && users_count < roll->most / SHARES_IN_WHOLE;
}

static void enrol(struct xt_roll *roll, int socket)
{
	struct xt_program *program = xt_program_create(roll->setup, socket);

	if (!program) {
		close(socket);
		return;
	}
	/* It would not believe us, so it can only be one that does not use the library. */
	if (geteuid() && !xt_user_is_trusted(program->user)) {
		xt_program_destroy(program);
		return;
	}
	if (has_room_for(roll, program->user) &&
	    xt_array_grow(&roll->programs, roll->count, sizeof(struct xt_program *)) &&
	    watch(roll, socket, program) == 0) {
		roll->programs[roll->count++] = program;
		return;
	}
	if (is_news(roll, TOO_MANY))
		xt_note(&roll->setup->notes, "limit",
			"process %d (%s), and any more, is not traced: a session has up to %zu programs, and half of them for one user",
			program->pid, program->comm, roll->most);
	xt_program_destroy(program);
}

static void hang_up(struct xt_program *program)
{
	if (program->socket >= 0)
		program->hung_up_time = xt_node_time();
	xt_close(&program->socket);
}

void xt_roll_dismiss(struct xt_roll *roll, struct xt_program *program, const struct xt_error *why)
{
	if (is_news(roll, MISBEHAVED))
		xt_note(&roll->setup->notes, why->tag,
			"process %d (%s), and any more like it, is traced no further: %.700s",
			program->pid, program->comm, why->text);
	hang_up(program);
}

static void answer(struct xt_roll *roll, struct xt_program *program)
{
	const struct xt_notes *notes = &roll->setup->notes;
	const struct xt_ring_terms terms = { roll->overwrites, roll->prefault_bytes };
	uint64_t had_bytes = xt_program_prefault_bytes(program);
	struct xt_error err;

	int result = xt_program_answer(program, terms, roll->judge, roll->context, &err);
	roll->prefault_bytes -= xt_program_prefault_bytes(program) - had_bytes;
	if (result == -EPIPE)
		hang_up(program);
	else if (result)
		xt_roll_dismiss(roll, program, &err);
	if (program->lanes && program->troubles & XT_OFFER_WENT_ON && is_news(roll, WENT_ON))
		xt_note(notes, "program-late",
			"process %d (%s) went on before the agent had answered it, so its first events are missing, and not counted",
			program->pid, program->comm);
	if (program->troubles & XT_OFFER_CANNOT_MAP && is_news(roll, CANNOT_MAP))
		xt_note(notes, "no-memory",
			"process %d (%s) has no room for its buffers, and is not traced; lower program-buffer-size",
			program->pid, program->comm);
}

void xt_roll_serve(struct xt_roll *roll)
{
	struct epoll_event ready[IN_TURN];
	int count = epoll_wait(roll->epoll, ready, IN_TURN, 0);

	for (int i = 0; i < count; i++) {
		if (ready[i].data.ptr) {
			answer(roll, ready[i].data.ptr);
			continue;
		}
		for (int calls = 0, socket; calls < IN_TURN; calls++) {
			socket = accept4(roll->reception.socket, NULL, NULL, SOCK_CLOEXEC);
			if (socket < 0)
				break;
			enrol(roll, socket);
		}
	}
}

/* Returns how many are left, at the front. */
static size_t wait_for_knocks(const struct xt_roll *roll, struct xt_knock *knocks,
			      struct pollfd *polls, size_t count)
{
	size_t left = 0;

	for (size_t i = 0; i < count; i++)
		polls[i] = (struct pollfd){ knocks[i].socket, POLLIN };
	polls[count] = (struct pollfd){ roll->epoll, POLLIN };
	poll(polls, count + 1, CALL_POLL_MS);
	for (size_t i = 0; i < count; i++) {
		if (polls[i].revents)
			close(knocks[i].socket);
		else
			knocks[left++] = knocks[i];
	}
	return left;
}

void xt_roll_call(struct xt_roll *roll, void (*meanwhile)(void *context))
{
	uint64_t deadline_ns = xt_monotonic_ns() + XT_PROGRAM_PATIENCE_S * XT_NS_PER_S;
	struct xt_knock *knocks = NULL;
	size_t count = xt_knock_on_doors(&knocks, roll->most);
	struct pollfd *polls = calloc(count + 1, sizeof(*polls));

	while (polls && count && xt_monotonic_ns() < deadline_ns) {
		count = wait_for_knocks(roll, knocks, polls, count);
		xt_roll_serve(roll);
		if (meanwhile)
			meanwhile(roll->context);
	}
	if (count && is_news(roll, SILENT))
		xt_note(&roll->setup->notes, "program-silent",
			"process %d and %zu more did not answer in %d s; one that is stopped is traced once it goes on",
			knocks->pid, count - 1, XT_PROGRAM_PATIENCE_S);
	while (count)
		close(knocks[--count].socket);
	free(polls);
	free(knocks);
}
