#include "formats/recording/node_facts.h"

#include "formats/xentrace/record.h"

/* Centuries at any rate, and far from where sums overflow. */
#define MAX_TSC ((uint64_t)INT64_MAX)

bool xt_node_facts_decode(const json_t *document, struct xt_node_facts *facts)
{
	*facts = (struct xt_node_facts){
		.name = xt_json_file_borrow_text(document, "name"),
		.uuid = xt_json_file_borrow_text(document, "uuid"),
		.kernel = xt_json_file_borrow_text(document, "kernel"),
		.agent = xt_json_file_borrow_text(document, "agent"),
		.run = xt_json_file_borrow_text(document, "run"),
		.ending = xt_json_file_borrow_text(document, "ending"),
		.domain = XT_DOMAIN_UNKNOWN,
		.overwrites = json_is_true(json_object_get(document, "overwrites")),
		.is_pulled = json_is_true(json_object_get(document, "is_pulled")),
	};
	xt_json_file_find_number(document, "vcpus", UINT32_MAX, &facts->vcpus);
	xt_json_file_find_number(document, "clock_khz", UINT32_MAX, &facts->clock_khz);
	xt_json_file_find_number(document, "max_bytes", UINT64_MAX, &facts->max_bytes);
	xt_json_file_find_number(document, "ended_tsc", MAX_TSC, &facts->ended_tsc);
	xt_json_file_find_number(document, "stored", UINT64_MAX, &facts->stored);

	bool has_domain =
		json_is_null(json_object_get(document, "domain")) ||
		xt_json_file_find_number(document, "domain", XT_DOMAIN_IDLE - 1, &facts->domain);
	return xt_json_file_find_number(document, "started_tsc", MAX_TSC, &facts->started_tsc) &&
	       has_domain && facts->name;
}
