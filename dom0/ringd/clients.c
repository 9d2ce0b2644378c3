#include "dom0/ringd/clients.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dom0/ringd/passes.h"
#include "formats/base/io.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"

enum {
	MAX_SAMPLE_BYTES = 16 * 1024 * 1024,
};

static void connect_filters(struct xt_clients *clients)
{
	struct xt_drain *drain = &clients->tracing.drain;

	drain->filter_count = clients->count;
	drain->window_bytes = XT_WINDOW_MAX_BYTES;
	for (size_t i = 0; i < clients->count; i++) {
		drain->filters[i] = clients->all[i]->filter;
		drain->window_bytes =
			xt_min(drain->window_bytes, clients->all[i]->request.window_bytes);
	}
}

static int apply_demand(struct xt_clients *clients, struct xt_error *err)
{
	struct xt_demand demand = clients->left_on;

	for (size_t i = 0; i < clients->count; i++)
		xt_demand_add(&demand, &clients->all[i]->request);
	clients->demand_has_changed = true;
	return xt_tracing_apply(&clients->tracing, &demand, err);
}

static int remove_client(struct xt_clients *clients, size_t index, struct xt_error *err)
{
	assert(index < clients->count);
	xt_client_destroy(clients->all[index]);
	clients->all[index] = clients->all[--clients->count];
	connect_filters(clients);
	if (clients->count)
		return apply_demand(clients, err);

	int result = xt_tracing_give_back(&clients->tracing,
					  clients->leaves_on ? &clients->left_on : NULL, err);
	/* An owner that is kept alive meets its next client as a new owner would. */
	struct xt_log *log = clients->log;
	int lock_fd = clients->lock_fd;
	memset(clients, 0, sizeof(*clients));
	clients->log = log;
	clients->lock_fd = lock_fd;
	return result;
}

void xt_clients_tidy(struct xt_clients *clients)
{
	struct xt_error left_to_next_client;

	/* The killed owner had buffers, so none are allocated and their size does not matter. */
	if (!clients->count && xt_tracing_was_abandoned(clients->lock_fd) &&
	    xt_tracing_take(&clients->tracing, clients->log, clients->lock_fd,
			    (struct xt_sizing){ 0 }, &left_to_next_client) == 0)
		xt_tracing_give_back(&clients->tracing, NULL, &left_to_next_client);
}

/* The client's place, or clients->count. */
static size_t find_client(const struct xt_clients *clients, int socket)
{
	size_t index = 0;

	while (index < clients->count && clients->all[index]->socket != socket)
		index++;
	return index;
}

struct xt_drained xt_clients_drain(struct xt_clients *clients, int socket)
{
	const struct xt_drain *drain = &clients->tracing.drain;
	size_t index = find_client(clients, socket);
	struct xt_error met_again_at_next_pass;
	struct xt_drained drained = { 0 };

	if (index == clients->count)
		return drained;

	const struct xt_client *client = clients->all[index];
	xt_clients_pass(clients, &met_again_at_next_pass);
	xt_client_filter_flush_losses(client->filter, clients->passed_ns, drain->settled_tsc,
				      false);
	drained.newest_tsc = drain->newest_tsc;
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		const struct xt_drain_cpu *state = &drain->cpus[cpu];

		if (state->ring.may_have_lost && xt_cpuset_has(&client->request.cpus, cpu))
			drained.doubt_tsc =
				xt_min(drained.doubt_tsc ?: UINT64_MAX, state->last_tsc);
	}
	return drained;
}

void xt_clients_add_samples(struct xt_clients *clients, int socket, int fd)
{
	size_t index = find_client(clients, socket);
	struct xt_error met_again_at_next_pass;
	off_t len = lseek(fd, 0, SEEK_END);
	uint8_t *records = len > 0 && len <= MAX_SAMPLE_BYTES ? malloc(len) : NULL;

	if (records && index < clients->count && xt_pread_all(fd, records, len, 0) == 0 &&
	    xt_clients_pass(clients, &met_again_at_next_pass) == 0)
		xt_drain_add_samples(&clients->tracing.drain, clients->all[index]->filter,
				     clients->passed_ns, (struct xt_span){ records, len });
	free(records);
}

/* Pools come and go, so Xen is asked whenever a client's domains are chosen. */
static void check_granularity(const struct xt_clients *clients, const struct xt_client *client)
{
	if (xt_request_filters_in_dom0(&client->request) &&
	    xt_xen_has_core_scheduling(clients->tracing.xen))
		xt_client_filter_expect_core_scheduling(client->filter);
}

int xt_clients_choose(struct xt_clients *clients, int socket, const struct xt_domain_set *domains,
		      struct xt_error *err)
{
	size_t index = find_client(clients, socket);

	if (index == clients->count)
		return XT_FAIL(err, EPROTO, "protocol", "this connection has not joined");

	/* The rings may still hold the last records of a domain that is chosen no more. */
	int result = xt_clients_pass(clients, err);
	if (result == 0)
		result = xt_client_choose(clients->all[index], domains, err);
	check_granularity(clients, clients->all[index]);
	return result ? result : apply_demand(clients, err);
}

static int drain_for_leaving(struct xt_clients *clients, const struct xt_client *client,
			     struct xt_error *err)
{
	struct xt_tracing *tracing = &clients->tracing;
	bool leaves_on = client->request.flags & XT_REQUEST_LEAVE_ON;
	bool stops = clients->count == 1 && !clients->leaves_on && !leaves_on;

	if (tracing->applied.overwrites)
		return xt_clients_overwrite_drain(clients, true, err);

	bool will_flush =
		stops && tracing->features & XT_FEATURE_FLUSH_LOST && !tracing->was_found_on;
	int result = will_flush ? xt_clients_pass_and_check(clients, err)
				: xt_clients_settle(clients, err);
	if (result == 0 && leaves_on) {
		clients->leaves_on = true;
		xt_demand_add(&clients->left_on, &client->request);
	}
	if (result || !stops)
		return result;

	result = xt_tracing_stop(tracing, err);
	if (result == 0)
		result = xt_clients_pass(clients, err);
	if (result == 0)
		xt_tracing_trust_counts(tracing);
	return result;
}

int xt_clients_leave(struct xt_clients *clients, int socket, struct xt_error *err)
{
	size_t index = find_client(clients, socket);
	struct xt_error second;

	if (index == clients->count)
		return -ENOENT;

	struct xt_client *client = clients->all[index];
	int result = drain_for_leaving(clients, client, err);
	xt_clients_flush_losses(clients, client, clients->tracing.drain.newest_tsc);

	int removed = remove_client(clients, index, result ? &second : err);
	return result ? result : removed;
}

/* Deliver what the rings held before us. Whether tracing ran on after it, nothing can tell. */
static int keep_stale_records(struct xt_clients *clients, struct xt_client *client,
			      struct xt_error *err)
{
	const struct xt_drain *drain = &clients->tracing.drain;
	struct xt_notes notes = xt_client_borrow_notes(client);

	int result = xt_clients_pass(clients, err);
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (drain->cpus[cpu].windows)
			xt_client_filter_mark_gap(client->filter, cpu, XT_GAP_UNLESS_COUNTED, 0);
	}
	if (result == 0 && client->shm.header->records)
		xt_note(&notes, "stale-records",
			"the capture begins with %s records from before it started, and then a marked gap; -D discards those",
			xt_format_count(client->shm.header->records).text);
	return result;
}

static int start_first(struct xt_clients *clients, struct xt_client *client, struct xt_error *err)
{
	struct xt_notes notes = xt_client_borrow_notes(client);

	if (client->request.flags & XT_REQUEST_REJOIN)
		return 0;
	if (clients->tracing.follows_killed_owner)
		xt_note(&notes, "cleaned-up",
			"the last collector was killed and left tracing on; this one will put Xen back as that one found it");
	if (clients->tracing.has_resized && !(client->request.flags & XT_REQUEST_DISCARD))
		xt_note(&notes, "resized",
			"Xen's buffers were made anew for -S, so any records from before are gone");

	/* Xen's counts of overwritten records start again only after tracing has been off. */
	if (client->request.flags & XT_REQUEST_OVERWRITE && xt_tracing_stop(&clients->tracing, err))
		return -EIO;

	int result = client->request.flags & XT_REQUEST_DISCARD
			     ? xt_tracing_discard(&clients->tracing, &notes, err)
			     : keep_stale_records(clients, client, err);
	if (result == 0 && client->request.flags & XT_REQUEST_ONLY_LISTEN)
		result = xt_tracing_probe(&clients->tracing, err);
	return result;
}

static int make_way(struct xt_clients *clients, const struct xt_client *client,
		    struct xt_error *err)
{
	uint32_t flags = client->request.flags;
	struct xt_sizing sizing = {
		.pages = client->request.pages,
		.resizes = flags & XT_REQUEST_RESIZE && !(flags & XT_REQUEST_REJOIN),
		.may_stop = !(flags & XT_REQUEST_ONLY_LISTEN),
	};

	if (find_client(clients, client->socket) != clients->count)
		return XT_FAIL(err, EPROTO, "protocol", "this connection has joined already");
	if (clients->count == XT_MAX_SESSIONS)
		return XT_FAIL(err, EBUSY, "limit",
			       "%d captures are running, which is the limit; stop one",
			       XT_MAX_SESSIONS);
	if (clients->tracing.applied.overwrites)
		return XT_FAIL(
			err, EBUSY, "rings-exclusive",
			"a flight recorder with --overwrite has Xen's buffers to itself; stop it (see `xentrail sessions`), or start it with -M instead");
	if (clients->count && flags & XT_REQUEST_OVERWRITE)
		return XT_FAIL(
			err, EBUSY, "rings-exclusive",
			"--overwrite needs Xen's buffers to itself, and a capture or `top` is reading them; stop that (see `xentrail sessions`), or give -M instead");
	/* What the rings hold now is from before the newcomer's time. */
	if (clients->count)
		return xt_clients_pass(clients, err);
	return xt_tracing_take(&clients->tracing, clients->log, clients->lock_fd, sizing, err);
}

/* Xen logs the vCPUs' states as tracing starts, if the CPU that we are on is traced. */
static int start_with_states(struct xt_clients *clients, struct xt_client *client,
			     struct xt_error *err)
{
	struct xt_tracing *tracing = &clients->tracing;
	bool must_ask = xt_tracing_is_on(tracing) ||
			xt_cpuset_count(&client->request.cpus) < tracing->drain.cpu_count;
	bool needs_states = xt_selection_has(client->request.selection, XT_EVENT_VCPU_STATE) ||
			    xt_request_filters_in_dom0(&client->request);

	int result = apply_demand(clients, err);
	if (result)
		return result;
	if (must_ask && needs_states)
		xt_tracing_log_state(tracing);
	xt_client_filter_expect_states(client->filter, true);
	result = xt_clients_pass_and_check(clients, err);
	xt_client_filter_expect_states(client->filter, false);
	return result;
}

static int admit(struct xt_clients *clients, struct xt_client *client, struct xt_error *err)
{
	struct xt_cpuset all = xt_cpuset_first(clients->tracing.drain.cpu_count);

	if (client->shm.shape.cpu_count != clients->tracing.drain.cpu_count)
		return XT_FAIL(err, EPROTO, "protocol",
			       "the session and the owner disagree about the host's CPUs");
	connect_filters(clients);
	if (client->request.flags & XT_REQUEST_REJOIN)
		xt_clients_mark_gap_everywhere(clients, client->filter, XT_GAP_CERTAIN, 0);
	xt_clients_explain_cpus(clients, client, &all);

	int result = clients->count == 1 ? start_first(clients, client, err) : 0;
	return result ? result : start_with_states(clients, client, err);
}

int xt_clients_join(struct xt_clients *clients, int socket, const struct xt_request *request,
		    int fds[XT_CONTROL_MAX_FDS], struct xt_welcome *welcome, struct xt_error *err)
{
	struct xt_client *client = NULL;
	struct xt_error second;

	int result = xt_client_create(request, fds, &client, err);
	if (result)
		return result;
	client->socket = socket;
	result = make_way(clients, client, err);
	if (result) {
		xt_client_destroy(client);
		return result;
	}
	check_granularity(clients, client);

	*welcome = (struct xt_welcome){
		.pages = clients->tracing.map.pages,
		.has_allocated = clients->tracing.has_allocated,
		.other_sessions = clients->count,
		.owner_pid = getpid(),
		.flags = request->flags,
		.takes_samples = true,
	};
	clients->tracing.has_allocated = false;
	clients->all[clients->count++] = client;
	result = admit(clients, client, err);
	if (result)
		remove_client(clients, clients->count - 1, &second);
	return result;
}
