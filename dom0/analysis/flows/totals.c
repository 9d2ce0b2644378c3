#include "dom0/analysis/flows/totals.h"

#include "dom0/analysis/flows/routes.h"

static void add(struct xt_amount *amount, uint32_t bytes)
{
	amount->count++;
	amount->bytes += bytes;
}

static uint64_t find_process_key(const struct xt_sock_event *sock)
{
	return (uint64_t)sock->run << 32 | sock->pid;
}

static void count_event(void *context, const struct xt_sock_event *sock)
{
	struct xt_totals *totals = context;

	if (!sock->is_chosen || xt_sock_event_peeks(sock))
		return;

	struct xt_process_totals *process =
		xt_map_find(&totals->processes, find_process_key(sock), 0);
	if (!process)
		return;
	/* Threads may have names of their own, and a process may run another program. */
	if (!*process->comm || sock->tid == sock->pid)
		memcpy(process->comm, sock->comm, sizeof(process->comm));
	process->run = sock->run;
	process->pid = sock->pid;
	process->all_bytes += sock->bytes;
	add(&process->moved[sock->is_receive], sock->bytes);
}

static struct xt_connection_totals *find_connection(struct xt_totals *totals,
						    const struct xt_sock_event *sock)
{
	struct xt_route_key route = xt_sock_event_find_route(sock);

	route.content = sock->is_receive;

	uint64_t hash = xt_route_key_hash(&route, 0);
	uint8_t *marks = &totals->connection_marks[hash / 8 % sizeof(totals->connection_marks)];
	if (totals->connections.count < totals->connections.most)
		*marks |= 1 << hash % 8;
	if (!(*marks >> hash % 8 & 1)) {
		totals->connections.refusals++;
		return NULL;
	}

	struct xt_connection_totals *connection =
		xt_map_find(&totals->connections, find_process_key(sock), hash);
	if (connection && !connection->ends[sock->is_receive].exists)
		connection->ends[sock->is_receive] = *sock;
	return connection;
}

static void offer(struct xt_extremes *extremes, size_t most, const struct xt_link *link,
		  int64_t weight)
{
	size_t at = extremes->count;

	while (at && extremes->list[at - 1].weight < weight)
		at--;
	if (at == most)
		return;
	extremes->count = xt_min(extremes->count + 1, most);
	memmove(&extremes->list[at + 1], &extremes->list[at],
		(extremes->count - 1 - at) * sizeof(*extremes->list));
	extremes->list[at] = (struct xt_extreme){ weight, xt_link_keep(link) };
}

static void count_link(void *context, const struct xt_link *link)
{
	struct xt_totals *totals = context;
	int64_t latency = xt_link_latency(link);
	uint64_t bound = xt_link_bound(link);

	if ((!link->send->is_chosen && !link->receive->is_chosen) ||
	    xt_sock_event_peeks(link->receive))
		return;
	add(&totals->linked, link->bytes);
	totals->inferred += link->is_inferred;
	xt_histogram_add(&totals->latencies, latency > 0 ? latency : 0);
	offer(&totals->slowest, totals->most_extremes, link, latency);
	if (latency < 0 && -(uint64_t)latency > bound) {
		totals->early++;
		offer(&totals->earliest, totals->most_extremes, link, -latency - (int64_t)bound);
	}

	struct xt_connection_totals *connection = find_connection(totals, link->send);
	if (!connection)
		return;
	if (!connection->linked.count) {
		connection->ends[true] = *link->receive;
		connection->worst_latency = latency;
	}
	connection->all_bytes += link->bytes;
	add(&connection->linked, link->bytes);
	connection->inferred += link->is_inferred;
	connection->latency_sum += (double)latency;
	if (latency > connection->worst_latency)
		connection->worst_latency = latency;
}

static void count_unlinked(void *context, const struct xt_sock_event *sock, uint32_t bytes,
			   enum xt_unlinked reason)
{
	struct xt_totals *totals = context;

	if (!sock->is_chosen || xt_sock_event_peeks(sock))
		return;
	add(&totals->unlinked[sock->is_receive], bytes);
	totals->reasons[sock->is_receive][reason]++;

	struct xt_connection_totals *connection =
		reason == XT_UNLINKED_REPEATED ? NULL : find_connection(totals, sock);
	if (connection)
		connection->all_bytes += bytes;
}

int xt_totals_gather(struct xt_totals *totals, struct xt_cursor *cursor, struct xt_error *err)
{
	const struct xt_match_listener listener = { count_event, count_link, count_unlinked, totals,
						    .requests = totals->requests };
	struct xt_arena *arena = &totals->arena;
	bool *oom = &totals->oom;

	totals->latencies = (struct xtp_histogram){ arena, oom };
	totals->processes = (struct xtp_map){ arena, oom, sizeof(struct xt_process_totals),
					      XT_TOTALS_MAX_ROWS };
	totals->connections = (struct xtp_map){ arena, oom, sizeof(struct xt_connection_totals),
						XT_TOTALS_MAX_ROWS };
	totals->slowest.list =
		xt_arena_allocate(arena, totals->most_extremes, sizeof(struct xt_extreme));
	totals->earliest.list =
		xt_arena_allocate(arena, totals->most_extremes, sizeof(struct xt_extreme));
	if (!totals->slowest.list || !totals->earliest.list)
		return XT_FAIL_MEMORY(err);

	int result = xt_links_stream(cursor, &listener, err);
	return result == 0 && *oom ? XT_FAIL_MEMORY(err) : result;
}

void xt_totals_release(struct xt_totals *totals)
{
	xt_map_release(&totals->processes);
	xt_map_release(&totals->connections);
	xt_arena_release(&totals->arena);
}
