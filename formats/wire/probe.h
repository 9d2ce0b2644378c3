/*
 * Probes, as people type them:   [NODE:]KIND:TARGET[(NAME=VALUE[:TYPE], ...)] [/FILTER/]
 *
 * Home parses one to find its node and to catch a typo early. It sends the text, which the agent
 * parses again: only the agent knows what exists, and so only it checks names and the filter.
 * docs/probes.md has the language.
 */
#pragma once

#include "formats/types/types.h"
#include "formats/wire/socket_choice.h"

enum {
	XT_PROBE_MAX_BYTES = 4095,
	XT_PROBE_MAX_ARGUMENTS = 32,
	XT_PROBE_MAX_READS = 4, /* of memory, on the way to one value */
};

enum xt_probe_kind {
	XT_PROBE_TRACEPOINT,
	XT_PROBE_SYSCALL,
	XT_PROBE_KPROBE,
	XT_PROBE_KRETPROBE,
	XT_PROBE_UPROBE,
	XT_PROBE_URETPROBE,
	XT_PROBE_EVENT, /* of a program that has tracepoints */
	XT_PROBE_SOCKET,
	XT_PROBE_KINDS,
};

extern const char *const xt_probe_kinds[XT_PROBE_KINDS];

enum xt_probe_origin {
	XT_PROBE_FROM_ARGUMENT,
	XT_PROBE_FROM_RETVAL,
	XT_PROBE_FROM_FIELD, /* of a tracepoint */
};

struct xt_probe_argument {
	char name[XT_MAX_NAME_BYTES + 1];
	enum xt_probe_origin origin;
	unsigned int index;
	char field[XT_MAX_NAME_BYTES + 1];
	/* Each read adds its offset and fetches what is there. A string's last read is the text. */
	unsigned int read_count;
	int32_t offsets[XT_PROBE_MAX_READS];
	const char *type; /* of a class's field, or "ustring"; NULL if none was given */
};

/* It owns no memory. */
struct xt_probe {
	char node[256]; /* or empty */
	size_t kind_at; /* where the text without its NODE: begins */
	enum xt_probe_kind kind;
	char scope[512]; /* a tracepoint's system, a uprobe's file, or a kprobe's module if any */
	char name[256];	 /* of the tracepoint, system call, function or protocol */
	bool is_literal; /* the name was in quotes, so it has no wildcards */
	uint32_t offset; /* into the function */
	size_t argument_count;
	struct xt_probe_argument arguments[XT_PROBE_MAX_ARGUMENTS];
	struct xt_socket_choice sockets;
	char filter[XT_PROBE_MAX_BYTES + 1]; /* or empty */
};

/* Returns 0 or -EINVAL. The error does not repeat @text. */
int xt_probe_parse(const char *text, struct xt_probe *probe, struct xt_error *err);

/* A kind or its short name, in either case. Returns XT_PROBE_KINDS if it is neither. */
enum xt_probe_kind xt_probe_find_kind(const char *word, size_t len);

/* It returns 0 to go on. Its arguments are valid only meanwhile. */
typedef int xt_probe_taker(void *context, const char *text, const struct xt_probe *probe,
			   struct xt_error *err);

/* Give @take the probe of an option. An error in its text names it. */
int xt_probe_option_read(const char *text, xt_probe_taker *take, void *context,
			 struct xt_error *err);

/* Give @take each probe of a file, which has one on a line. Errors name the line. */
int xt_probe_file_read(const char *path, xt_probe_taker *take, void *context, struct xt_error *err);
