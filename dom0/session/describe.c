#include "dom0/session/describe.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "dom0/session/features.h"
#include "dom0/xen/topology.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"

/* Add what @text holds, and empty it. */
static void add_buffer(struct xt_kv *item, const char *key, struct xt_buffer *text)
{
	xt_kv_add_text(item, key, xt_buffer_borrow_text(text));
	xt_buffer_release(text);
}

static void put(struct xt_metadata *metadata, struct xt_kv *item, bool retired)
{
	const char *kind = xt_kv_borrow_text(item, "kind");

	if (kind)
		xt_metadata_put(metadata, kind, item, retired);
	xt_kv_release(item);
}

static void add_clock(struct xt_kv *item, struct xt_xen *xen)
{
	uint64_t tsc;

	bool has_tsc = xt_xen_read_host_tsc(xen, &tsc);
	xt_kv_add_text(item, "time", xt_wall_time().text);
	if (has_tsc)
		xt_kv_add_tsc(item, "tsc", tsc);
	xt_kv_add_number(item, "cpu_khz", xt_xen_borrow_host(xen)->cpu_khz);
}

static void add_online_cpus(struct xt_kv *item, struct xt_xen *xen)
{
	struct xt_buffer list = { 0 };
	struct xt_cpuset online;

	if (xt_xen_read_online_cpus(xen, &online))
		return;
	xt_cpuset_format_list(&online, &list);
	add_buffer(item, "online_cpus", &list);
}

static void add_topology(struct xt_kv *item, struct xt_xen *xen)
{
	struct xt_topology topology = { 0 };

	xt_topology_read(xen, &topology);
	if (topology.nodes.len)
		add_buffer(item, "cpu_nodes", &topology.nodes);
	if (topology.sockets.len)
		add_buffer(item, "cpu_sockets", &topology.sockets);
	if (topology.cores.len)
		add_buffer(item, "cpu_cores", &topology.cores);
}

static void add_domains(struct xt_kv *item, const struct xt_words *words,
			const struct xt_domain_set *set)
{
	struct xt_buffer as_typed = { 0 };
	struct xt_buffer ids = { 0 };

	for (size_t i = 0; i < words->count; i++)
		xt_buffer_printf(&as_typed, "%s%s", i ? "," : "", words->list[i]);
	xt_kv_add_text(item, "chosen_domains", xt_buffer_borrow_text(&as_typed));
	xt_buffer_release(&as_typed);
	for (size_t i = 0; i < set->count; i++)
		xt_buffer_printf(&ids, "%s%u", i ? "," : "", set->ids[i]);
	add_buffer(item, "chosen_ids", &ids);
}

void xt_describe_host(struct xt_metadata *metadata, struct xt_xen *xen,
		      const struct xt_words *domains, const struct xt_request *request,
		      const struct xt_welcome *welcome)
{
	const struct xt_host *host = xt_xen_borrow_host(xen);
	struct xt_buffer text = { 0 };
	struct xt_kv item = { 0 };
	struct utsname dom0;
	char boot[64];

	xt_kv_add_text(&item, "kind", "host");
	if (uname(&dom0) == 0) {
		xt_kv_add_text(&item, "name", dom0.nodename);
		xt_kv_add_text(&item, "arch", dom0.machine);
	}
	/* Xen reboots whenever dom0 does. */
	if (xt_read_word("/proc/sys/kernel/random/boot_id", boot))
		xt_kv_add_text(&item, "boot", boot);
	add_clock(&item, xen);
	if (*host->cpu_vendor)
		xt_kv_add_text(&item, "cpu_vendor", host->cpu_vendor);
	xt_kv_add_number(&item, "cpu_count", host->cpu_count);
	add_online_cpus(&item, xen);
	xt_kv_add_text(&item, "xen_version", host->version);
	if (host->scheduler)
		xt_kv_add_text(&item, "scheduler", host->scheduler);

	xt_buffer_printf(&text, "0x%08x", xt_selection_to_mask(request->selection));
	add_buffer(&item, "event_mask", &text);
	xt_selection_format(request->selection, &text);
	add_buffer(&item, "events", &text);
	xt_cpuset_format_list(&request->cpus, &text);
	add_buffer(&item, "cpu_mask", &text);
	if (domains->count)
		add_domains(&item, domains, &request->domains);
	xt_features_format(host->features, &text);
	add_buffer(&item, "xen_features", &text);
	xt_kv_add_number(&item, "buffer_pages", welcome->pages);
	xt_kv_add_text(&item, "collector", "xentrail " XT_VERSION);
	xt_kv_add_number(&item, "marks_end", 1);
	add_topology(&item, xen);
	put(metadata, &item, false);
}

void xt_describe_recorder(struct xt_metadata *metadata, const struct xt_session_options *options,
			  const struct xt_target *target)
{
	char *absolute = target->has_path && target->is_file ? realpath(target->name, NULL) : NULL;
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "recorder");
	xt_kv_add_number(&item, "pid", getpid());
	if (absolute)
		xt_kv_add_text(&item, "output", absolute);
	xt_kv_add_number(&item, "bytes", options->flight_bytes);
	xt_kv_add_number(&item, "compress", options->output.compress);
	put(metadata, &item, false);
	free(absolute);
}

void xt_describe_notice(struct xt_metadata *metadata, const struct xt_error *note)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "notice");
	xt_kv_add_text(&item, "time", xt_wall_time().text);
	xt_kv_add_text(&item, "tag", note->tag);
	xt_kv_add_text(&item, "text", note->text);
	put(metadata, &item, true);
}
