/* Memory: grants, changes to what backs a guest's frames, and the faults that Xen resolves. */
#include <string.h>

#include "dom0/analysis/reports/counters.h"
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

	xt_cached_map_begin(run, &memory->grants, sizeof(struct xt_counter), MAX_ROWS);
	xt_cached_map_begin(run, &memory->frames, sizeof(struct xt_counter), MAX_ROWS);
	xt_cached_map_begin(run, &memory->shadow, sizeof(struct xt_counter), MAX_ROWS);
	xt_cached_map_begin(run, &memory->nested_faults, sizeof(struct xt_counter), MAX_ROWS);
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
	struct xtp_who peer = domain_in_field(event, FIELD_PEER);
	struct xtp_cell *cells = xt_counters_add(
		run, &memory->grants, xt_owned_key(event->running, peer.domain), event->want);

	if (cells) {
		cells[0] = xtp_domain(peer);
		cells[1] = xtp_text(wants[event->want].event + strlen("mem.grant_"));
	}
}

static void count_frames(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;
	uint64_t key = xt_owned_key(domain_in_field(event, FIELD_OWNER), event->want);
	struct xt_counter *frames =
		xt_cached_map_find(run, &memory->frames, key, event->values[FIELD_NEW_TYPE]);

	if (!frames)
		return;

	struct xtp_cell *pages = &frames->cells[2];
	if (!frames->count++) {
		frames->cells[0] = xtp_text(wants[event->want].event + strlen("mem."));
		if (xt_has_field(event, FIELD_NEW_TYPE))
			frames->cells[1] = xtp_text(xt_name_value(run, event, FIELD_NEW_TYPE));
		*pages = xtp_number(0);
	}
	if (pages->is_known && xt_has_field(event, FIELD_ORDER) &&
	    event->values[FIELD_ORDER] <= MAX_ORDER)
		pages->number += (uint64_t)1 << event->values[FIELD_ORDER];
	else
		*pages = (struct xtp_cell){ 0 };
}

static void count_nested_fault(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;

	if (!xt_has_field(event, FIELD_TYPE))
		return;

	uint64_t key = xt_owned_key(event->running, event->values[FIELD_TYPE]);
	struct xtp_cell *cells = xt_counters_add(run, &memory->nested_faults, key, 0);
	if (cells)
		cells[0] = xtp_text(xt_name_value(run, event, FIELD_TYPE));

	uint64_t page = event->values[FIELD_GPA] / PAGE_BYTES * PAGE_BYTES;
	xt_topk_count(&memory->faulting_pages, xt_owned_key(event->running, 0), page);
}

static void count_shadow(struct xtp_run *run, const struct xtp_event *event)
{
	struct memory *memory = run->state;
	uint64_t key = xt_owned_key(event->running, event->id & ~SHADOW_PAGING_BITS);
	struct xtp_cell *cells = xt_counters_add(run, &memory->shadow, key, 0);

	if (cells)
		cells[0] = xtp_text(event->name + strlen("shadow."));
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

static const struct xtp_layout grants_layout = XT_COUNTER_LAYOUT(
	"grants", "Grants", { "peer", XTP_DOMAIN, XTP_KEY }, { "kind", XTP_TEXT, XTP_KEY });

static const struct xtp_layout frames_layout = {
	"frames",
	"Changes to guests' frames",
	XTP_ROWS,
	(const struct xtp_column[]){
		XT_COUNTER_COLUMNS({ "kind", XTP_TEXT, XTP_KEY },
				   { "p2m_type", XTP_TEXT, XTP_KEY }),
		{ "pages", XTP_COUNT },
		{ 0 },
	},
};

static const struct xtp_layout shadow_layout =
	XT_COUNTER_LAYOUT("shadow", "Shadow paging", { "kind", XTP_TEXT, XTP_KEY });

static const struct xtp_layout nested_faults_layout =
	XT_COUNTER_LAYOUT("nested_faults", "Nested page faults", { "p2m_type", XTP_TEXT, XTP_KEY });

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

	for (size_t i = 0; i < XT_TOPK_SLOTS; i++) {
		const struct xt_topk_entry *entry = &pages->slots[i];
		const struct xtp_cell cells[] = {
			xt_owner_cell(entry->first),
			xtp_number(entry->second),
			xtp_number(entry->count),
		};

		if (entry->count)
			run->api->add_row(table, cells);
	}
	xt_topk_note_left_out(run, pages, layout.name);
}

static void report(struct xtp_run *run)
{
	struct memory *memory = run->state;

	xt_expect_class(run, "mem", "grants or changes to frames");
	xt_expect_class(run, "shadow", "shadow paging");
	xt_expect_class(run, "hvm.handler", "nested page faults");

	xt_counters_report(run, &memory->grants, &grants_layout);
	xt_counters_report(run, &memory->frames, &frames_layout);
	xt_counters_report(run, &memory->shadow, &shadow_layout);
	xt_counters_report(run, &memory->nested_faults, &nested_faults_layout);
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
