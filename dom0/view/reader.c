#include "dom0/view/reader.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define PROGRESS_INTERVAL_NS (100 * XT_NS_PER_MS)

enum {
	MAX_NOTES = 100,
};

/* From the reader to the server. Both are this program, so it has no version. */
struct message {
	enum {
		PROGRESS,
		LINE,
		READY,
	} kind;
	uint64_t done;
	uint64_t total;
	char text[1200];
};

static void notify(const struct xt_reader_side *side, struct message message, const char *text)
{
	snprintf(message.text, sizeof(message.text), "%s", text);
	if (side->socket >= 0)
		send(side->socket, &message, sizeof(message), MSG_NOSIGNAL);
}

void xt_reader_notify_progress(void *context, const char *work, uint64_t done, uint64_t total)
{
	struct xt_reader_side *side = context;
	uint64_t now_ns = xt_monotonic_ns();

	if (now_ns < side->next_progress_ns)
		return;
	side->next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
	notify(side, (struct message){ PROGRESS, done, total }, work);
}

void xt_reader_notify_line(void *context, const char *line)
{
	notify(context, (struct message){ LINE }, line);
}

/* The kernel sends SIGIO, which kills, when the server closes its end. */
static void die_on_hangup(int socket)
{
	fcntl(socket, F_SETOWN, getpid());
	fcntl(socket, F_SETFL, O_ASYNC);
	if (poll(&(struct pollfd){ socket, POLLRDHUP }, 1, 0))
		_exit(1);
}

static _Noreturn void work(const struct xt_view_ctx *view, const struct xt_question *question)
{
	static xt_view_answer *const answers[] = {
		[XT_ASKS_OUTLINE] = xt_answer_outline, [XT_ASKS_PICTURE] = xt_answer_picture,
		[XT_ASKS_EVENTS] = xt_answer_events,   [XT_ASKS_FILTER] = xt_answer_filter,
		[XT_ASKS_SAMPLES] = xt_answer_samples,
	};
	const struct xt_notes *notes = &view->whole->trace->options.capture.notes;
	struct xt_json json = { .is_one_line = true };
	json_t *root = json_object();
	struct xt_error err;

	die_on_hangup(STDERR_FILENO);

	int result = answers[question->kind](view, question, &json, root, &err);
	if (result == 0 && xt_json_print(&json, root))
		result = XT_FAIL_MEMORY(&err);
	if (result)
		notes->deliver(notes->context, &err);
	fflush(stdout);
	_exit(0);
}

static void take_questions(struct xt_reader_side *side, const struct xt_view_ctx *view)
{
	struct xt_question question;
	int outputs[2];

	signal(SIGCHLD, SIG_IGN);
	while (poll(&(struct pollfd){ side->socket, POLLIN }, 1, -1) > 0 &&
	       xt_receive_with_fds(side->socket, &question, sizeof(question), outputs, 2) > 0) {
		if (xt_fork(&(struct xt_spawn){ .placed =
							XT_FDS(XT_DEV_NULL, outputs[0], outputs[1]),
						.keeps_all_fds = true }) == 0) {
			xt_close(&side->socket);
			work(view, &question);
		}
		xt_close(&outputs[0]);
		xt_close(&outputs[1]);
	}
}

int xt_reader_serve(struct xt_reader_side *side, const struct xt_cursor *whole,
		    struct xt_error *err)
{
	struct xt_view_ctx view = { whole, .overview.fd = -1 };
	struct xt_cursor all = xt_cursor_within(whole, 0, UINT64_MAX);
	int result = xt_view_lanes_list(&view.lanes, whole->trace) ? XT_FAIL_MEMORY(err) : 0;

	if (view.lanes.are_cut)
		xt_note(&whole->trace->options.capture.notes, "limit",
			"showing the first %d lanes; some vCPUs are omitted", XT_MAX_LANES);
	result = result ?: xt_overview_open(&view.overview, whole, &view.lanes, err);
	result = result ?: xt_view_tracks_read(&view.tracks, whole->trace, err);
	if (result == 0 && xt_traffic_is_recorded(whole))
		result = xt_link_table_open(&all, &view.links, err);
	if (view.links)
		xt_link_table_explain(view.links);
	if (result == 0) {
		xt_trace_explain_losses(whole->trace, "the timeline marks each place");
		notify(side, (struct message){ READY }, "");
		take_questions(side, &view);
	}
	xt_link_table_close(view.links);
	xt_view_tracks_release(&view.tracks);
	xt_overview_close(&view.overview);
	xt_view_lanes_release(&view.lanes);
	return result;
}

int xt_reader_start(struct xt_reader *reader, xt_reader_main *run, void *context,
		    const char *const *paths, size_t count, struct xt_error *err)
{
	int socket = -1;
	pid_t pid = xt_fork_connected(
		&(struct xt_spawn){ .death_signal = SIGKILL, .has_own_session = true }, &socket);

	if (pid < 0)
		return XT_FAIL_ERRNO(err, "no-process", "cannot start a process");
	if (pid == 0) {
		xt_signals_survive_writes();
		_exit(run(context, paths, count, &(struct xt_reader_side){ socket }));
	}
	*reader = (struct xt_reader){ XT_READER_OPENING, pid, socket, .notes = json_array() };
	return 0;
}

static void end_process(struct xt_reader *reader)
{
	if (xt_reader_borrow_fd(reader) < 0)
		return;
	kill(reader->pid, SIGKILL);
	waitpid(reader->pid, NULL, 0);
	xt_close(&reader->socket);
	reader->phase = XT_READER_FAILED;
}

void xt_reader_stop(struct xt_reader *reader)
{
	end_process(reader);
	json_decref(reader->progress);
	json_decref(reader->notes);
	*reader = (struct xt_reader){ 0 };
}

int xt_reader_borrow_fd(const struct xt_reader *reader)
{
	return reader->phase == XT_READER_ABSENT ? -1 : reader->socket;
}

void xt_reader_listen(struct xt_reader *reader)
{
	struct message message;
	ssize_t got;

	while ((got = recv(reader->socket, &message, sizeof(message), MSG_DONTWAIT)) > 0) {
		if (message.kind == READY)
			reader->phase = XT_READER_READY;
		if (message.kind == LINE && json_array_size(reader->notes) < MAX_NOTES)
			json_array_append_new(reader->notes, xt_json_text(message.text));
		if (message.kind != PROGRESS)
			continue;
		json_decref(reader->progress);
		reader->progress = json_pack("{sososo}", "work", xt_json_text(message.text), "done",
					     xt_json_count(message.done), "total",
					     xt_json_count(message.total));
	}
	if (got == 0 || errno != EAGAIN)
		end_process(reader);
}

int xt_reader_ask(const struct xt_reader *reader, const struct xt_question *question,
		  const int outputs[2], struct xt_error *err)
{
	if (reader->phase != XT_READER_READY)
		return XT_FAIL(err, EAGAIN, "not-open", "no trace is open yet");
	if (xt_send_with_fds(reader->socket, question, sizeof(*question), outputs, 2))
		return XT_FAIL_ERRNO(err, "busy", "the reader of the trace takes no question now");
	return 0;
}
