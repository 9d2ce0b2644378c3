/* The agent's answer to each of home's requests. formats/wire/message.h has the protocol. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "formats/base/units.h"
#include "guest-agent/agent/run.h"

#define IN(phase) (1U << XT_AGENT_RUN_##phase)
#define ONCE_GREETED (IN(PREPARING) | IN(RUNNING) | IN(STOPPED))

static int send_time(struct xt_agent_run *run, enum xt_wire_type type, uint64_t time)
{
	struct xt_kv item = { 0 };

	xt_kv_add_tsc(&item, "time", time);
	xt_channel_send_item(&run->channel, type, &item);
	return 0;
}

static int refuse(struct xt_agent_run *run, const struct xt_error *err)
{
	xt_channel_send_error(&run->channel, XT_WIRE_REFUSED, err);
	return 0;
}

static int send_done(struct xt_agent_run *run)
{
	xt_channel_send_item(&run->channel, XT_WIRE_DONE, NULL);
	return 0;
}

static int answer_hello(struct xt_agent_run *run, const struct xt_kv *request, struct xt_error *err)
{
	const char *id = xt_kv_borrow_text(request, "run");
	struct utsname system = { 0 };
	struct xt_kv item = { 0 };

	if (!xt_wire_is_run(id))
		return XT_FAIL(err, EBADMSG, "bad-message", "a run's name is %d hexadecimal digits",
			       XT_WIRE_RUN_DIGITS);
	snprintf(run->id, sizeof(run->id), "%s", id);
	run->phase = XT_AGENT_RUN_PREPARING;
	uname(&system);
	xt_kv_add_text(&item, "version", XT_VERSION);
	xt_kv_add_text(&item, "kernel", system.release);
	xt_kv_add_text(&item, "arch", system.machine);
	xt_kv_add_text(&item, "abilities",
		       xt_list_abilities(run->config, xt_sources_find_kinds(run->config)).text);
	xt_kv_add_number(&item, "cpus", run->sources.env.cpu_count);
	xt_kv_add_number(&item, "clock_khz", run->sources.clock.khz);
	xt_kv_add_number(&item, "is_tsc", run->sources.clock.is_tsc);
	xt_kv_add_number(&item, "is_emulated", run->sources.clock.is_emulated);
	xt_channel_send_item(&run->channel, XT_WIRE_WELCOME, &item);
	return 0;
}

static void send_name(void *context, const char *probe, const char *fields)
{
	struct xt_agent_run *run = context;
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "probe", probe);
	if (fields)
		xt_kv_add_text(&item, "fields", fields);
	xt_channel_send_item(&run->channel, XT_WIRE_NAME, &item);
	/* Flush during a long list, or home would time out. An error shows at the next flush. */
	if (xt_channel_backlog(&run->channel) > 4 * XT_KIB)
		xt_channel_flush(&run->channel);
}

static int answer_list(struct xt_agent_run *run, const struct xt_kv *request, struct xt_error *err)
{
	const char *pattern = xt_kv_borrow_text(request, "pattern") ?: "";

	if (xt_sources_list(&run->sources, *pattern ? pattern : "*", send_name, run, err))
		return refuse(run, err);
	return send_done(run);
}

static int answer_probe(struct xt_agent_run *run, const struct xt_kv *request, struct xt_error *err)
{
	if (xt_sources_add_probe(&run->sources, xt_kv_borrow_text(request, "probe") ?: "", err))
		return refuse(run, err);
	xt_agent_run_announce(run);
	return send_done(run);
}

static int answer_limit(struct xt_agent_run *run, const struct xt_kv *request,
			XT_UNUSED struct xt_error *err)
{
	struct xt_kv item = { 0 };

	run->limit = (struct xt_limit){
		.max_bytes = xt_min(xt_kv_number(request, "max_bytes") ?: UINT64_MAX,
				    run->config->max_bytes),
		.overwrites = xt_kv_number(request, "overwrites"),
		.keep_cycles =
			xt_ns_to_cycles(xt_kv_number(request, "keep_ns"), run->sources.clock.khz),
	};
	xt_kv_add_number(&item, "max_bytes", run->limit.max_bytes);
	xt_channel_send_item(&run->channel, XT_WIRE_AGREED, &item);
	return 0;
}

static int answer_start(struct xt_agent_run *run, XT_UNUSED const struct xt_kv *request,
			struct xt_error *err)
{
	/* No event is earlier than the time that we send. */
	return xt_agent_run_start(run, err) ? -EIO
					    : send_time(run, XT_WIRE_STARTED, run->state.time);
}

static int answer_ping(struct xt_agent_run *run, XT_UNUSED const struct xt_kv *request,
		       XT_UNUSED struct xt_error *err)
{
	return send_time(run, XT_WIRE_PONG, xt_node_time());
}

static bool is_mark(uint64_t leaf)
{
	return (leaf & ~(uint64_t)XT_WIRE_MARK_LEAF_MASK) == XT_WIRE_MARK_LEAVES;
}

static int answer_mark(struct xt_agent_run *run, const struct xt_kv *request, struct xt_error *err)
{
	uint64_t leaf = xt_kv_number(request, "leaf");
	uint64_t count = xt_kv_number(request, "count");
	uint64_t times[2 * XT_WIRE_MAX_MARKS];
	struct xt_buffer text = { 0 };
	struct xt_kv item = { 0 };

	if (!count || count > XT_WIRE_MAX_MARKS || !is_mark(leaf) || !is_mark(leaf + count - 1))
		return XT_FAIL(err, EBADMSG, "bad-message", "home asked for marks out of range");
	xt_node_clock_mark(leaf, count, times);
	for (size_t i = 0; i < 2 * count; i++)
		xt_buffer_printf(&text, "%s%" PRIu64, i ? " " : "", times[i]);
	xt_kv_add_text(&item, "times", xt_buffer_borrow_text(&text));
	xt_channel_send_item(&run->channel, XT_WIRE_MARKED, &item);
	xt_buffer_release(&text);
	return 0;
}

static int answer_follow(struct xt_agent_run *run, const struct xt_kv *request,
			 XT_UNUSED struct xt_error *err)
{
	xt_sender_follow(&run->sender, &run->sources.writer.spool,
			 xt_kv_number(request, "wants_newest"));
	return 0;
}

static int answer_pull(struct xt_agent_run *run, const struct xt_kv *request,
		       XT_UNUSED struct xt_error *err)
{
	xt_agent_run_catch_up(run);
	xt_sender_pull(&run->sender, &run->sources.writer.spool, xt_kv_number(request, "from"));
	return 0;
}

static int answer_stored(struct xt_agent_run *run, const struct xt_kv *request,
			 XT_UNUSED struct xt_error *err)
{
	if (run->sources.writer.streams)
		xt_agent_run_forget(run, xt_kv_number(request, "next"));
	return 0;
}

static int send_stopped(struct xt_agent_run *run)
{
	struct xt_stream_counts sum = xt_packet_writer_sum(&run->sources.writer);
	struct xt_kv item = { 0 };

	xt_kv_add_tsc(&item, "time", run->state.time);
	xt_kv_add_number(&item, "events", sum.events);
	xt_kv_add_number(&item, "discarded", sum.discarded);
	if (!run->state.is_complete)
		xt_kv_add_number(&item, "was_cut", 1);
	xt_channel_send_item(&run->channel, XT_WIRE_STOPPED, &item);
	return 0;
}

static int answer_stop(struct xt_agent_run *run, XT_UNUSED const struct xt_kv *request,
		       XT_UNUSED struct xt_error *err)
{
	if (run->phase == XT_AGENT_RUN_PREPARING) {
		run->state = (struct xt_run_state){ xt_node_time(), true };
		run->phase = XT_AGENT_RUN_STOPPED;
	}
	xt_agent_run_stop(run, true);
	xt_sources_begin_removal(&run->sources);
	return send_stopped(run);
}

static int answer_resume(struct xt_agent_run *run, XT_UNUSED const struct xt_kv *request,
			 struct xt_error *err)
{
	if (run->sources.count)
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "home resumed a run that has new probes");
	if (xt_agent_run_resume(run, err))
		return refuse(run, err);
	xt_agent_run_send_classes(run, 0);
	return send_stopped(run);
}

static int answer_bye(struct xt_agent_run *run, XT_UNUSED const struct xt_kv *request,
		      XT_UNUSED struct xt_error *err)
{
	xt_run_dir_delete(&run->run_dir);
	xt_sources_remove_probes(&run->sources);
	run->phase = XT_AGENT_RUN_ENDED;
	return send_done(run);
}

static const struct {
	int (*answer)(struct xt_agent_run *run, const struct xt_kv *request, struct xt_error *err);
	unsigned int phases;
} requests[XT_WIRE_TYPES] = {
	[XT_WIRE_HELLO] = { answer_hello, IN(UNGREETED) },
	[XT_WIRE_LIST] = { answer_list, ONCE_GREETED },
	[XT_WIRE_PROBE] = { answer_probe, IN(PREPARING) },
	[XT_WIRE_LIMIT] = { answer_limit, IN(PREPARING) },
	[XT_WIRE_START] = { answer_start, IN(PREPARING) },
	[XT_WIRE_PING] = { answer_ping, ONCE_GREETED },
	[XT_WIRE_MARK] = { answer_mark, ONCE_GREETED },
	[XT_WIRE_FOLLOW] = { answer_follow, ONCE_GREETED },
	[XT_WIRE_PULL] = { answer_pull, ONCE_GREETED },
	[XT_WIRE_STORED] = { answer_stored, ONCE_GREETED },
	[XT_WIRE_STOP] = { answer_stop, ONCE_GREETED },
	[XT_WIRE_RESUME] = { answer_resume, IN(PREPARING) },
	[XT_WIRE_BYE] = { answer_bye, ONCE_GREETED },
};

int xt_agent_run_answer(struct xt_agent_run *run, const struct xt_wire_message *request,
			struct xt_error *err)
{
	if (request->type == XT_WIRE_FAILED) {
		xt_wire_read_error(&request->item, err);
		xt_error_prefix(err, "home gave up");
		return -ECONNABORTED;
	}
	if (!(requests[request->type].phases & 1U << run->phase))
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "home sent a message of type %d out of sequence", request->type);
	return requests[request->type].answer(run, &request->item, err);
}
