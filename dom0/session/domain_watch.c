#include "dom0/session/domain_watch.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "dom0/session/crash_evidence.h"
#include "dom0/session/worker.h"
#include "dom0/xen/xenstore.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define INTERVAL_NS (15 * XT_NS_PER_S)
/* Watches fire in bursts, and one asking is enough for each. */
#define FRESH_NS XT_NS_PER_S
#define TIMEOUT_NS (3 * XT_NS_PER_S)

/* What we know of one domain. Facts stay when their source has gone. */
struct resident {
	struct xt_domain domain;
	char name[256];
	char type[8];
	char pool_name[64];
	struct xt_crash_evidence evidence;
	struct xt_scheduling scheduling;
	struct xt_buffer affinity;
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
	struct resident *live_domains;
	size_t count;
	bool has_begun;
};

static void read_text(char *text, size_t size, char *value)
{
	if (value)
		snprintf(text, size, "%s", value);
	free(value);
}

static struct xt_crash_evidence_source
find_evidence_source(const struct xt_domain_watch *domain_watch, const struct resident *resident)
{
	return (struct xt_crash_evidence_source){ domain_watch->options.xen, domain_watch->store,
						  domain_watch->options.console_dir,
						  resident->domain.id, resident->name };
}

static void ask_xenstore(struct xt_domain_watch *domain_watch, struct resident *resident)
{
	struct xt_xenstore *store = domain_watch->store;
	uint32_t id = resident->domain.id;

	read_text(resident->name, sizeof(resident->name),
		  xt_xenstore_read(store, "/local/domain/%u/name", id));
	if (!*resident->type)
		read_text(resident->type, sizeof(resident->type),
			  xt_xenstore_read(store, "/libxl/%u/type", id));
	if (resident->domain.vcpus && !*resident->pool_name)
		read_text(resident->pool_name, sizeof(resident->pool_name),
			  xt_xenstore_read(store, "/local/pool/%u/name", resident->domain.pool));
}

static void ask_scheduler(struct xt_domain_watch *domain_watch, struct resident *resident)
{
	struct xt_buffer affinity = { 0 };

	if (!resident->domain.vcpus)
		return;

	struct xt_scheduling scheduling =
		xt_domain_read_scheduling(domain_watch->options.xen, &resident->domain);
	bool has_affinity =
		xt_domain_read_affinity(domain_watch->options.xen, &resident->domain, &affinity);
	/* A domain that has just gone answers nothing. */
	if (has_affinity || !resident->affinity.len)
		resident->scheduling = scheduling;
	if (has_affinity) {
		resident->affinity.len = 0;
		xt_buffer_add(&resident->affinity, affinity.data, affinity.len);
	}
	xt_buffer_release(&affinity);
}

static void add_if_known(struct xt_kv *item, const char *key, const char *text)
{
	if (text && *text)
		xt_kv_add_text(item, key, text);
}

static void publish(struct xt_domain_watch *domain_watch, struct resident *resident)
{
	const struct xt_domain *domain = &resident->domain;
	struct xt_buffer pool_cpus = { 0 };
	struct xt_kv item = { 0 };
	char key[64];

	xt_kv_add_text(&item, "kind", "domain");
	xt_kv_add_number(&item, "domain", domain->id);
	add_if_known(&item, "name", resident->name);
	add_if_known(&item, "uuid", domain->uuid);
	if (domain->vcpus) {
		const char *as_xen_knows_it = domain->is_hvm ? "hvm" : "pv";

		xt_kv_add_text(&item, "type", *resident->type ? resident->type : as_xen_knows_it);
		xt_kv_add_number(&item, "vcpus", domain->vcpus);
		xt_kv_add_number(&item, "pool", domain->pool);
	}
	add_if_known(&item, "pool_name", resident->pool_name);
	xt_cpuset_format_list(&resident->scheduling.pool_cpus, &pool_cpus);
	add_if_known(&item, "pool_cpus", xt_buffer_borrow_text(&pool_cpus));
	xt_buffer_release(&pool_cpus);
	add_if_known(&item, "scheduler", resident->scheduling.scheduler);
	if (resident->scheduling.has_weight) {
		xt_kv_add_number(&item, "weight", resident->scheduling.weight);
		xt_kv_add_number(&item, "cap", resident->scheduling.cap_percent);
	}
	if (resident->scheduling.period_us) {
		xt_kv_add_number(&item, "budget_us", resident->scheduling.budget_us);
		xt_kv_add_number(&item, "period_us", resident->scheduling.period_us);
	}
	add_if_known(&item, "affinity", xt_buffer_borrow_text(&resident->affinity));
	add_if_known(&item, "created", resident->created.text);
	add_if_known(&item, "shutdown", domain->shutdown);
	if (resident->is_retired)
		xt_kv_add_text(&item, "ended", xt_wall_time().text);

	snprintf(key, sizeof(key), "domain %u %s", domain->id, domain->uuid);
	xt_metadata_put(domain_watch->options.metadata, key, &item, resident->is_retired);
	xt_kv_release(&item);
}

static void report_end(struct xt_domain_watch *domain_watch, struct resident *resident,
		       const char *reason)
{
	const struct xt_crash_evidence_source source = find_evidence_source(domain_watch, resident);
	struct xt_kv crash = { 0 };

	if (!*resident->name)
		ask_xenstore(domain_watch, resident);
	xt_kv_add_text(&crash, "kind", "crash");
	xt_kv_add_text(&crash, "time", xt_wall_time().text);
	xt_kv_add_number(&crash, "domain", resident->domain.id);
	add_if_known(&crash, "name", resident->name);
	/* Only libxl has a type in xenstore, and it refuses a second guest of one name. */
	if (*resident->name && *resident->type)
		xt_kv_add_number(&crash, "unique_name", 1);
	xt_kv_add_text(&crash, "uuid", resident->domain.uuid);
	xt_kv_add_text(&crash, "reason", reason);
	xt_crash_evidence_gather(&resident->evidence, &source, &crash);
	if (!resident->is_retired)
		publish(domain_watch, resident);
	domain_watch->options.ended(domain_watch->options.context, &crash);
}

/* A panic may reach Xen with any reason but these two, and a hung guest is destroyed without one.
 */
static void follow_end(struct xt_domain_watch *domain_watch, struct resident *resident)
{
	const struct xt_domain *domain = &resident->domain;
	bool is_gone = domain->is_dying || !resident->is_present;
	const char *reason = domain->shutdown ?: is_gone ? "destroyed" : NULL;
	/* Nothing tells us when a domain resumes, so it may have a second reason before we look
	 * again. */
	bool is_new = reason && (!resident->ending ||
				 (domain->shutdown && strcmp(reason, resident->ending) != 0));

	resident->ending = reason;
	if (is_new && domain_watch->has_begun && domain_watch->options.ended &&
	    strcmp(reason, "poweroff") != 0 && strcmp(reason, "suspend") != 0)
		report_end(domain_watch, resident, reason);
}

/* xapi changes the UUID of a domain that migrates, and that is no end. */
static void follow_absence(struct xt_domain_watch *domain_watch, struct resident *resident)
{
	for (size_t i = 0; i < domain_watch->count; i++) {
		if (domain_watch->live_domains[i].is_present &&
		    domain_watch->live_domains[i].domain.id == resident->domain.id)
			return;
	}
	follow_end(domain_watch, resident);
}

static struct resident *find_or_add(struct xt_domain_watch *domain_watch,
				    const struct xt_domain *domain)
{
	for (size_t i = 0; i < domain_watch->count; i++) {
		const struct xt_domain *known = &domain_watch->live_domains[i].domain;

		if (known->id == domain->id && strcmp(known->uuid, domain->uuid) == 0)
			return &domain_watch->live_domains[i];
	}

	struct resident *resident =
		xt_array_grow(&domain_watch->live_domains, domain_watch->count, sizeof(*resident));
	if (!resident)
		return NULL;
	domain_watch->count++;
	if (domain_watch->has_begun)
		resident->created = xt_wall_time();
	return resident;
}

/* Where Xen's own list cannot be read, xenstore has the ids and UUIDs. */
static int find_domain(struct xt_domain_watch *domain_watch, uint32_t from,
		       struct xt_domain *domain)
{
	int result = xt_domain_find(domain_watch->options.xen, from, domain);
	if (result != -ENOTSUP)
		return result;

	long id = xt_xenstore_find_domain(domain_watch->store, from);
	if (id < 0)
		return -ENOENT;
	*domain = (struct xt_domain){ .id = id };
	char *path = xt_xenstore_read(domain_watch->store, "/local/domain/%ld/vm", id);
	if (path && strncmp(path, "/vm/", 4) == 0)
		snprintf(domain->uuid, sizeof(domain->uuid), "%s", path + 4);
	free(path);
	return 0;
}

/* Returns false if the list is incomplete. */
static bool call_roll(struct xt_domain_watch *domain_watch)
{
	struct xt_domain domain;
	int result;

	for (size_t i = 0; i < domain_watch->count; i++)
		domain_watch->live_domains[i].is_present = false;
	for (uint32_t from = 0; (result = find_domain(domain_watch, from, &domain)) == 0;
	     from = domain.id + 1) {
		struct resident *resident = find_or_add(domain_watch, &domain);
		if (!resident)
			return false;

		if (domain.pool != resident->domain.pool)
			*resident->pool_name = '\0';
		resident->domain = domain;
		resident->is_present = true;
		follow_end(domain_watch, resident);
	}
	return result == -ENOENT;
}

/* A guest that was renamed goes on writing to the log of its old name, beside the new owner of
 * that. */
static void find_shared_log(struct xt_domain_watch *domain_watch,
			    struct xt_crash_evidence *evidence)
{
	for (struct resident *other = domain_watch->live_domains;
	     other < domain_watch->live_domains + domain_watch->count; other++) {
		if (&other->evidence != evidence && other->is_present && !other->ending &&
		    strcmp(other->evidence.log_name, evidence->log_name) == 0)
			other->evidence.shares_log_name = evidence->shares_log_name = true;
	}
}

static void refresh(struct xt_domain_watch *domain_watch, struct resident *resident,
		    uint64_t now_ns)
{
	/* Asking about a thousand domains must not delay the news of a crash. */
	bool has_news =
		domain_watch->options.ended && domain_watch->has_begun && resident->asked_ns &&
		poll(&(struct pollfd){ domain_watch->worker.other_event_fd, POLLIN, 0 }, 1, 0) > 0;
	bool is_stale = !has_news && now_ns - resident->asked_ns >= FRESH_NS;

	if (is_stale) {
		ask_scheduler(domain_watch, resident);
		resident->asked_ns = now_ns;
	}
	if (!is_stale && *resident->name)
		return;
	ask_xenstore(domain_watch, resident);
	if (domain_watch->options.ended && resident->domain.id && !resident->ending) {
		const struct xt_crash_evidence_source source =
			find_evidence_source(domain_watch, resident);

		bool had_name = *resident->evidence.log_name;

		xt_crash_evidence_watch(&resident->evidence, &source);
		if (!had_name && *resident->evidence.log_name)
			find_shared_log(domain_watch, &resident->evidence);
	}
}

static void take_domain_watch(struct xt_domain_watch *domain_watch)
{
	uint64_t now_ns = xt_monotonic_ns();
	size_t kept = 0;

	if (!call_roll(domain_watch))
		return;
	for (size_t i = 0; i < domain_watch->count; i++) {
		if (!domain_watch->live_domains[i].is_present)
			follow_absence(domain_watch, &domain_watch->live_domains[i]);
	}
	for (size_t i = 0; i < domain_watch->count; i++) {
		struct resident *resident = &domain_watch->live_domains[i];

		if (!resident->is_retired) {
			resident->is_retired = !resident->is_present || resident->domain.is_dying;
			if (!resident->is_retired)
				refresh(domain_watch, resident, now_ns);
			publish(domain_watch, resident);
		}
		if (domain_watch->options.counted)
			domain_watch->options.counted(domain_watch->options.counted_context,
						      resident->domain.id, resident->name,
						      resident->is_present);
	}
	for (size_t i = 0; i < domain_watch->count; i++) {
		struct resident *resident = &domain_watch->live_domains[i];

		if (resident->is_present)
			domain_watch->live_domains[kept++] = *resident;
		else
			xt_buffer_release(&resident->affinity);
	}
	domain_watch->count = kept;
}

static int step(void *context, bool is_last, struct xt_error *err)
{
	struct xt_domain_watch *domain_watch = context;

	(void)is_last;
	(void)err;
	take_domain_watch(domain_watch);
	if (domain_watch->has_begun)
		return 0;

	domain_watch->store = xt_xenstore_open();
	if (!domain_watch->store)
		xt_note(&domain_watch->options.notes, "no-xenstore",
			"cannot reach xenstore (%s), so domains go by number, and changes are seen late",
			strerror(errno));
	take_domain_watch(domain_watch);
	domain_watch->has_begun = true;
	xt_eventfd_signal(domain_watch->ready_event_fd);
	return 0;
}

int xt_domain_watch_start(const struct xt_domain_watch_options *options,
			  struct xt_domain_watch **out, struct xt_error *err)
{
	struct xt_domain_watch *domain_watch = calloc(1, sizeof(*domain_watch));
	if (!domain_watch)
		return XT_FAIL_MEMORY(err);

	domain_watch->options = *options;
	domain_watch->ready_event_fd = xt_eventfd_create();
	domain_watch->worker.step = step;
	domain_watch->worker.context = domain_watch;
	domain_watch->worker.interval_ns = INTERVAL_NS;
	domain_watch->worker.other_event_fd = xt_xenstore_watch_domains();

	int result = xt_worker_prepare(&domain_watch->worker, err);
	if (result == 0)
		result = xt_worker_start(&domain_watch->worker, err);
	if (result) {
		xt_domain_watch_stop(domain_watch);
		return result;
	}
	if (poll(&(struct pollfd){ domain_watch->ready_event_fd, POLLIN, 0 }, 1,
		 TIMEOUT_NS / XT_NS_PER_MS) <= 0)
		xt_note(&options->notes, "no-xenstore",
			"xenstore does not answer; until it does, domains go by number and crashes go unseen");
	*out = domain_watch;
	return 0;
}

bool xt_domain_watch_stop(struct xt_domain_watch *domain_watch)
{
	if (!domain_watch)
		return true;
	if (!xt_worker_join(&domain_watch->worker, TIMEOUT_NS))
		return false;

	for (size_t i = 0; i < domain_watch->count; i++)
		xt_buffer_release(&domain_watch->live_domains[i].affinity);
	free(domain_watch->live_domains);
	xt_xenstore_close(domain_watch->store);
	xt_close(&domain_watch->ready_event_fd);
	free(domain_watch);
	return true;
}
