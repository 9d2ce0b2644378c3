/*
 * `clocks`: a check of the nodes' clocks that does not depend on their anchors
 *
 * A guest can make an event only while Xen runs its vCPU. So each event, give or take its bound,
 * should touch a stay that is running. A stay is delivered only when it ends, so events are queued
 * until then. If the queue fills, neighbours are merged into a group. A group whose events might
 * not all get the same answer counts as unknown.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/setting.h"

/* Below this share, the clock is not as good as its bound says. */
#define MIN_GOOD_SHARE 0.999
/* This is years at any clock rate, and small enough for sums not to overflow. */
#define MAX_TICKS ((int64_t)1 << 60)

enum {
	MAX_GROUPS = 256,
	STAYS_KEPT = 256,
	MAX_VCPUS = 16 * 1024,
};

/* Each of its events may have happened at any time from its early end to its late one. */
struct group {
	int64_t first_early;
	int64_t last_early;
	int64_t first_late;
	int64_t last_late;
	uint64_t count;
};

struct stay {
	int64_t from;
	int64_t to;
	enum xtp_state state;
};

struct vcpu {
	struct group groups[MAX_GROUPS];
	size_t group_count;
	struct stay stays[STAYS_KEPT]; /* a ring */
	size_t stay_count;
};

struct node {
	uint64_t events;
	uint64_t running;
	uint64_t not_running;
	uint64_t bound;
	struct node *next_in_domain;
};

struct clocks {
	int64_t shift;
	struct node *nodes;
	struct xtp_map *domains; /* the first node of each */
	struct xtp_map *vcpus;	 /* by node and vCPU */
};

static void take_shift(struct xtp_run *run, const char *text)
{
	struct clocks *clocks = run->state;
	char *unit;
	double number = strtod(text, &unit);
	double ticks;

	if (unit != text && xt_find_unit(unit + strspn(unit, " "), run->trace->khz, &ticks) &&
	    fabs(number * ticks) < (double)MAX_TICKS)
		clocks->shift = llround(number * ticks);
	else
		run->api->fail(
			run, "bad-shift",
			"--set shift=%s is no duration; give a number with ns, us, ms, s or cycles, as in shift=-2ms",
			text);
}

static void begin(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	struct clocks *clocks = run->state;

	if (api->option(run, "shift"))
		take_shift(run, api->option(run, "shift"));
	clocks->nodes = api->allocate(run, run->trace->node_count * sizeof(*clocks->nodes));
	clocks->domains = api->new_map(run, sizeof(struct node *), XT_REPORT_MAX_VCPUS);
	clocks->vcpus = api->new_map(run, sizeof(struct vcpu), MAX_VCPUS);
	for (size_t i = 0; clocks->nodes && i < run->trace->node_count; i++) {
		struct node **first =
			api->find(clocks->domains, xtp_domain_key(run->trace->nodes[i]->who), 0);

		if (first) {
			clocks->nodes[i].next_in_domain = *first;
			*first = &clocks->nodes[i];
		}
	}
}

static const struct stay *borrow_stay(const struct vcpu *vcpu, size_t back)
{
	return &vcpu->stays[(vcpu->stay_count - 1 - back) % STAYS_KEPT];
}

static void judge(struct node *node, const struct vcpu *vcpu, const struct group *group)
{
	bool is_in_doubt = !vcpu->stay_count || borrow_stay(vcpu, 0)->to < group->last_late;
	bool is_covered = false;

	for (size_t back = 0; !is_covered && back < vcpu->stay_count && back < STAYS_KEPT; back++) {
		const struct stay *stay = borrow_stay(vcpu, back);

		if (stay->state == XTP_RUNNING && stay->from <= group->first_late &&
		    stay->to >= group->last_early) {
			node->running += group->count;
			return;
		}
		is_in_doubt |= (stay->state == XTP_RUNNING || stay->state == XTP_UNKNOWN) &&
			       stay->from <= group->last_late && stay->to >= group->first_early;
		is_covered = stay->from < group->first_early;
	}
	node->not_running += is_covered && !is_in_doubt ? group->count : 0;
}

static void judge_until(struct node *node, struct vcpu *vcpu, int64_t time)
{
	size_t done = 0;

	for (; done < vcpu->group_count && vcpu->groups[done].last_late < time; done++)
		judge(node, vcpu, &vcpu->groups[done]);
	vcpu->group_count -= done;
	memmove(vcpu->groups, vcpu->groups + done, vcpu->group_count * sizeof(*vcpu->groups));
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct clocks *clocks = run->state;
	struct node **first =
		run->trace->node_count && stay->to > stay->from
			? run->api->find(clocks->domains, xtp_domain_key(stay->who), 0)
			: NULL;

	for (struct node *node = first ? *first : NULL; node; node = node->next_in_domain) {
		struct vcpu *vcpu =
			run->api->find(clocks->vcpus, node - clocks->nodes, stay->who.vcpu);

		if (!vcpu)
			continue;
		vcpu->stays[vcpu->stay_count++ % STAYS_KEPT] =
			(struct stay){ (int64_t)stay->from, (int64_t)stay->to, stay->state };
		judge_until(node, vcpu, (int64_t)stay->to);
	}
}

static int64_t earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static int64_t later(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* Merge the middle half of the queue, which is the furthest from any change of state. */
static void join_groups(struct vcpu *vcpu)
{
	const size_t quarter = MAX_GROUPS / 4;
	struct group *joined = &vcpu->groups[quarter];

	for (const struct group *next = joined + 1; next < &vcpu->groups[3 * quarter]; next++)
		*joined = (struct group){ earlier(joined->first_early, next->first_early),
					  later(joined->last_early, next->last_early),
					  earlier(joined->first_late, next->first_late),
					  later(joined->last_late, next->last_late),
					  joined->count + next->count };
	memmove(joined + 1, &vcpu->groups[3 * quarter], quarter * sizeof(*joined));
	vcpu->group_count = 2 * quarter + 1;
}

static int64_t to_ticks(uint64_t ticks)
{
	return ticks < MAX_TICKS ? (int64_t)ticks : MAX_TICKS;
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct clocks *clocks = run->state;

	if (!event->node || !event->is_chosen || !event->name || strcmp(event->name, "lost") == 0)
		return;

	struct node *node = &clocks->nodes[event->node->place];
	struct vcpu *vcpu = run->api->find(clocks->vcpus, event->node->place, event->running.vcpu);
	int64_t early = to_ticks(event->time) + clocks->shift - to_ticks(event->clock_bound);
	int64_t late = early + 2 * to_ticks(event->clock_bound);

	node->events++;
	node->bound = xt_larger(node->bound, to_ticks(event->clock_bound));
	if (!vcpu)
		return;
	if (vcpu->group_count == MAX_GROUPS)
		join_groups(vcpu);
	vcpu->groups[vcpu->group_count++] = (struct group){ early, early, late, late, 1 };
	if (vcpu->stay_count)
		judge_until(node, vcpu, borrow_stay(vcpu, 0)->to);
}

static const struct xtp_column columns[] = {
	{ "node", XTP_TEXT, XTP_KEY },
	{ "domain", XTP_DOMAIN, XTP_NOT_IN_TEXT },
	{ "events", XTP_COUNT, 0 },
	{ "judged", XTP_COUNT, 0 },
	{ "unknown", XTP_COUNT, 0 },
	{ "not_running", XTP_COUNT, 0 },
	{ "share", XTP_SHARE, XTP_COMPARED },
	{ "bound", XTP_DURATION, XTP_COMPARED },
	{ 0 },
};

static void report(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	const struct clocks *clocks = run->state;
	struct xtp_table *table =
		xt_add_table(run, "nodes", "Events that fall while Xen has their vCPU running",
			     XTP_ROWS, columns);
	size_t bad_count = 0;
	struct vcpu *vcpu;
	uint64_t keys[2];

	for (size_t i = 0; (vcpu = api->entry(clocks->vcpus, i, keys)); i++)
		judge_until(&clocks->nodes[keys[0]], vcpu, INT64_MAX);
	for (size_t i = 0; clocks->nodes && i < run->trace->node_count; i++) {
		const struct node *node = &clocks->nodes[i];
		uint64_t judged = node->running + node->not_running;
		struct xtp_cell share = xt_ratio(node->running, judged);

		XT_ADD_ROW(run, table, xtp_text(run->trace->nodes[i]->name),
			   xtp_domain(run->trace->nodes[i]->who), xtp_number(node->events),
			   xtp_number(judged), xtp_number(node->events - judged),
			   xtp_number(node->not_running), share,
			   xt_number_if(node->events, node->bound));
		bad_count += share.is_known && share.real < MIN_GOOD_SHARE;
	}
	if (bad_count)
		XT_SAY(run, "The clock of %zu node%s is further off than its bound says.",
		       bad_count, bad_count == 1 ? "" : "s");
	if (!run->trace->node_count)
		api->note(
			run, "no-nodes",
			"the trace has no nodes, so no clocks to check; name a recording's folder");
	else
		xt_expect_class(run, "sched.min", "vCPU running");
}

const struct xtp_plugin xt_report_clocks = {
	XT_REPORT("clocks", struct clocks),
	.summary = "whether the nodes' events fall while Xen has their vCPUs running",
	.wants = (const struct xtp_want[]){ { "*" }, { 0 } },
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.report = report,
	.takes_cpu_order = true,
};
