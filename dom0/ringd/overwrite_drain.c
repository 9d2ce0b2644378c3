#include "dom0/ringd/overwrite_drain.h"

#include "formats/base/clock.h"

/* Take cons as Xen left it. Returns the CPUs on which it has overwritten since the last time. */
static struct xt_cpuset take_over(struct xt_tracing *tracing, struct xt_shm_ring *shm)
{
	struct xt_cpuset overwritten = { 0 };

	for (uint32_t cpu = 0; cpu < tracing->drain.cpu_count; cpu++) {
		struct xt_drain_cpu *state = &tracing->drain.cpus[cpu];
		if (!state->ring.shared)
			continue;

		uint64_t count = xt_tbuf_count_overwritten(tracing->xen, cpu);
		uint32_t cons = state->ring.shared->cons;
		/* Xen's count starts again when a CPU has been offline. */
		uint64_t more = count - (count < state->overwritten ? 0 : state->overwritten);

		if (more || cons != state->ring.cons) {
			xt_cpuset_add(&overwritten, cpu);
			state->skips_old_loss = false;
			state->last_tsc = 0;
		}
		tracing->overwritten += more;
		state->overwritten = count;
		state->ring.cons = cons;
		state->first_tsc = 0;
	}
	/* Not a sum, since an earlier owner may have counted the same records. */
	shm->header->overwritten = xt_max(shm->header->overwritten, tracing->overwritten);
	return overwritten;
}

static int drain_stopped_rings(struct xt_tracing *tracing, struct xt_shm_ring *shm,
			       struct xt_error *err)
{
	struct xt_drain *drain = &tracing->drain;
	struct xt_cpuset overwritten = take_over(tracing, shm);
	uint64_t old_head = shm->header->head;
	uint64_t whole_from_tsc = 0;

	int result = xt_drain_pass(drain, xt_monotonic_ns(), err);
	for (uint32_t cpu = 0; cpu < drain->cpu_count; cpu++) {
		if (xt_cpuset_has(&overwritten, cpu))
			whole_from_tsc = xt_max(whole_from_tsc, drain->cpus[cpu].first_tsc);
		/* What a full ring refused meanwhile follows the snapshot, and Xen counts it. */
		drain->cpus[cpu].ring.may_have_lost = false;
	}
	if (whole_from_tsc)
		xt_shm_ring_forget(shm, old_head, whole_from_tsc);
	return result;
}

int xt_overwrite_drain(struct xt_tracing *tracing, struct xt_shm_ring *shm, bool is_last,
		       struct xt_error *err)
{
	struct xt_demand demand = tracing->applied;
	struct xt_error second;

	/* The states from the start may have been overwritten. */
	xt_tracing_log_state(tracing);
	demand.overwrites = false;
	int result =
		is_last ? xt_tracing_stop(tracing, err) : xt_tracing_apply(tracing, &demand, err);
	if (result == 0)
		result = drain_stopped_rings(tracing, shm, err);
	if (is_last)
		return result;

	demand.overwrites = true;
	int resumed = xt_tracing_apply(tracing, &demand, result ? &second : err);
	return result ? result : resumed;
}
