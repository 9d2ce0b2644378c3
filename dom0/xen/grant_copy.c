#include "dom0/xen/grant_copy.h"

#include <stdlib.h>
#include <xengnttab.h>

#include "dom0/xen/log.h"

enum {
	BATCH = 256,
};

struct xt_grant_copier {
	struct xt_log log;
	xengnttab_handle *device;
	xengnttab_grant_copy_segment_t segments[BATCH];
};

struct xt_grant_copier *xt_grant_copier_open(void)
{
	struct xt_grant_copier *copier = calloc(1, sizeof(*copier));
	if (!copier)
		return NULL;

	xt_log_init(&copier->log, false, NULL, NULL);
	copier->device = xengnttab_open(&copier->log.logger, 0);
	if (copier->device)
		return copier;
	free(copier);
	return NULL;
}

void xt_grant_copier_close(struct xt_grant_copier *copier)
{
	if (copier)
		xengnttab_close(copier->device);
	free(copier);
}

static void read_batch(struct xt_grant_copier *copier, struct xt_ring_read *reads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		copier->segments[i] = (xengnttab_grant_copy_segment_t){
			.source.foreign = { reads[i].grant, 0, reads[i].domain },
			.dest.virt = &reads[i].indices,
			.len = sizeof(reads[i].indices),
			.flags = GNTCOPY_source_gref,
		};

	bool has_failed = xengnttab_grant_copy(copier->device, count, copier->segments);
	for (size_t i = 0; i < count; i++)
		reads[i].is_read = !has_failed && copier->segments[i].status == GNTST_okay;
}

void xt_grant_copier_read(struct xt_grant_copier *copier, struct xt_ring_read *reads, size_t count)
{
	for (size_t at = 0; at < count; at += BATCH)
		read_batch(copier, reads + at, xt_min(count - at, BATCH));
}
