/* Any text as the agent's configuration. */
#include "guest-agent/agent/config.h"
#include "tests/fuzz/support/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_config config;
	struct xt_error err;

	xt_config_init(&config);
	if (xt_config_parse(&config, (struct xt_span){ data, size }, "agent.conf", &err)) {
		check_error(&err);
		return 0;
	}
	assert(config.kinds < 1U << XT_PROBE_KINDS && *config.spool == '/');
	assert(config.home >= XT_ANY_HOME && config.home <= XT_MAX_DOMID);
	assert(config.max_bytes && config.buffer_bytes >= XT_KIB);
	assert(!config.kinds == !*xt_list_kinds(config.kinds).text);
	return 0;
}
