#include "dom0/xen/tbuf.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <xenforeignmemory.h>

#include "dom0/xen/sysctl.h"
#include "formats/base/units.h"

static int control(struct xt_xen *xen, struct xen_sysctl_tbuf_op *operation, const char *purpose,
		   struct xt_error *err)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_tbuf_op, .u.tbuf_op = *operation };

	if (xt_sysctl(xen, &request) == 0) {
		*operation = request.u.tbuf_op;
		return 0;
	}
	if (errno == ENOSYS || errno == EOPNOTSUPP)
		return XT_FAIL(
			err, ENOSYS, "no-tracing",
			"this Xen %s was built without tracing; boot one built with CONFIG_TRACEBUFFER=y",
			xen->host.version);
	if (errno == EACCES || errno == EPERM)
		return XT_FAIL(
			err, EPERM, "xen-refused",
			"Xen does not let this domain %s; allow tbufcontrol in the XSM policy",
			purpose);
	return XT_FAIL_ERRNO(err, "xen-failed", "cannot %s", purpose);
}

/* Send an operation that points to a bitmap of @bit_count bits, which Xen may change. */
static int control_with_bitmap(struct xt_xen *xen, struct xen_sysctl_tbuf_op *operation,
			       const uint8_t *in, uint8_t *out, uint32_t bit_count,
			       const char *purpose, struct xt_error *err)
{
	size_t len = xt_round_up(bit_count, 8) / 8;
	uint8_t *bits = xt_sysctl_alloc(xen, len);
	if (!bits)
		return XT_FAIL_MEMORY(err);

	if (in)
		memcpy(bits, in, len);
	set_xen_guest_handle_raw(operation->cpu_mask.bitmap, bits);
	operation->cpu_mask.nr_bits = bit_count;
	int result = control(xen, operation, purpose, err);
	if (out)
		memcpy(out, bits, len);
	xt_sysctl_free(xen, bits);
	return result;
}

int xt_tbuf_query(struct xt_xen *xen, struct xt_tbuf_state *state, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XEN_SYSCTL_TBUFOP_get_info };
	struct xt_cpuset cpus = { 0 };
	int result = control(xen, &operation, "find the trace buffers", err);

	*state = (struct xt_tbuf_state){ operation.evt_mask, operation.buffer_mfn, operation.size };
	state->cpus = xt_cpuset_first(xen->host.cpu_count);
	if (result || !(xen->host.features & XT_FEATURE_GET_STATE))
		return result;

	operation = (struct xen_sysctl_tbuf_op){ .cmd = XT_TBUF_GET_STATE };
	result = control_with_bitmap(xen, &operation, NULL, cpus.bits, xen->host.cpu_count,
				     "read the state of tracing", err);
	state->mode = operation.buffer_mfn;
	state->pages = operation.size;
	xt_cpuset_intersect(&state->cpus, &cpus);
	return result;
}

static int allocate(struct xt_xen *xen, uint32_t command, uint32_t pages, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = command, .size = pages };
	int result = control(xen, &operation, "allocate the trace buffers", err);

	if (result == -ENOMEM)
		return XT_FAIL(
			err, ENOMEM, "xen-no-memory",
			"Xen has too little free memory for a trace buffer of %s on each CPU; give a smaller -S, or free some (see `xl info`)",
			xt_format_size((uint64_t)pages * XT_PAGE_BYTES).text);
	return result;
}

int xt_tbuf_allocate(struct xt_xen *xen, uint32_t pages, struct xt_error *err)
{
	return allocate(xen, XEN_SYSCTL_TBUFOP_set_size, pages, err);
}

int xt_tbuf_resize(struct xt_xen *xen, uint32_t pages, struct xt_error *err)
{
	return allocate(xen, XT_TBUF_RESIZE, pages, err);
}

void xt_tbuf_log_memory(struct xt_xen *xen, uint32_t pages)
{
	uint64_t bytes = (uint64_t)pages * XT_PAGE_BYTES;
	struct xt_cpuset online;

	/* Only the CPUs that are online get a buffer. */
	if (xt_xen_read_online_cpus(xen, &online))
		return;

	uint32_t count = xt_cpuset_count(&online);
	xt_log_log(xen->log, XTL_NOTICE,
		   "the trace buffers take %s of Xen's memory (%s for each of %u %s) until %s",
		   xt_format_size(count * bytes).text, xt_format_size(bytes).text, count,
		   count == 1 ? "CPU" : "CPUs",
		   xen->host.features & XT_FEATURE_RESIZE ? "it reboots or -S resizes them"
							  : "it reboots");
}

int xt_tbuf_set_event_mask(struct xt_xen *xen, uint32_t mask, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = {
		.cmd = XEN_SYSCTL_TBUFOP_set_evt_mask,
		.evt_mask = mask,
	};

	return control(xen, &operation, "set the event mask", err);
}

int xt_tbuf_set_cpus(struct xt_xen *xen, const struct xt_cpuset *cpus, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XEN_SYSCTL_TBUFOP_set_cpu_mask };

	return control_with_bitmap(xen, &operation, cpus->bits, NULL, xen->host.cpu_count,
				   "set the CPU mask", err);
}

int xt_tbuf_set_domains(struct xt_xen *xen, const uint8_t bitmap[XT_DOMAIN_BITMAP_BYTES],
			struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XT_TBUF_SET_DOMAINS };

	return control_with_bitmap(xen, &operation, bitmap, NULL, 8 * XT_DOMAIN_BITMAP_BYTES,
				   "choose domains", err);
}

uint32_t xt_tbuf_read_features(struct xt_xen *xen)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XT_TBUF_GET_FEATURES };
	struct xt_error means_none;

	return control(xen, &operation, "ask for features", &means_none) ? 0 : operation.evt_mask;
}

int xt_tbuf_start(struct xt_xen *xen, uint32_t mode, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XT_TBUF_START, .size = mode };

	return control(xen, &operation, "switch tracing on", err);
}

int xt_tbuf_log_state(struct xt_xen *xen, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XT_TBUF_LOG_STATE };

	return control(xen, &operation, "have the vCPUs' states logged", err);
}

uint64_t xt_tbuf_count_overwritten(struct xt_xen *xen, uint32_t cpu)
{
	struct xen_sysctl_tbuf_op operation = { .cmd = XT_TBUF_GET_OVERWRITTEN, .size = cpu };
	struct xt_error means_none;

	return control(xen, &operation, "count records", &means_none) ? 0 : operation.buffer_mfn;
}

int xt_tbuf_switch(struct xt_xen *xen, bool on, struct xt_error *err)
{
	struct xen_sysctl_tbuf_op operation = {
		.cmd = on ? XEN_SYSCTL_TBUFOP_enable : XEN_SYSCTL_TBUFOP_disable,
	};

	return control(xen, &operation, on ? "switch tracing on" : "switch tracing off", err);
}

/* Map the frames in @list or, without one, those from @first on. */
static void *map_frames(struct xt_xen *xen, int protection, size_t count, const uint32_t *list,
			uint64_t first)
{
	xen_pfn_t *frames = calloc(count, sizeof(*frames));
	if (!frames)
		return NULL;

	for (size_t i = 0; i < count; i++)
		frames[i] = list ? list[i] : first + i;
	void *mapping = xenforeignmemory_map(xc_interface_fmem_handle(xen->control), DOMID_XEN,
					     protection, count, frames, NULL);
	free(frames);
	return mapping;
}

/*
 * The table holds, as 16-bit numbers, the pages in a buffer and then each CPU's offset. An
 * offset counts 32-bit words from the table's start, and leads to that CPU's list of frames.
 */
int xt_tbuf_map_more(struct xt_xen *xen, struct xt_tbuf_map *map, struct xt_error *err)
{
	const void *table = map->table;
	const volatile uint16_t *numbers = table;
	size_t table_bytes = map->table_bytes;

	map->pages = numbers[0];
	if (!map->pages || (1 + map->cpu_count) * sizeof(*numbers) > table_bytes)
		return XT_FAIL(
			err, EBADMSG, "bad-table",
			"Xen's table of trace buffers is too short; please report this, with `xl info`");

	for (uint32_t cpu = 0; cpu < map->cpu_count; cpu++) {
		size_t offset = numbers[1 + cpu];

		if (!offset || map->buffers[cpu])
			continue;
		if ((offset + map->pages) * sizeof(uint32_t) > table_bytes)
			return XT_FAIL(
				err, EBADMSG, "bad-table",
				"Xen's table of trace buffers ends before CPU %u's part; Xen 4.11 does this when a CPU was offline, so boot with all CPUs or with a later Xen",
				cpu);
		map->buffers[cpu] = map_frames(xen, PROT_READ | PROT_WRITE, map->pages,
					       (const uint32_t *)table + offset, 0);
		if (!map->buffers[cpu])
			return XT_FAIL_ERRNO(err, "map-failed", "cannot map CPU %u's trace buffer",
					     cpu);
	}
	return 0;
}

static size_t count_table_pages(const struct xt_tbuf_map *map)
{
	return xt_round_up(map->table_bytes, XT_PAGE_BYTES) / XT_PAGE_BYTES;
}

static int map_table(struct xt_xen *xen, const struct xt_tbuf_state *state, struct xt_tbuf_map *map,
		     struct xt_error *err)
{
	map->table_bytes = state->table_bytes;
	map->table = map_frames(xen, PROT_READ, count_table_pages(map), NULL, state->table_frame);
	return map->table ? 0
			  : XT_FAIL_ERRNO(err, "map-failed",
					  "cannot map Xen's table of trace buffers");
}

int xt_tbuf_read_pages(struct xt_xen *xen, uint32_t *pages, struct xt_error *err)
{
	struct xt_tbuf_map map = { 0 };
	struct xt_tbuf_state state;

	int result = xt_tbuf_query(xen, &state, err);
	*pages = state.pages;
	/* A patched Xen has told us, and could not resize while we had its table mapped. */
	if (result || !state.table_frame || xen->host.features & XT_FEATURE_GET_STATE)
		return result;

	result = map_table(xen, &state, &map, err);
	if (map.table)
		*pages = map.table[0];
	xt_tbuf_unmap(xen, &map);
	return result;
}

int xt_tbuf_map(struct xt_xen *xen, struct xt_tbuf_map *map, struct xt_error *err)
{
	struct xt_tbuf_state state;
	int result = xt_tbuf_query(xen, &state, err);
	if (result)
		return result;

	*map = (struct xt_tbuf_map){ .cpu_count = xen->host.cpu_count };
	map->buffers = calloc(map->cpu_count, sizeof(*map->buffers));
	if (!map->buffers)
		return XT_FAIL_MEMORY(err);

	result = map_table(xen, &state, map, err) ?: xt_tbuf_map_more(xen, map, err);
	if (result)
		xt_tbuf_unmap(xen, map);
	return result;
}

void xt_tbuf_unmap(struct xt_xen *xen, struct xt_tbuf_map *map)
{
	for (uint32_t cpu = 0; map->buffers && cpu < map->cpu_count; cpu++) {
		if (map->buffers[cpu])
			xenforeignmemory_unmap(xc_interface_fmem_handle(xen->control),
					       map->buffers[cpu], map->pages);
	}
	if (map->table)
		xenforeignmemory_unmap(xc_interface_fmem_handle(xen->control), (void *)map->table,
				       count_table_pages(map));
	free(map->buffers);
	*map = (struct xt_tbuf_map){ 0 };
}

int xt_tbuf_listen(struct xt_xen *xen, int *fd, struct xt_error *err)
{
	if (!xen->events)
		xen->events = xenevtchn_open(&xen->log->logger, 0);
	if (!xen->events)
		return XT_FAIL(
			err, ENODEV, "no-driver",
			"cannot open /dev/xen/evtchn: %s; load its driver with `modprobe xen-evtchn`",
			strerror(errno));

	if (xenevtchn_bind_virq(xen->events, VIRQ_TBUF) < 0) {
		if (errno == EEXIST || errno == EBUSY)
			return XT_FAIL(err, EBUSY, "rings-busy", "VIRQ_TBUF is bound already");
		return XT_FAIL_ERRNO(err, "xen-failed", "cannot bind VIRQ_TBUF");
	}
	*fd = xenevtchn_fd(xen->events);
	return 0;
}

void xt_tbuf_acknowledge(struct xt_xen *xen)
{
	xenevtchn_port_or_error_t port = xenevtchn_pending(xen->events);

	if (port >= 0)
		xenevtchn_unmask(xen->events, port);
}
