#include "dom0/session/domain_watch.h"

#include <ctype.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "dom0/session/crash_evidence.h"
#include "dom0/session/worker.h"
#include "dom0/xen/topology.h"
#include "dom0/xen/xenstore.h"
#include "formats/base/clock.h"
#include "formats/base/guest_uuid.h"
#include "formats/base/io.h"

#define INTERVAL_NS (15 * XT_NS_PER_S)
/* Watches fire in bursts, and each burst needs only one query of a domain. */
#define FRESH_NS XT_NS_PER_S
#define TIMEOUT_NS (3 * XT_NS_PER_S)

/* What we know of one domain. Facts stay when their source has gone. */
struct watched {
	struct xt_domain domain;
	char key[64]; /* in the metadata set */
	char name[256];
	char type[8];
	bool has_unique_name;
	char pool_name[64];
	struct xt_crash_evidence evidence;
	struct xt_scheduling scheduling;
	struct xt_affinity affinity;
	uint64_t nodes; /* a bit for each in its node affinity; 0 if that is not known */
	bool have_nodes_changed;
	struct xt_label created; /* empty if it was there before us */
	uint64_t asked_ns;
	bool is_present;
	bool is_retired;
	const char *ending; /* the reason, once it has been dealt with; or NULL */
};

struct xt_domain_watch {
	struct xt_domain_watch_options options;
	struct xt_worker worker;
	int ready_event_fd;

	/* The thread's own. */
	struct xt_xenstore *store;
	struct watched *domains;
	size_t count;
	bool has_begun;
};

static void read_text(char *text, size_t size, char *value)
{
	if (value)
		snprintf(text, size, "%s", value);
	free(value);
}

static struct xt_crash_evidence_source find_evidence_source(const struct xt_domain_watch *watch,
							    const struct watched *known)
{
	return (struct xt_crash_evidence_source){ watch->options.xen, watch->store,
						  watch->options.console_dir, known->domain.id,
						  known->name };
}

/* libxl writes the type in lower case, and allows no twins. xapi writes it in capitals. */
static void read_type(struct xt_xenstore *store, struct watched *known)
{
	read_text(known->type, sizeof(known->type),
		  xt_xenstore_read(store, "/libxl/%u/type", known->domain.id));
	known->has_unique_name = islower((unsigned char)*known->type);
	for (char *at = known->type; *at; at++)
		*at = (char)tolower((unsigned char)*at);
}

static void ask_xenstore(struct xt_domain_watch *watch, struct watched *known)
{
	struct xt_xenstore *store = watch->store;
	uint32_t id = known->domain.id;

	read_text(known->name, sizeof(known->name),
		  xt_xenstore_read(store, "/local/domain/%u/name", id));
	xt_xenstore_find_lasting_uuid(store, &known->domain);
	if (!*known->type)
		read_type(store, known);
	if (known->domain.vcpus && !*known->pool_name)
		read_text(known->pool_name, sizeof(known->pool_name),
			  xt_xenstore_read(store, "/local/pool/%u/name", known->domain.pool));
}

static void ask_scheduler(struct xt_domain_watch *watch, struct watched *known)
{
	struct xt_affinity affinity = { 0 };

	if (!known->domain.vcpus)
		return;

	struct xt_scheduling scheduling =
		xt_domain_read_scheduling(watch->options.xen, &known->domain);
	bool has_affinity = xt_domain_read_affinity(watch->options.xen, &known->domain, &affinity);
	/* A domain that has just gone answers nothing. */
	if (has_affinity || !known->affinity.hard.len)
		known->scheduling = scheduling;
	if (has_affinity) {
		xt_affinity_release(&known->affinity);
		known->affinity = affinity;
	} else {
		xt_affinity_release(&affinity);
	}
}

static void ask_nodes(struct xt_domain_watch *watch, struct watched *known)
{
	/* The toolstack places a new domain before it unpauses it. */
	bool is_placed = known->domain.vcpus && !(known->domain.is_paused && *known->created.text);
	uint64_t nodes =
		is_placed ? xt_topology_read_node_affinity(watch->options.xen, known->domain.id)
			  : 0;

	known->have_nodes_changed |= nodes && known->nodes && nodes != known->nodes;
	known->nodes = nodes ?: known->nodes;
}

static void add_if_known(struct xt_kv *item, const char *key, const char *text)
{
	if (text && *text)
		xt_kv_add_text(item, key, text);
}

static void add_nodes(struct xt_kv *item, const struct watched *known)
{
	struct xt_buffer list = { 0 };

	for (uint64_t left = known->nodes; left; left &= left - 1)
		xt_buffer_printf(&list, "%s%d", list.len ? "," : "", __builtin_ctzll(left));
	add_if_known(item, "node_affinity", xt_buffer_borrow_text(&list));
	xt_buffer_release(&list);
	if (known->have_nodes_changed)
		xt_kv_add_number(item, "node_affinity_changed", 1);
}

static void publish(struct xt_domain_watch *watch, struct watched *known)
{
	const struct xt_domain *domain = &known->domain;
	struct xt_buffer pool_cpus = { 0 };
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "domain");
	xt_kv_add_number(&item, "domain", domain->id);
	add_if_known(&item, "name", known->name);
	add_if_known(&item, "uuid", domain->uuid);
	if (domain->vcpus) {
		/* Xen does not tell PVH from HVM, but dom0 has no device model. */
		const char *as_xen_knows_it = !domain->is_hvm ? "pv" : domain->id ? "hvm" : "pvh";

		xt_kv_add_text(&item, "type", *known->type ? known->type : as_xen_knows_it);
		xt_kv_add_number(&item, "vcpus", domain->vcpus);
		xt_kv_add_number(&item, "pool", domain->pool);
	}
	add_if_known(&item, "pool_name", known->pool_name);
	xt_cpuset_format_list(&known->scheduling.pool_cpus, &pool_cpus);
	add_if_known(&item, "pool_cpus", xt_buffer_borrow_text(&pool_cpus));
	xt_buffer_release(&pool_cpus);
	add_if_known(&item, "scheduler", known->scheduling.scheduler);
	if (known->scheduling.has_weight) {
		xt_kv_add_number(&item, "weight", known->scheduling.weight);
		xt_kv_add_number(&item, "cap", known->scheduling.cap_percent);
	}
	if (known->scheduling.period_us) {
		xt_kv_add_number(&item, "budget_us", known->scheduling.budget_us);
		xt_kv_add_number(&item, "period_us", known->scheduling.period_us);
	}
	add_if_known(&item, "affinity", xt_buffer_borrow_text(&known->affinity.hard));
	add_if_known(&item, "soft_affinity", xt_buffer_borrow_text(&known->affinity.soft));
	add_nodes(&item, known);
	add_if_known(&item, "created", known->created.text);
	add_if_known(&item, "shutdown", domain->shutdown);
	if (known->is_retired)
		xt_kv_add_text(&item, "ended", xt_wall_time().text);

	xt_metadata_put(watch->options.metadata, known->key, &item, known->is_retired);
	xt_kv_release(&item);
}

static void report_end(struct xt_domain_watch *watch, struct watched *known, const char *reason)
{
	const struct xt_crash_evidence_source source = find_evidence_source(watch, known);
	struct xt_kv crash = { 0 };

	if (!*known->name)
		ask_xenstore(watch, known);
	xt_kv_add_text(&crash, "kind", "crash");
	xt_kv_add_text(&crash, "time", xt_wall_time().text);
	xt_kv_add_number(&crash, "domain", known->domain.id);
	add_if_known(&crash, "name", known->name);
	if (*known->name && known->has_unique_name)
		xt_kv_add_number(&crash, "unique_name", 1);
	xt_kv_add_text(&crash, "uuid", known->domain.uuid);
	xt_kv_add_text(&crash, "reason", reason);
	xt_crash_evidence_gather(&known->evidence, &source, &crash);
	if (!known->is_retired)
		publish(watch, known);
	watch->options.ended(watch->options.context, &crash);
}

/* A panic may reach Xen with any reason but these two. A hung guest is destroyed with none. */
static void follow_end(struct xt_domain_watch *watch, struct watched *known)
{
	const struct xt_domain *domain = &known->domain;
	bool is_gone = domain->is_dying || !known->is_present;
	const char *reason = domain->shutdown ?: is_gone ? "destroyed" : NULL;
	/* A resume is not reported, so a domain may have a second reason by the next update. */
	bool is_new = reason &&
		      (!known->ending || (domain->shutdown && strcmp(reason, known->ending) != 0));

	known->ending = reason;
	if (is_new && watch->has_begun && watch->options.ended && strcmp(reason, "poweroff") != 0 &&
	    strcmp(reason, "suspend") != 0)
		report_end(watch, known, reason);
}

/* A domain that was given quite another UUID has not ended. */
static void follow_absence(struct xt_domain_watch *watch, struct watched *known)
{
	for (size_t i = 0; i < watch->count; i++) {
		if (watch->domains[i].is_present && watch->domains[i].domain.id == known->domain.id)
			return;
	}
	follow_end(watch, known);
}

/* It gives @domain its lasting UUID. */
static struct watched *find_or_add(struct xt_domain_watch *watch, struct xt_domain *domain)
{
	XT_EACH (other, watch->domains, watch->count) {
		const char *uuid =
			other->domain.id == domain->id
				? xt_uuid_choose_lasting(other->domain.uuid, domain->uuid)
				: NULL;

		if (uuid) {
			memmove(domain->uuid, uuid, sizeof(domain->uuid));
			return other;
		}
	}

	struct watched *known = xt_array_grow(&watch->domains, watch->count, sizeof(*known));
	if (!known)
		return NULL;
	watch->count++;
	snprintf(known->key, sizeof(known->key), "domain %u %s", domain->id, domain->uuid);
	if (watch->has_begun)
		known->created = xt_wall_time();
	return known;
}

/* Returns false if the list is incomplete. */
static bool list_domains(struct xt_domain_watch *watch)
{
	struct xt_domain domain;
	int result;

	for (size_t i = 0; i < watch->count; i++)
		watch->domains[i].is_present = false;
	for (uint32_t from = 0; (result = xt_xenstore_list_domain(watch->store, watch->options.xen,
								  from, &domain)) == 0;
	     from = domain.id + 1) {
		struct watched *known = find_or_add(watch, &domain);
		if (!known)
			return false;

		if (domain.pool != known->domain.pool)
			*known->pool_name = '\0';
		known->domain = domain;
		known->is_present = true;
		follow_end(watch, known);
	}
	return result == -ENOENT;
}

/* A renamed guest still writes to the log of its old name, which another may have by now. */
static void find_shared_log(struct xt_domain_watch *watch, struct xt_crash_evidence *evidence)
{
	XT_EACH (other, watch->domains, watch->count) {
		if (&other->evidence != evidence && other->is_present && !other->ending &&
		    strcmp(other->evidence.log_name, evidence->log_name) == 0)
			other->evidence.shares_log_name = evidence->shares_log_name = true;
	}
}

static void refresh(struct xt_domain_watch *watch, struct watched *known, uint64_t now_ns)
{
	/* Asking about a thousand domains must not delay the news of a crash. */
	bool has_news = watch->options.ended && watch->has_begun && known->asked_ns &&
			poll(&(struct pollfd){ watch->worker.watch_fd, POLLIN, 0 }, 1, 0) > 0;
	bool is_stale = !has_news && now_ns - known->asked_ns >= FRESH_NS;

	if (is_stale) {
		ask_scheduler(watch, known);
		ask_nodes(watch, known);
		known->asked_ns = now_ns;
	}
	if (!is_stale && *known->name)
		return;
	ask_xenstore(watch, known);
	if (watch->options.ended && known->domain.id && !known->ending) {
		const struct xt_crash_evidence_source source = find_evidence_source(watch, known);

		bool had_name = *known->evidence.log_name;

		xt_crash_evidence_watch(&known->evidence, &source);
		if (!had_name && *known->evidence.log_name)
			find_shared_log(watch, &known->evidence);
	}
}

static void update(struct xt_domain_watch *watch)
{
	uint64_t now_ns = xt_monotonic_ns();
	size_t kept = 0;

	if (!list_domains(watch))
		return;
	for (size_t i = 0; i < watch->count; i++) {
		if (!watch->domains[i].is_present)
			follow_absence(watch, &watch->domains[i]);
	}
	XT_EACH (known, watch->domains, watch->count) {
		if (!known->is_retired) {
			known->is_retired = !known->is_present || known->domain.is_dying;
			if (!known->is_retired)
				refresh(watch, known, now_ns);
			publish(watch, known);
		}
		if (watch->options.counted)
			watch->options.counted(watch->options.counted_context,
					       &(struct xt_domain_ref){ known->domain.id,
									known->name,
									known->domain.uuid },
					       known->is_present);
	}
	XT_EACH (known, watch->domains, watch->count) {
		if (known->is_present)
			watch->domains[kept++] = *known;
		else
			xt_affinity_release(&known->affinity);
	}
	watch->count = kept;
}

static int step(void *context, XT_UNUSED bool is_last, XT_UNUSED struct xt_error *err)
{
	struct xt_domain_watch *watch = context;

	update(watch);
	if (watch->has_begun)
		return 0;

	watch->worker.watch_fd = xt_xenstore_watch_domains();
	watch->store = xt_xenstore_open();
	if (!watch->store)
		xt_note(&watch->options.notes, "no-xenstore",
			"cannot reach xenstore (%s), so domains go by number, and changes are seen late",
			strerror(errno));
	update(watch);
	watch->has_begun = true;
	xt_eventfd_signal(watch->ready_event_fd);
	return 0;
}

int xt_domain_watch_start(const struct xt_domain_watch_options *options,
			  struct xt_domain_watch **out, struct xt_error *err)
{
	struct xt_domain_watch *watch = calloc(1, sizeof(*watch));
	if (!watch)
		return XT_FAIL_MEMORY(err);

	watch->options = *options;
	watch->ready_event_fd = xt_eventfd_create();
	watch->worker.step = step;
	watch->worker.context = watch;
	watch->worker.interval_ns = INTERVAL_NS;
	watch->worker.watch_fd = -1;

	int result = xt_worker_prepare(&watch->worker, err);
	if (result == 0)
		result = xt_worker_start(&watch->worker, err);
	if (result) {
		xt_domain_watch_stop(watch);
		return result;
	}
	if (poll(&(struct pollfd){ watch->ready_event_fd, POLLIN, 0 }, 1,
		 TIMEOUT_NS / XT_NS_PER_MS) <= 0)
		xt_note(&options->notes, "no-xenstore",
			"xenstore does not answer; until it does, domains go by number and crashes go unseen");
	*out = watch;
	return 0;
}

bool xt_domain_watch_stop(struct xt_domain_watch *watch)
{
	if (!watch)
		return true;
	if (!xt_worker_join(&watch->worker, TIMEOUT_NS))
		return false;

	for (size_t i = 0; i < watch->count; i++)
		xt_affinity_release(&watch->domains[i].affinity);
	free(watch->domains);
	xt_xenstore_close(watch->store);
	xt_close(&watch->worker.watch_fd);
	xt_close(&watch->ready_event_fd);
	free(watch);
	return true;
}
