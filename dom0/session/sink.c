#include "dom0/session/sink.h"

#include <fcntl.h>
#include <signal.h>

#include "dom0/session/describe.h"
#include "dom0/session/summary.h"
#include "formats/base/io.h"
#include "formats/xentrace/patches.h"

enum {
	MIN_WINDOW_BYTES = 512,
	/* A small ring or part should hold at least this many rounds. */
	MIN_ROUNDS = 8,
};

static void on_metadata_change(void *context)
{
	struct xt_sink *sink = context;
	struct xt_error err;

	if (!sink->options->flight_bytes)
		xt_eventfd_signal(sink->worker.event_fd);
	else if (xt_flight_describe(&sink->flight, sink->metadata, &err))
		xt_log_error(sink->log, &err);
}

static int write_queue(void *context, bool is_last, struct xt_error *err)
{
	struct xt_sink *sink = context;
	int result = sink->has_begun ? 0 : xt_stream_begin(&sink->stream, err);

	sink->has_begun = true;
	if (result == 0)
		result = xt_stream_write(&sink->stream, err);
	if (result == 0 && is_last)
		result = xt_stream_mark_end(&sink->stream, NULL, err);
	return result || is_last ? xt_output_close(&sink->output, result, err) : 0;
}

static int open_queue(struct xt_sink *sink, const struct xt_host *host, struct xt_error *err)
{
	const struct xt_session_options *options = sink->options;
	const struct xt_target *target = &sink->output.target;

	if (xt_rotation_is_on(&options->rotation) && !(target->has_path && target->is_file))
		return XT_FAIL(err, EINVAL, "not-a-file",
			       "rotation needs a named file, and %s is not one", target->name);

	sink->shm = &sink->queue;
	sink->stream = (struct xt_output_stream){
		.queue = &sink->queue,
		.output = &sink->output,
		.metadata = options->describe ? sink->metadata : NULL,
		.rotation = options->rotation,
		.notes = xt_log_notes(sink->log),
	};
	sink->worker.step = write_queue;
	sink->worker.context = sink;
	return xt_shm_ring_create_queue(&sink->queue, options->queue_bytes, host->cpu_count, err);
}

/* The stock xentrace needs no tmpfs, so we do without the default one if we must. */
static int create_flight_recorder(struct xt_sink *sink, struct xt_shm_ring_shape shape,
				  struct xt_error *err)
{
	const struct xt_session_options *options = sink->options;
	struct xt_notes notes = xt_log_notes(sink->log);

	int result = xt_flight_create(&sink->flight, options->flight_dir, shape, err);
	if (result && !options->flight_dir_was_given) {
		struct xt_error no_tmpfs = *err;

		result = xt_flight_create(&sink->flight, NULL, shape, err);
		if (result == 0)
			xt_note(&notes, "ring-in-memory",
				"%s; it is in plain memory instead, and will not survive a kill; --ring-dir names a tmpfs where it would",
				no_tmpfs.text);
	}
	if (result) {
		struct xt_error cause = *err;

		xt_error_set(err, cause.tag,
			     "%s; give a smaller -M, or another tmpfs with --ring-dir", cause.text);
	}
	return result;
}

static int open_flight_recorder(struct xt_sink *sink, struct xt_xen *xen, struct xt_error *err)
{
	const struct xt_session_options *options = sink->options;
	const struct xt_target *target = &sink->output.target;
	struct xt_shm_ring_shape shape = {
		.capacity = options->flight_bytes + options->spare_bytes,
		.limit = options->flight_bytes,
		.keep_ns = options->keep_ns,
		.cpu_count = xt_xen_borrow_host(xen)->cpu_count,
		.cpu_khz = xt_xen_borrow_host(xen)->cpu_khz,
	};

	if (options->on_crash && !(target->has_path && target->is_file))
		return XT_FAIL(err, EINVAL, "not-a-file",
			       "--on-crash saves beside a named file, and %s is not one",
			       target->name);
	if (options->on_crash && !xt_domains_are_readable(xen))
		return XT_FAIL(
			err, ENOTSUP, "newer-xen",
			"--on-crash cannot read the state of domains from Xen %s; build xentrail against that release",
			xt_xen_borrow_host(xen)->version);

	sink->shm = &sink->flight.shm;
	sink->snapshot_writer = (struct xt_snapshot_writer){
		.xen = xen,
		.log = sink->log,
		.recorder_path = sink->flight.path,
		.output = &sink->output,
		.options = options,
		.event_fd = sink->worker.event_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	sink->worker.step = xt_snapshot_writer_step;
	sink->worker.context = &sink->snapshot_writer;

	int result = create_flight_recorder(sink, shape, err);
	if (result)
		return result;
	xt_describe_recorder(sink->metadata, options, target);
	return xt_flight_publish(&sink->flight, err);
}

int xt_sink_open(struct xt_sink *sink, const struct xt_session_options *options, struct xt_xen *xen,
		 struct xt_log *log, struct xt_error *err)
{
	*sink = (struct xt_sink){ .options = options,
				  .log = log,
				  .features = xt_xen_borrow_host(xen)->features,
				  .output.options = options->output };

	/* A stream that rotates moves an existing file aside, and so neither loses nor frees it. */
	if (xt_rotation_is_on(&options->rotation)) {
		sink->output.options.force = true;
		sink->output.options.truncates = false;
	}

	int result = xt_output_open(&sink->output, options->path, NULL, err);
	if (result == 0)
		result = xt_worker_prepare(&sink->worker, err);
	if (result)
		return result;

	sink->metadata = xt_metadata_create(on_metadata_change, sink);
	if (!sink->metadata)
		return XT_FAIL_MEMORY(err);
	if (options->flight_bytes)
		return open_flight_recorder(sink, xen, err);
	return open_queue(sink, xt_xen_borrow_host(xen), err);
}

uint32_t xt_sink_window_bytes(const struct xt_sink *sink)
{
	const struct xt_session_options *options = sink->options;
	uint64_t space = options->flight_bytes ? options->flight_bytes : options->queue_bytes;

	if (options->rotation.bytes)
		space = xt_min(space, options->rotation.bytes);
	return xt_min(xt_max(space / MIN_ROUNDS / sink->shm->shape.cpu_count, MIN_WINDOW_BYTES),
		      XT_WINDOW_MAX_BYTES);
}

int xt_sink_start(struct xt_sink *sink, uint32_t cpu, struct xt_error *err)
{
	sink->stream.describing_cpu = cpu;
	return xt_worker_start(&sink->worker, err);
}

static void merely_interrupt(XT_UNUSED int signal_number)
{
}

void xt_sink_abandon(struct xt_sink *sink)
{
	int fd = sink->output.target.fd;
	int pipe_bytes = fcntl(fd, F_GETPIPE_SZ);

	sink->output.is_abandoned = true;
	if (pipe_bytes < 0)
		return;
	/* Root may grow a pipe at will, and then the batch under way fits into it. */
	fcntl(fd, F_SETPIPE_SZ, pipe_bytes + 2 * (XT_BATCH_BYTES + XT_WINDOW_MAX_BYTES));
	/* Before Linux 5.5, growing it does not wake the writer. */
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = merely_interrupt }, NULL);
	pthread_kill(sink->worker.thread, SIGURG);
}

static void report_flight(struct xt_sink *sink, const struct xt_notes *notes)
{
	const struct xt_shm_ring *shm = sink->shm;

	xt_summary_of_snapshot(sink->log, &sink->output, shm->shape.cpu_khz);
	if (shm->header->overwritten)
		xt_note(notes, "overwritten",
			"Xen overwrote %s older records in its buffers; a larger -S holds more",
			xt_format_count(shm->header->overwritten).text);
	if (sink->worker.result && sink->flight.is_anonymous)
		xt_note(notes, "not-written",
			"the flight recorder was in plain memory, so what was not written is gone");
	else if (sink->worker.result)
		xt_note(notes, "recoverable",
			"the flight recorder stays in %s; save it with `xentrail recover FILE`",
			sink->flight.path);
}

void xt_sink_report(struct xt_sink *sink, uint32_t pages)
{
	struct xt_notes notes = xt_log_notes(sink->log);

	if (sink->options->flight_bytes)
		report_flight(sink, &notes);
	else
		xt_summary_of_stream(sink->log, &sink->stream);
	xt_summary_of_remedies(&notes, sink->shm, &sink->output, pages,
			       sink->features & XT_FEATURE_RESIZE);
}

void xt_sink_release(struct xt_sink *sink)
{
	xt_worker_join(&sink->worker, 0);
	xt_target_abandon(&sink->output.target);
	xt_stream_release(&sink->stream);
	xt_shm_ring_close(&sink->queue);
	xt_snapshot_writer_release(&sink->snapshot_writer);
	xt_flight_close(&sink->flight, sink->worker.result == 0);
	xt_metadata_destroy(sink->metadata);
}
