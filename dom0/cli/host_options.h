/* The options of `xentrail record` that `xentrace` lacks: nodes, probes, --live and triggers. */
#pragma once

#include "dom0/cli/record_options.h"
#include "dom0/host/host_session.h"
#include "formats/wire/socket_choice.h"

#define XT_DEFAULT_TIMEOUT_NS (20 * XT_NS_PER_S)
/* Longer times are cut to this, so that their sums cannot overflow. */
#define XT_LONGEST_NS (XT_NS_PER_S * 3600 * 24 * 365)

struct xt_host_request {
	struct xt_record_options record;
	struct xt_host_options host;
	struct xt_option table[XT_MAX_OPTIONS];

	bool wants_threads;
	bool wants_sockets;
	bool as_json;
	struct xt_socket_choice sockets;
	struct xt_texts filters;
	struct xt_texts triggers;
	uint64_t stuck_ns;
	char stuck_trigger[96];

	/* The last that was given of those that need --on, --sockets, and a trigger. */
	const char *option_of_nodes;
	const char *option_of_sockets;
	const char *option_of_triggers;
};

/* Set the defaults, and fill in the table. It must not move afterwards. */
void xt_host_request_init(struct xt_host_request *request);

/* As xt_record_options_settle(), which it calls. */
int xt_host_request_settle(struct xt_host_request *request, struct xt_console *console,
			   struct xt_error *err);
void xt_host_request_release(struct xt_host_request *request);
