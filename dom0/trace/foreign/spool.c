#include "dom0/trace/foreign/spool.h"

#include <assert.h>
#include <stdlib.h>

static int write_block(struct xt_source *source, struct xt_foreign_cpu *cpu, struct xt_error *err)
{
	struct xt_span bytes = xt_buffer_borrow(&cpu->unwritten);
	uint64_t offset = source->size;

	if (!XT_APPEND(cpu->blocks, cpu->block_count,
		       (struct xt_foreign_block){ offset, cpu->last_clock_ns, bytes.len }))
		return XT_FAIL_MEMORY(err);
	cpu->unwritten.len = 0;
	source->size += bytes.len;
	return xt_source_write_copy(source, source->copy_fd, bytes, offset, err);
}

int xt_foreign_spool_add(struct xt_foreign_spool *spool, struct xt_foreign_moment when, uint32_t id,
			 struct xt_span payload, struct xt_error *err)
{
	const struct xt_foreign_head head = { when.clock_ns, id, payload.len };
	struct xt_foreign_cpu *cpu = &spool->by_cpu[when.cpu];

	assert(when.cpu < XT_MAX_CPUS && payload.len <= XT_FOREIGN_PAYLOAD_BYTES);
	if (cpu->unwritten.len + sizeof(head) + payload.len > XT_FOREIGN_BLOCK_BYTES &&
	    write_block(spool->source, cpu, err))
		return -EIO;
	xt_buffer_add(&cpu->unwritten, &head, sizeof(head));
	xt_buffer_add(&cpu->unwritten, payload.data, payload.len);
	xt_cpuset_add(&spool->cpus, when.cpu);
	if (!spool->counts.records++)
		spool->counts.first_tsc = when.clock_ns;
	spool->counts.last_tsc = cpu->last_clock_ns = when.clock_ns;
	return cpu->unwritten.failed ? XT_FAIL_MEMORY(err) : 0;
}

int xt_foreign_spool_flush(struct xt_foreign_spool *spool, struct xt_error *err)
{
	XT_EACH (cpu, spool->by_cpu, XT_MAX_CPUS) {
		if (cpu->unwritten.len && write_block(spool->source, cpu, err))
			return -EIO;
		xt_buffer_release(&cpu->unwritten);
	}
	return 0;
}

void xt_foreign_spool_destroy(struct xt_foreign_spool *spool)
{
	for (size_t cpu = 0; spool && cpu < XT_MAX_CPUS; cpu++) {
		free(spool->by_cpu[cpu].blocks);
		xt_buffer_release(&spool->by_cpu[cpu].unwritten);
	}
	free(spool);
}
