/* `grants`: what each domain maps and copies of another's pages. It needs xen-patches. */
#include "dom0/analysis/reports/cached_map.h"

enum {
	MAX_ROWS = 8 * 1024,
	SOURCE_IS_REF = 1,
	DESTINATION_IS_REF = 2,
};

enum {
	WANT_MAPPED,
	WANT_UNMAPPED,
	WANT_COPIED,
};

enum {
	FIELD_DOMAIN,
	FIELD_BYTES,
	FIELD_PEER,
	FIELD_SOURCE = FIELD_PEER,
	FIELD_DESTINATION,
	FIELD_FLAGS,
};

static const struct xtp_want wants[] = {
	[WANT_MAPPED] = { "mem.grant_mapped", { "domain", "bytes", "peer_domain" } },
	[WANT_UNMAPPED] = { "mem.grant_unmapped", { "domain", "bytes", "peer_domain" } },
	[WANT_COPIED] = { "mem.grant_copied",
			  { "domain", "bytes", "source_domain", "destination_domain", "flags" } },
	{ 0 },
};

struct row {
	uint64_t maps;
	uint64_t unmaps;
	uint64_t copies;
	uint64_t mapped_bytes;
	uint64_t read_bytes;
	uint64_t written_bytes;
};

struct grants {
	bool has_events;
	struct xt_cached_map rows; /* by the caller's domain, and the granter's */
};

static void begin(struct xtp_run *run)
{
	struct grants *state = run->state;

	xt_cached_map_begin(run, &state->rows, sizeof(struct row), MAX_ROWS);
}

static struct row *find_row(struct xtp_run *run, const struct xtp_event *event, unsigned int field)
{
	struct grants *state = run->state;
	const struct xtp_who caller = { event->running.host, event->values[FIELD_DOMAIN] };
	const struct xtp_who peer = { event->running.host, event->values[field] };

	return xt_cached_map_find(run, &state->rows, xtp_domain_key(caller), xtp_domain_key(peer));
}

/* A copy between two of the caller's own frames has it as its peer. */
static void count_copy(struct xtp_run *run, const struct xtp_event *event)
{
	bool writes = event->values[FIELD_FLAGS] & DESTINATION_IS_REF;
	bool reads = event->values[FIELD_FLAGS] & SOURCE_IS_REF || !writes;
	struct row *source = reads ? find_row(run, event, FIELD_SOURCE) : NULL;
	struct row *destination = writes ? find_row(run, event, FIELD_DESTINATION) : NULL;

	if (source) {
		source->copies++;
		source->read_bytes += event->values[FIELD_BYTES];
	}
	if (destination) {
		destination->copies += destination != source;
		destination->written_bytes += event->values[FIELD_BYTES];
	}
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct grants *state = run->state;

	state->has_events = true;
	if (!event->is_chosen || !xt_has_field(event, FIELD_BYTES))
		return;
	if (event->want == WANT_COPIED) {
		count_copy(run, event);
		return;
	}

	struct row *row = find_row(run, event, FIELD_PEER);
	if (row && event->want == WANT_MAPPED) {
		row->maps++;
		row->mapped_bytes += event->values[FIELD_BYTES];
	} else if (row) {
		row->unmaps++;
	}
}

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "peer", XTP_DOMAIN, XTP_KEY },
	{ "maps", XTP_COUNT },
	{ "unmaps", XTP_COUNT },
	{ "copies", XTP_COUNT },
	{ "mapped_bytes", XTP_COUNT },
	{ "read_bytes", XTP_COUNT },
	{ "written_bytes", XTP_COUNT },
	{ "bytes", XTP_COUNT, XTP_RANKS },
	{ "bytes_per_second", XTP_REAL, XTP_COMPARED | XTP_NOT_IN_TEXT },
	{ 0 },
};

static void report(struct xtp_run *run)
{
	struct grants *state = run->state;
	struct xtp_table *table = xt_add_table(
		run, "pairs", "Grants that a domain used of its peer's", XTP_ROWS, columns);
	const struct row *row;
	uint64_t keys[2];

	for (size_t i = 0; (row = run->api->entry(state->rows.map, i, keys)); i++) {
		uint64_t bytes = row->mapped_bytes + row->read_bytes + row->written_bytes;
		const struct xtp_cell cells[] = {
			xtp_domain(xtp_who_of_key(keys[0])),
			xtp_domain(xtp_who_of_key(keys[1])),
			xtp_number(row->maps),
			xtp_number(row->unmaps),
			xtp_number(row->copies),
			xtp_number(row->mapped_bytes),
			xtp_number(row->read_bytes),
			xtp_number(row->written_bytes),
			xtp_number(bytes),
			xt_per_second(run->trace, bytes),
		};

		run->api->add_row(table, cells);
	}
	if (!state->has_events)
		xt_note_missing_hook(run, "mem.grant_mapped, _unmapped or _copied", "mem",
				     "gnttab: trace maps, unmaps and copies with both parties");
}

const struct xtp_plugin xt_report_grants = {
	XT_REPORT("grants", struct grants),
	.summary = "grant maps, unmaps, copies and bytes by pair of domains; needs xen-patches",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.report = report,
	.takes_cpu_order = true,
};
