#include "dom0/ringd/passes.h"

#include "dom0/ringd/overwrite_drain.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"

#define CHECK_INTERVAL_NS XT_NS_PER_S
/* While Xen overwrites, a check only sees that its settings are still ours. */
#define OVERWRITING_CHECK_INTERVAL_NS (5 * XT_NS_PER_S)
/* How long we give Xen, at the end, to write the record that brings its count of losses. */
#define SETTLE_NS (250 * XT_NS_PER_MS)
#define SETTLE_STEP_NS (2 * XT_NS_PER_MS)

static void send_note(void *socket, const struct xt_error *note)
{
	struct xt_control_msg message = { .type = XT_CONTROL_MSG_NOTE, .error = *note };

	xt_control_send(*(int *)socket, &message, NULL, 0);
}

struct xt_notes xt_client_borrow_notes(struct xt_client *client)
{
	return (struct xt_notes){ send_note, &client->socket };
}

static void send_note_to_all(void *context, const struct xt_error *note)
{
	struct xt_clients *clients = context;

	for (size_t i = 0; i < clients->count; i++)
		send_note(&clients->all[i]->socket, note);
}

void xt_clients_mark_gap_everywhere(struct xt_clients *clients, struct xt_client_filter *filter,
				    enum xt_gap kind, uint64_t since_tsc)
{
	for (uint32_t cpu = 0; cpu < clients->tracing.drain.cpu_count; cpu++)
		xt_client_filter_mark_gap(filter, cpu, kind, since_tsc);
}

/* A long write costs dom0 its credit with Xen's scheduler, and small rings overflow meanwhile. */
static uint64_t choose_wake_bytes(const struct xt_clients *clients, const struct xt_client *client)
{
	uint64_t ring_bytes = (uint64_t)clients->tracing.map.pages * XT_PAGE_BYTES;

	return xt_min(xt_min(XT_WAKE_BYTES, 2 * ring_bytes), client->shm.shape.capacity / 8);
}

static void wake_clients(struct xt_clients *clients, uint64_t now_ns)
{
	for (size_t i = 0; i < clients->count; i++) {
		struct xt_client *client = clients->all[i];
		uint64_t waiting = client->shm.header->bytes - client->woken_at_bytes;
		bool is_due = now_ns - client->woken_ns >= client->request.latency_ns ||
			      waiting >= choose_wake_bytes(clients, client);

		if (client->event_fd >= 0 && waiting && is_due) {
			xt_eventfd_signal(client->event_fd);
			client->woken_ns = now_ns;
			client->woken_at_bytes += waiting;
		}
	}
}

static int pass_at(struct xt_clients *clients, uint64_t now_ns, struct xt_error *err)
{
	int result = xt_tracing_adopt_cpus(&clients->tracing, err);

	if (result == 0 && !clients->tracing.applied.overwrites)
		result = xt_drain_pass(&clients->tracing.drain, now_ns, err);
	clients->passed_ns = now_ns;
	wake_clients(clients, now_ns);
	return result;
}

int xt_clients_pass(struct xt_clients *clients, struct xt_error *err)
{
	return pass_at(clients, xt_monotonic_ns(), err);
}

static void watch_for_rivals(struct xt_clients *clients)
{
	struct xt_notes everyone = { send_note_to_all, clients };
	struct xt_drain *drain = &clients->tracing.drain;

	if (xt_tracing_defend(&clients->tracing)) {
		xt_note(&everyone, "mask-changed",
			"another program changed Xen's %s; it is restored, and a gap is marked",
			clients->tracing.features & XT_FEATURE_GET_STATE ? "tracing"
									 : "event mask");
		for (size_t i = 0; i < clients->count; i++)
			xt_clients_mark_gap_everywhere(clients, clients->all[i]->filter,
						       XT_GAP_AMONG_RECORDS, clients->defended_tsc);
	}
	clients->defended_tsc = drain->newest_tsc;
	if (!clients->has_seen_rival && xt_cpuset_next(&drain->disturbed, 0) != XT_MAX_CPUS) {
		xt_note(&everyone, "rival-reader",
			"another program, such as xenmon, is taking records from the rings; stop it. The gaps are marked");
		clients->has_seen_rival = true;
	}
}

void xt_clients_explain_cpus(struct xt_clients *clients, struct xt_client *client,
			     const struct xt_cpuset *cpus)
{
	struct xt_cpuset its_own = *cpus;

	xt_cpuset_intersect(&its_own, &client->request.cpus);
	xt_health_explain(&clients->health, &its_own,
			  &(struct xt_notes){ send_note, &client->socket });
}

int xt_clients_pass_and_check(struct xt_clients *clients, struct xt_error *err)
{
	struct xt_tracing *tracing = &clients->tracing;
	uint64_t idle_ns[XT_MAX_CPUS];
	struct xt_cpuset switching = { 0 };

	bool has_sample = xt_xen_read_idle_ns(tracing->xen, idle_ns) == 0;
	clients->checked_ns = xt_monotonic_ns();
	if (has_sample)
		xt_health_sample(&clients->health, &tracing->drain, idle_ns, clients->checked_ns);
	int result = pass_at(clients, clients->checked_ns, err);
	if (result)
		return result;
	watch_for_rivals(clients);
	if (!has_sample)
		return 0;

	if (tracing->applied.on && !clients->demand_has_changed &&
	    xt_selection_has(tracing->applied.selection, XT_EVENT_RUNSTATE))
		switching = tracing->applied.cpus;
	clients->demand_has_changed = false;

	clients->health.has_hotplug = tracing->features & XT_FEATURE_HOTPLUG;
	struct xt_cpuset changed = xt_health_judge(&clients->health, &tracing->drain, &switching);
	if (xt_cpuset_next(&changed, 0) != XT_MAX_CPUS) {
		for (size_t i = 0; i < clients->count; i++)
			xt_clients_explain_cpus(clients, clients->all[i], &changed);
	}
	/* Such a CPU has no next record to carry its gap, and every part must show it. */
	for (size_t i = 0; clients->health.is_losing_records && i < clients->count; i++)
		xt_client_filter_flush_losses(clients->all[i]->filter, clients->passed_ns,
					      tracing->drain.settled_tsc, false);
	return 0;
}

uint64_t xt_clients_deadline_ns(const struct xt_clients *clients)
{
	uint64_t poll_ns = clients->tracing.drain.needs_pass ? 0 : CHECK_INTERVAL_NS;

	if (clients->tracing.applied.overwrites)
		return clients->passed_ns + OVERWRITING_CHECK_INTERVAL_NS;
	for (size_t i = 0; i < clients->count; i++)
		poll_ns = xt_min(poll_ns, clients->all[i]->request.poll_ns);
	return clients->count ? clients->passed_ns + poll_ns : UINT64_MAX;
}

int xt_clients_work(struct xt_clients *clients, struct xt_error *err)
{
	/* In a PV dom0, reading the clock can be a system call. */
	uint64_t now_ns = xt_monotonic_ns();

	/* Draining comes first, since the rings fill while we check. */
	int result = pass_at(clients, now_ns, err);
	if (result == 0 && now_ns - clients->checked_ns >= CHECK_INTERVAL_NS)
		result = xt_clients_pass_and_check(clients, err);
	return result;
}

int xt_clients_settle(struct xt_clients *clients, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + SETTLE_NS;
	int result = xt_clients_pass_and_check(clients, err);

	while (result == 0 && xt_drain_may_have_lost(&clients->tracing.drain) &&
	       xt_monotonic_ns() < deadline_ns) {
		xt_sleep_ns(SETTLE_STEP_NS);
		result = xt_clients_pass(clients, err);
	}
	return result;
}

void xt_clients_flush_losses(struct xt_clients *clients, struct xt_client *client, uint64_t now_tsc)
{
	const struct xt_drain *drain = &clients->tracing.drain;

	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].ring.may_have_lost)
			xt_client_filter_mark_gap(client->filter, cpu, XT_GAP_CERTAIN, 0);
	}
	xt_client_filter_flush_losses(client->filter, xt_monotonic_ns(), now_tsc, true);
}

int xt_clients_overwrite_drain(struct xt_clients *clients, bool is_last, struct xt_error *err)
{
	int result = xt_clients_pass_and_check(clients, err);

	return result ? result
		      : xt_overwrite_drain(&clients->tracing, &clients->all[0]->shm, is_last, err);
}

void xt_clients_sync(struct xt_clients *clients)
{
	struct xt_error met_again_at_next_pass;

	if (!clients->count)
		return;
	if (clients->tracing.applied.overwrites) {
		struct xt_error err;

		if (xt_clients_overwrite_drain(clients, false, &err))
			send_note_to_all(clients, &err);
		return;
	}
	xt_clients_settle(clients, &met_again_at_next_pass);
	/* A second pass, so that the settled time is as good as now. */
	xt_clients_pass(clients, &met_again_at_next_pass);
	for (size_t i = 0; i < clients->count; i++) {
		if (clients->all[i]->shm.shape.limit)
			xt_clients_flush_losses(clients, clients->all[i],
						clients->tracing.drain.settled_tsc);
	}
}
