/* A run's node.json, as readers and `xentrail pull` take it. docs/formats.md has its keys. */
#pragma once

#include "formats/recording/json_file.h"

/* What is absent or not valid is NULL or 0. A guest may have chosen any text. */
struct xt_node_facts {
	const char *name;
	const char *uuid;
	const char *kernel;
	const char *agent;
	const char *run; /* snapshots of one run have the same */
	const char *ending;
	uint64_t domain; /* or XT_DOMAIN_UNKNOWN */
	uint64_t vcpus;
	uint64_t clock_khz;
	uint64_t max_bytes;
	uint64_t started_tsc;
	uint64_t ended_tsc;
	uint64_t stored;
	bool overwrites;
	bool is_pulled;
};

/* The texts are borrowed from @document. Returns whether its name, domain and start are valid. */
bool xt_node_facts_decode(const json_t *document, struct xt_node_facts *facts);
