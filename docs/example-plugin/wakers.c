/* An example plugin: which domain wakes which. See docs/plugins.md. */
#include <xentrail/plugin.h>

enum {
	MOST_PAIRS = 10000,
};

struct wakers {
	struct xtp_map *counts; /* by the domain that woke, and the one that was woken */
};

static const struct xtp_want wants[] = { { "sched.wake", { "domain" } }, { 0 } };

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "woke", XTP_DOMAIN, XTP_KEY },
	{ "count", XTP_COUNT, XTP_RANKS | XTP_COMPARED },
	{ 0 },
};

static const struct xtp_layout layout = { "wakers", "Who woke whom", XTP_ROWS, columns };

static void begin(struct xtp_run *run)
{
	struct wakers *state = run->state;

	state->counts = run->api->new_map(run, sizeof(uint64_t), MOST_PAIRS);
}

static void hear_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct wakers *state = run->state;
	struct xtp_who woken = { .host = event->running.host,
				 .domain = (uint16_t)event->values[0] };

	if (!event->is_chosen || !event->present)
		return;

	uint64_t *count = run->api->find(state->counts, xtp_domain_key(event->running),
					 xtp_domain_key(woken));
	if (count)
		++*count;
}

static void report(struct xtp_run *run)
{
	struct wakers *state = run->state;
	struct xtp_table *table = run->api->add_table(run, &layout);
	const uint64_t *count;
	uint64_t keys[2];

	for (size_t i = 0; (count = run->api->entry(state->counts, i, keys)); i++) {
		struct xtp_cell row[] = { xtp_domain(xtp_who_of_key(keys[0])),
					  xtp_domain(xtp_who_of_key(keys[1])), xtp_number(*count) };

		run->api->add_row(table, row);
	}
}

const struct xtp_plugin xentrail_plugin = {
	.version = XTP_VERSION,
	.size = sizeof(struct xtp_plugin),
	.name = "wakers",
	.summary = "which domain wakes which",
	.state_bytes = sizeof(struct wakers),
	.wants = wants,
	.begin = begin,
	.event = hear_event,
	.report = report,
};
