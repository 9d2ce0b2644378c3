
#include "formats/base/clock.h"
#include "guest-agent/agent/own_events.h"
#include "guest-agent/debug/server.h"

#define ADD(out, field) xt_buffer_add(out, &(field), sizeof(field))

enum {
	HIT,
	RELEASE,
};

/* These are global, as libxentrail's own state is. */
static struct xentrail_event events[] = {
	[HIT] = { NULL, XT_HIT_NAME, XT_HIT_FIELDS },
	[RELEASE] = { NULL, XT_RELEASE_NAME, XT_RELEASE_FIELDS },
};
static struct xentrail_provider provider = { XENTRAIL_TRACEPOINT_VERSION, XT_COUNT(events),
					     events };

void xt_notify_prepare(const struct xt_config *config)
{
	xt_own_events_add_dir(config);
	xentrail_register(&provider);
}

static void write_event(size_t which, const struct xt_site *site, pid_t tid, uint64_t since_ns,
			uint8_t flag)
{
	const struct xt_breakpoint *breakpoint = &site->owner->breakpoint;
	uint64_t ago_ns = xt_monotonic_ns() - since_ns;
	bool is_debuggers = site->halt.is_debuggers && site->halt.tid == tid;
	const char *place = is_debuggers ? "debugger" : breakpoint->where;
	struct xt_buffer payload = { 0 };

	ADD(&payload, breakpoint->id);
	xt_buffer_add(&payload, breakpoint->user, strlen(breakpoint->user) + 1);
	xt_buffer_add(&payload, place, strlen(place) + 1);
	ADD(&payload, site->pid);
	ADD(&payload, tid);
	ADD(&payload, ago_ns);
	ADD(&payload, flag);
	if (!payload.failed)
		xt_own_event_write(&events[which], xt_buffer_borrow(&payload));
	xt_buffer_release(&payload);
}

static struct xt_kv name_thread(const struct xt_site *site)
{
	struct xt_kv item = { 0 };

	xt_kv_add_number(&item, "pid", site->pid);
	xt_kv_add_number(&item, "tid", site->halt.tid);
	xt_kv_add_number(&item, "is_debuggers", site->halt.is_debuggers);
	return item;
}

void xt_notify_hit(const struct xt_site *site, pid_t tid, uint64_t hit_ns, bool halts)
{
	write_event(HIT, site, tid, hit_ns, halts);
	if (halts) {
		struct xt_kv item = name_thread(site);

		xt_channel_send_item(&site->owner->channel, XT_WIRE_HALTED, &item);
	}
}

void xt_notify_release(const struct xt_site *site, bool has_timed_out)
{
	struct xt_kv item = name_thread(site);

	write_event(RELEASE, site, site->halt.tid, site->halt.began_ns, has_timed_out);
	xt_kv_add_number(&item, "timed_out", has_timed_out);
	if (site->halt.stalls_others)
		xt_kv_add_number(&item, "stalled_ns", xt_monotonic_ns() - site->halt.began_ns);
	xt_channel_send_item(&site->owner->channel, XT_WIRE_RELEASED, &item);
}

void xt_notify_end(struct xt_debug_client *client, const struct xt_error *why)
{
	if (!client || client->is_leaving)
		return;
	xt_channel_send_error(&client->channel, XT_WIRE_FAILED, why);
	client->is_leaving = true;
}
