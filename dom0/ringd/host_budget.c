#include "dom0/ringd/host_budget.h"

#include "dom0/xen/tbuf.h"

int xt_budget_measure(struct xt_budget *budget, struct xt_xen *xen, const struct xt_cpuset *cpus,
		      uint32_t pages, const char *dir, struct xt_error *err)
{
	struct xt_cpuset traced = *cpus;
	struct xt_cpuset online;
	uint32_t found_pages = 0;

	int result = xt_tbuf_read_pages(xen, &found_pages, err);
	if (xt_xen_read_online_cpus(xen, &online) == 0)
		xt_cpuset_intersect(&traced, &online);
	budget->cpu_count = xt_cpuset_count(&traced);
	/* Which of the two sizes will be in force, only the owner knows. */
	budget->buffer_bytes = (uint64_t)xt_max(found_pages, pages) * XT_PAGE_BYTES;
	xt_budget_read_memory(budget, dir);
	return result;
}
