/* Memory: grants, changes to what backs a guest's frames, and the faults that Xen resolves. */
#include <string.h>

#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/topk.h"

enum {
	MAX_ROWS = 2 * 1024,
	PAGE_BYTES = 4096,
	/* An address has 52 bits at most. A greater order is a field that was misread. */
	MAX_ORDER = 40,
	/* The bits of a shadow event's id that tell the guest's paging mode. */
	SHADOW_PAGING_BITS = 0xf00,
};

enum {
	WANT_GRANTS,
	WANT_FRAMES = WANT_GRANTS + 3,
	WANT_NESTED_FAULT = WANT_FRAMES + 5,
	WANT_SHADOW,
};

enum {
	FIELD_PEER = 0,

	FIELD_OWNER = 0,
	FIELD_ORDER,
	FIELD_NEW_TYPE,

	FIELD_GPA = 0,
	FIELD_TYPE,
};

static const struct xtp_want wants[] = {
	[WANT_GRANTS] = { "mem.grant_map", { "peer_domain" } },
	{ "mem.grant_unmap", { "peer_domain" } },
	{ "mem.grant_transfer", { "peer_domain" } },
	[WANT_FRAMES] = { "mem.pod_populate", { "domain", "order" } },
	{ "mem.pod_zero_reclaim", { "domain", "order" } },
	{ "mem.pod_splinter", { "domain", "order" } },
	{ "mem.decrease_reservation", { "domain", "order" } },
	{ "mem.set_p2m_entry", { "domain", "order", "p2m_type" } },
	[WANT_NESTED_FAULT] = { "hvm.npf", { "gpa", "p2m_type" } },
	[WANT_SHADOW] = { "shadow.*" },
	{ 0 },
};

struct counter {
	uint64_t count;
	const char *name;
	uint64_t pages;
	bool lacks_pages;
};

struct memory {
	struct xt_cached_map grants;	    /* by domain and peer, and want */
	struct xt_cached_map frames;	    /* by owner and want, and type */
	struct xt_cached_map shadow;	    /* by domain and id */
	struct xt_cached_map nested_faults; /* by domain and type */
	struct xt_topk faulting_pages;	    /* by domain, and address */
};

static void begin(struct xtp_run *run)
{
	struct memory *memory = run->state;

	xt_cached_map_begin(run, &memory->grants, sizeof(uint64_t), MAX_ROWS);
	xt_cached_map_begin(run, &memory->frames, sizeof(struct counter), MAX_ROWS);
	xt_cached_map_begin(run, &memory->shadow, sizeof(struct counter), MAX_ROWS);
	xt_cached_map_begin(run, &memory->nested_faults, sizeof(struct counter), MAX_ROWS);
}

/* A record may have any number where a domain's belongs. */
static struct xtp_who domain_in_field(const struct xtp_event *event, unsigned int field)
{
	bool is_domain = xt_has_field(event, field) && event->values[field] <= XTP_IDLE;

	return (struct xtp_who){ event->running.host,
				 is_domain ? event->values[field] : XTP_NOBODY };
}

static void count_grant(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;
	uint64_t key = xt_owned_key(event->running, domain_in_field(event, FIELD_PEER).domain);
	uint64_t *count = xt_cached_map_find(run, &memory->grants, key, event->want);

	if (count)
		++*count;
}

static void count_frames(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;
	uint64_t key = xt_owned_key(domain_in_field(event, FIELD_OWNER), event->want);
	struct counter *frames =
		xt_cached_map_find(run, &memory->frames, key, event->values[FIELD_NEW_TYPE]);

	if (!frames)
		return;
	if (!frames->count++ && xt_has_field(event, FIELD_NEW_TYPE))
		frames->name = xt_name_value(run, event, FIELD_NEW_TYPE);
	if (xt_has_field(event, FIELD_ORDER) && event->values[FIELD_ORDER] <= MAX_ORDER)
		frames->pages += (uint64_t)1 << event->values[FIELD_ORDER];
	else
		frames->lacks_pages = true;
}

static void count_nested_fault(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;

	if (!xt_has_field(event, FIELD_TYPE))
		return;

	uint64_t key = xt_owned_key(event->running, event->values[FIELD_TYPE]);
	struct counter *faults = xt_cached_map_find(run, &memory->nested_faults, key, 0);
	if (faults && !faults->count++)
		faults->name = xt_name_value(run, event, FIELD_TYPE);

	uint64_t page = event->values[FIELD_GPA] / PAGE_BYTES * PAGE_BYTES;
	xt_topk_count(&memory->faulting_pages, xt_owned_key(event->running, 0), page);
}

static void count_shadow(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;
	uint64_t key = xt_owned_key(event->running, event->id & ~SHADOW_PAGING_BITS);
	struct counter *kind = xt_cached_map_find(run, &memory->shadow, key, 0);

	if (kind && !kind->count++)
		kind->name = event->name + strlen("shadow.");
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	if (!event->is_chosen)
		return;
	if (event->want == WANT_SHADOW)
		count_shadow(run, event);
	else if (event->want == WANT_NESTED_FAULT)
		count_nested_fault(run, event);
	else if (event->want >= WANT_FRAMES)
		count_frames(run, event);
	else
		count_grant(run, event);
}

static void report_grants(struct xtp_run *run, struct xtp_map *grants)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "peer", XTP_DOMAIN, XTP_KEY },
		{ "kind", XTP_TEXT, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ "per_second", XTP_REAL, XTP_COMPARED },
		{ 0 },
	};
	static const struct xtp_layout layout = { "grants", "Grants", XTP_ROWS, columns };
	struct xtp_table *table = run->api->add_table(run, &layout);
	const uint64_t *count;
	uint64_t keys[2];

	for (size_t i = 0; (count = run->api->entry(grants, i, keys)); i++) {
		struct xtp_cell owner = xt_owner_cell(keys[0]);
		const struct xtp_cell cells[] = {
			owner,
			xtp_domain((struct xtp_who){ owner.who.host, (uint16_t)keys[0] }),
			xtp_text(wants[keys[1]].event + strlen("mem.grant_")),
			xtp_number(*count),
			xt_per_second(run->trace, *count),
		};

		run->api->add_row(table, cells);
	}
}

static void report_frames(struct xtp_run *run, struct xtp_map *all_frames)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "kind", XTP_TEXT, XTP_KEY },
		{ "p2m_type", XTP_TEXT, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ "per_second", XTP_REAL, XTP_COMPARED },
		{ "pages", XTP_COUNT },
		{ 0 },
	};
	static const struct xtp_layout layout = { "frames", "Changes to guests' frames", XTP_ROWS,
						  columns };
	struct xtp_table *table = run->api->add_table(run, &layout);
	const struct counter *frames;
	uint64_t keys[2];

	for (size_t i = 0; (frames = run->api->entry(all_frames, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(wants[(uint32_t)keys[0]].event + strlen("mem.")),
			xtp_text(frames->name),
			xtp_number(frames->count),
			xt_per_second(run->trace, frames->count),
			xt_number_if(!frames->lacks_pages, frames->pages),
		};

		run->api->add_row(table, cells);
	}
}

static const struct xtp_column shadow_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "kind", XTP_TEXT, XTP_KEY },
	{ "count", XTP_COUNT, XTP_RANKS },
	{ "per_second", XTP_REAL, XTP_COMPARED },
	{ 0 },
};

static const struct xtp_column nested_fault_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "p2m_type", XTP_TEXT, XTP_KEY },
	{ "count", XTP_COUNT, XTP_RANKS },
	{ "per_second", XTP_REAL, XTP_COMPARED },
	{ 0 },
};

static void report_by_name(struct xtp_run *run, struct xtp_map *counters,
			   const struct xtp_layout *layout)
{
	struct xtp_table *table = run->api->add_table(run, layout);
	const struct counter *counter;
	uint64_t keys[2];

	for (size_t i = 0; (counter = run->api->entry(counters, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(counter->name),
			xtp_number(counter->count),
			xt_per_second(run->trace, counter->count),
		};

		run->api->add_row(table, cells);
	}
}

static void report_faulting_pages(struct xtp_run *run, const struct xt_topk *pages)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "address", XTP_ADDRESS, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ 0 },
	};
	static const struct xtp_layout layout = { "faulting_pages", "Nested page faults by page",
						  XTP_ROWS, columns };
	struct xtp_table *table = run->api->add_table(run, &layout);

	for (size_t i = 0; i < XT_HOT_PLACES; i++) {
		const struct xt_hot_entry *entry = &pages->places[i];
		const struct xtp_cell cells[] = {
			xt_owner_cell(entry->first),
			xtp_number(entry->second),
			xtp_number(entry->count),
		};

		if (entry->count)
			run->api->add_row(table, cells);
	}
	xt_note_left_out(run, pages, layout.name);
}

static void report(struct xtp_run *run)
{
	static const struct xtp_layout shadow = { "shadow", "Shadow paging", XTP_ROWS,
						  shadow_columns };
	static const struct xtp_layout nested_faults = { "nested_faults", "Nested page faults",
							 XTP_ROWS, nested_fault_columns };
	struct memory *memory = run->state;

	xt_expect_class(run, "mem", "grants or changes to frames");
	xt_expect_class(run, "shadow", "shadow paging");
	xt_expect_class(run, "hvm.handler", "nested page faults");

	report_grants(run, memory->grants.map);
	report_frames(run, memory->frames.map);
	report_by_name(run, memory->shadow.map, &shadow);
	report_by_name(run, memory->nested_faults.map, &nested_faults);
	report_faulting_pages(run, &memory->faulting_pages);
}

const struct xtp_plugin xt_report_memory = {
	XT_REPORT("memory", struct memory),
	.summary = "grants, populate-on-demand, ballooning, shadow paging and nested page faults",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.report = report,
	.takes_cpu_order = true,
};
