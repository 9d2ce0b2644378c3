#include "dom0/view/task.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/line_reader.h"
#include "formats/base/spawn.h"
#include "formats/base/text.h"

#define MAX_ANSWER_BYTES (8 * XT_MIB)
#define MAX_NOTE_BYTES (64 * XT_KIB)
#define CHUNK_BYTES (256 * XT_KIB)

enum {
	OUT,
	ERR,
	NICENESS = 10,
};

static int yield_to_others(XT_UNUSED const void *context)
{
	setpriority(PRIO_PROCESS, 0, NICENESS);
	return 0;
}

pid_t xt_task_spawn(const char *const *words, const int outputs[XT_TASK_FDS], bool is_nice)
{
	/* Ctrl-C is for the server, which ends its children in their order. */
	return xt_spawn(
		&(struct xt_spawn){ .death_signal = SIGTERM,
				    .has_own_session = true,
				    .placed = XT_FDS(XT_DEV_NULL, outputs[OUT], outputs[ERR]),
				    .prepare = is_nice ? yield_to_others : NULL },
		XT_THIS_PROGRAM, words);
}

static int open_outputs(struct xt_task *task, int theirs[XT_TASK_FDS], struct xt_error *err)
{
	for (size_t i = 0; i < XT_TASK_FDS; i++) {
		int ends[2];

		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
			return XT_FAIL_ERRNO(err, "busy", "cannot make a socket");
		task->fds[i] = ends[0];
		theirs[i] = ends[1];
	}
	return 0;
}

static int end_start(struct xt_task *task, int theirs[XT_TASK_FDS], int result)
{
	xt_close(&theirs[OUT]);
	xt_close(&theirs[ERR]);
	if (result)
		xt_task_release(task);
	return result;
}

int xt_task_ask(struct xt_task *task, const struct xt_reader *reader,
		const struct xt_question *question, struct xt_error *err)
{
	int theirs[XT_TASK_FDS] = { -1, -1 };

	*task = (struct xt_task){ XT_TASK_READS, .fds = { -1, -1 } };
	return end_start(task, theirs,
			 open_outputs(task, theirs, err)
				 ?: xt_reader_ask(reader, question, theirs, err));
}

int xt_task_run(struct xt_task *task, const char *const *words, enum xt_task_manner manner,
		struct xt_error *err)
{
	int theirs[XT_TASK_FDS] = { -1, -1 };

	*task = (struct xt_task){ manner, .fds = { -1, -1 } };

	int result = open_outputs(task, theirs, err);
	if (result == 0 && (task->pid = xt_task_spawn(words, theirs, manner == XT_TASK_READS)) < 0)
		result = XT_FAIL_ERRNO(err, "busy", "cannot start a process");
	return end_start(task, theirs, result);
}

bool xt_task_serve(struct xt_task *task, const struct pollfd polled[XT_TASK_FDS])
{
	for (size_t i = 0; i < XT_TASK_FDS; i++) {
		struct xt_buffer *printed = &task->printed[i];
		uint8_t *space = polled[i].revents ? xt_buffer_reserve(printed, CHUNK_BYTES) : NULL;
		ssize_t got = space ? read(task->fds[i], space, CHUNK_BYTES) : 0;

		if (polled[i].revents && got <= 0)
			xt_close(&task->fds[i]);
		printed->len += got > 0 ? got : 0;
	}
	task->printed[ERR].len = xt_min(task->printed[ERR].len, MAX_NOTE_BYTES);
	task->is_too_long = task->printed[OUT].len > MAX_ANSWER_BYTES;
	return task->is_too_long || (task->fds[OUT] < 0 && task->fds[ERR] < 0);
}

static void add_notes(struct xt_buffer *reply, const char *lines)
{
	xt_buffer_printf(reply, "\"notes\":[");
	for (const char *at = lines; *at; at += *at == '\n') {
		xt_buffer_add(reply, ",", at != lines);
		at = xt_message_text(at);
		xt_text_quote(reply, at, strcspn(at, "\n"), XT_TEXT_FOR_JSON);
		at += strcspn(at, "\n");
	}
	xt_buffer_printf(reply, "]}");
}

void xt_reply_refusal(struct xt_buffer *reply, const struct xt_error *why)
{
	char line[sizeof(*why) + 4];

	snprintf(line, sizeof(line), "%s [%s]", why->text, why->tag);
	xt_buffer_printf(reply, "{\"ok\":false,\"answer\":null,");
	add_notes(reply, line);
}

static void add_answer(struct xt_task *task, struct xt_buffer *reply)
{
	struct xt_buffer *out = &task->printed[OUT];
	bool is_list = task->manner == XT_TASK_LISTS;

	for (size_t i = 0; is_list && i + 1 < out->len; i++)
		out->data[i] = out->data[i] == '\n' ? ',' : out->data[i];
	xt_buffer_add(reply, "[", is_list);
	xt_buffer_add(reply, out->data, out->len);
	xt_buffer_add(reply, "]", is_list);
}

bool xt_task_finish(struct xt_task *task, struct xt_buffer *reply)
{
	const struct xt_buffer *out = &task->printed[OUT];
	int status = 0;

	if (task->is_too_long) {
		xt_reply_refusal(
			reply,
			&(struct xt_error){
				"limit",
				"the answer is longer than the limit of 8 MiB; ask for less, or use the command line" });
		return false;
	}
	if (task->pid)
		waitpid(task->pid, &status, 0);
	task->pid = 0;

	/* A worker's status is not ours to see, but its answer ends with a line's end. */
	bool is_complete = out->len && out->data[out->len - 1] == '\n';
	bool has_succeeded =
		!status && !out->failed && (is_complete || task->manner != XT_TASK_READS);
	xt_buffer_printf(reply, "{\"ok\":%s,\"answer\":", has_succeeded ? "true" : "false");
	if (has_succeeded && task->manner != XT_TASK_CONTROLS)
		add_answer(task, reply);
	else
		xt_buffer_printf(reply, "null");
	if (!has_succeeded && (WIFSIGNALED(status) || !task->printed[ERR].len))
		xt_buffer_printf(&task->printed[ERR],
				 "the process that was to answer died [died]\n");
	xt_buffer_printf(reply, ",");
	add_notes(reply, xt_buffer_borrow_text(&task->printed[ERR]));
	return has_succeeded;
}

void xt_task_release(struct xt_task *task)
{
	if (task->pid > 0) {
		kill(task->pid, SIGKILL);
		waitpid(task->pid, NULL, 0);
	}
	task->pid = 0;
	for (size_t i = 0; i < XT_TASK_FDS; i++) {
		xt_close(&task->fds[i]);
		xt_buffer_release(&task->printed[i]);
	}
}
