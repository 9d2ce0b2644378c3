/* The options of `xentrail record` that `xentrace` lacks: nodes, probes, live output and triggers.
 */
#pragma once

#include "dom0/cli/reading.h"
#include "dom0/cli/record_options.h"
#include "formats/wire/socket_choice.h"

#define XT_DEFAULT_TIMEOUT_NS (20 * XT_NS_PER_S)

struct xt_chosen_probe {
	char *text; /* as it was typed */
	char *node; /* or NULL for every node */
	size_t kind_at;
};

struct xt_host_options {
	struct xt_record_options record;

	char **nodes; /* names, ids or globs */
	size_t node_count;
	struct xt_chosen_probe *probes;
	size_t probe_count;
	bool wants_threads;
	bool wants_sockets;
	struct xt_socket_choice sockets;
	const char *home;
	bool is_best_effort;
	bool skips_absent;
	uint64_t max_bytes;
	uint64_t timeout_ns;
	bool follows;

	bool is_live;
	bool as_json;
	struct xt_texts filters;

	struct xt_texts triggers;
	uint64_t trigger_wait_ns;
	uint64_t after_ns;
	uint64_t trigger_every_ns;
	uint64_t trigger_limit;

	/* The first that was given of those that need --on, --sockets, and a trigger. */
	const char *option_of_nodes;
	const char *option_of_sockets;
	const char *option_of_triggers;
};

static inline bool xt_host_options_have_triggers(const struct xt_host_options *options)
{
	return options->triggers.count || options->trigger_wait_ns;
}

struct xt_host_options xt_host_defaults(void);
struct xt_syntax xt_host_syntax(void);

/* As xt_record_options_settle(), which it calls. */
int xt_host_options_settle(struct xt_host_options *options, const struct xt_notes *notes,
			   struct xt_error *err);
void xt_host_options_release(struct xt_host_options *options);

/* For --node-timeout. */
int xt_parse_timeout(const char *text, uint64_t *ns, struct xt_error *err);
