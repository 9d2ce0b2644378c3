#include "dom0/live/printer.h"

#include <signal.h>
#include <stdlib.h>

#include "dom0/session/worker.h"
#include "formats/base/buffer.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define MAX_WAITING_BYTES (8 * XT_MIB)
#define PIECE_BYTES (16 * XT_KIB)
#define STALL_TIMEOUT_NS (2 * XT_NS_PER_S)
#define TIMEOUT_NS (10 * XT_NS_PER_S)

struct xt_printer {
	int fd;
	struct xt_worker worker;
	_Atomic uint64_t written_lines;

	pthread_mutex_t lock; /* guards the waiting lines */
	struct xt_buffer waiting;

	/* Only the caller's thread uses these. */
	struct xt_notes notes;
	uint64_t given_lines;
	bool has_explained;
};

static uint64_t count_lines(const uint8_t *text, size_t len)
{
	uint64_t count = 0;

	for (const uint8_t *at = text; (at = memchr(at, '\n', text + len - at)); at++)
		count++;
	return count;
}

static int write_waiting(void *context, XT_UNUSED bool is_last, struct xt_error *err)
{
	struct xt_printer *printer = context;
	sigset_t broken_pipe;
	int result = 0;

	/* The recording must go on when a reader such as `head` exits. */
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);

	pthread_mutex_lock(&printer->lock);
	struct xt_buffer text = printer->waiting;
	printer->waiting = (struct xt_buffer){ 0 };
	pthread_mutex_unlock(&printer->lock);

	for (size_t at = 0; result == 0 && at < text.len; at += PIECE_BYTES) {
		size_t len = xt_min(text.len - at, PIECE_BYTES);

		if (xt_write_all(printer->fd, text.data + at, len))
			result = XT_FAIL_ERRNO(err, "live-stopped",
					       "recording goes on, but events cannot be printed");
		else
			printer->written_lines += count_lines(text.data + at, len);
	}
	xt_buffer_release(&text);
	return result;
}

static void destroy(struct xt_printer *printer)
{
	xt_buffer_release(&printer->waiting);
	pthread_mutex_destroy(&printer->lock);
	free(printer);
}

int xt_printer_start(int fd, const struct xt_notes *notes, struct xt_printer **out,
		     struct xt_error *err)
{
	struct xt_printer *printer = calloc(1, sizeof(*printer));
	if (!printer)
		return XT_FAIL_MEMORY(err);

	printer->fd = fd;
	printer->notes = *notes;
	printer->worker.step = write_waiting;
	printer->worker.context = printer;
	pthread_mutex_init(&printer->lock, NULL);

	int result =
		xt_worker_prepare(&printer->worker, err) ?: xt_worker_start(&printer->worker, err);
	if (result == 0) {
		*out = printer;
		return 0;
	}
	xt_worker_join(&printer->worker, 0);
	destroy(printer);
	return result;
}

static void explain_dropping(struct xt_printer *printer)
{
	if (printer->has_explained)
		return;
	printer->has_explained = true;
	if (printer->worker.is_done)
		printer->notes.deliver(printer->notes.context, &printer->worker.error);
	else
		xt_note(&printer->notes, "live-slow",
			"events come faster than the output takes them, so some are not printed; they are still recorded");
}

void xt_printer_add(struct xt_printer *printer, struct xt_span lines)
{
	if (!lines.len)
		return;
	printer->given_lines += count_lines(lines.data, lines.len);

	pthread_mutex_lock(&printer->lock);
	bool has_space = !printer->worker.is_done && printer->waiting.len < MAX_WAITING_BYTES;
	if (has_space)
		xt_buffer_add(&printer->waiting, lines.data, lines.len);
	pthread_mutex_unlock(&printer->lock);

	if (has_space)
		xt_eventfd_signal(printer->worker.event_fd);
	else
		explain_dropping(printer);
}

void xt_printer_finish(struct xt_printer *printer)
{
	uint64_t deadline_ns = xt_monotonic_ns() + TIMEOUT_NS;
	uint64_t seen_lines;
	bool has_ended;

	if (!printer)
		return;
	do {
		seen_lines = printer->written_lines;
		has_ended = xt_worker_join(&printer->worker, STALL_TIMEOUT_NS);
	} while (!has_ended && printer->written_lines != seen_lines &&
		 xt_monotonic_ns() < deadline_ns);

	uint64_t unwritten = printer->given_lines - printer->written_lines;
	if (unwritten)
		xt_note(&printer->notes, "live-dropped",
			"%s of %s events were not printed, as the output did not take them",
			xt_format_count(unwritten).text,
			xt_format_count(printer->given_lines).text);
	if (has_ended)
		destroy(printer);
	else
		pthread_detach(printer->worker.thread);
}
