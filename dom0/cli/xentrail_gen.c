/* xentrail-gen: from event descriptions to tracepoints, C tables, DEFS and the reference. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/cli/arguments.h"
#include "formats/gen/gen.h"
#include "formats/types/load.h"

enum product {
	PRODUCT_NONE,
	PRODUCT_CHECK,
	PRODUCT_DEFS,
	PRODUCT_REFERENCE,
	PRODUCT_TABLES,
	PRODUCT_HEADER,
	PRODUCT_COUNT,
};

struct request {
	enum product product;
	struct xt_texts paths;
	const char *prefix; /* or NULL */
	bool with_xen;
	bool wants_version;
	struct xt_platform platform;
};

/* The first names the product, and the others are files. */
static int add_operand(void *context, const char *word, struct xt_error *err)
{
	static const char *const words[PRODUCT_COUNT] = { "",	       "check",	 "defs",
							  "reference", "tables", "header" };
	struct request *request = context;

	if (request->product)
		return xt_texts_add(&request->paths, word, err);
	while (++request->product < PRODUCT_COUNT) {
		if (strcmp(words[request->product], word) == 0)
			return 0;
	}
	return XT_FAIL_USAGE(
		err, "there is no command \"%s\"; write check, header, defs, reference or tables",
		word);
}

static int set_release(void *context, const char *text, struct xt_error *err)
{
	struct xt_platform *platform = context;

	if (xt_parse_release(text, &platform->least_release, err))
		return -EINVAL;
	platform->most_release = platform->least_release;
	/* A key of DEFS is one of the old records' values, however wide. */
	platform->long_bytes = platform->least_release < XT_RELEASE(3, 2) ? 4 : 8;
	return 0;
}

static int set_prefix(void *prefix, const char *text, struct xt_error *err)
{
	*(const char **)prefix = text;
	if (isalpha((unsigned char)*text) && !text[strspn(text, XT_WORD_CHARACTERS)])
		return 0;
	return XT_FAIL_USAGE(
		err, "--prefix \"%.80s\" is not a name in C; use letters, digits and underscores",
		text);
}

static int parse_vendor(void *vendor, const char *text, struct xt_error *err)
{
	return xt_parse_vendor(text, vendor, err);
}

static const struct xt_syntax syntax = {
	.command = "xentrail-gen",
	.operands = "check|header|defs|reference|tables [FILE.xml]...",
	.about =
		"Check descriptions of events, or write them to stdout as a C header of tracepoints, a DEFS\n"
		"file, a reference in Markdown, or C tables. With no FILE, defs and reference take Xen's.",
	.examples = "xentrail-gen defs --xen-version 4.17 >xen.formats\n"
		    "xentrail-gen reference >events.md",
	.manual = "xentrail-gen(1)",
};

/* Without --prefix, the types are named after the last file. */
static int produce_header(const struct request *request, const struct xt_schema_registry *schemas,
			  struct xt_buffer *out, struct xt_error *err)
{
	const char *path = request->paths.list[request->paths.count - 1];
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	char prefix[XT_MAX_NAME_BYTES + 1];

	snprintf(prefix, sizeof(prefix), "%s%.*s", isalpha((unsigned char)*file) ? "" : "events_",
		 (int)strcspn(file, "."), file);
	for (char *at = prefix; *(at += strspn(at, XT_WORD_CHARACTERS));)
		*at = '_';

	int result = xt_gen_header(schemas, request->prefix ?: prefix, out, err);
	if (result && request->paths.count == 1)
		xt_error_prefix(err, "%s", path);
	return result;
}

static int produce(const struct request *request, const struct xt_schema_registry *schemas,
		   struct xt_error *err)
{
	struct xt_schema_registry chosen = *schemas;
	struct xt_buffer out = { 0 };

	/* The files may still use the types of Xen's events. */
	if (request->paths.count && !request->with_xen) {
		chosen.sets++;
		chosen.set_count--;
	}
	if (request->product == PRODUCT_DEFS)
		xt_gen_defs(&chosen, &request->platform, &out);
	else if (request->product == PRODUCT_REFERENCE)
		xt_gen_reference(&chosen, &out);
	else if (request->product == PRODUCT_TABLES)
		xt_gen_tables(&chosen, &out);

	int result = request->product == PRODUCT_HEADER
			     ? produce_header(request, &chosen, &out, err)
			     : 0;
	if (out.failed)
		result = XT_FAIL_MEMORY(err);
	if (result == 0 && out.len)
		fwrite(out.data, 1, out.len, stdout);
	xt_buffer_release(&out);
	return result;
}

static int run(const struct request *request, struct xt_console *console)
{
	bool needs_file = request->product == PRODUCT_CHECK || request->product >= PRODUCT_TABLES;
	struct xt_schema_registry schemas = { .is_for_programs =
						      request->product == PRODUCT_HEADER };
	struct xt_error err;

	if (request->wants_version) {
		puts("xentrail-gen " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (!request->product || (needs_file && !request->paths.count))
		return xt_usage(&syntax, console, "name %s",
				needs_file ? "an XML file"
					   : "a command: check, header, defs, reference or tables");

	int result = xt_schema_registry_add(&schemas, &xt_xen_events) ? XT_FAIL_MEMORY(&err) : 0;
	for (size_t i = 0; result == 0 && i < request->paths.count; i++)
		result = xt_schema_registry_load_file(&schemas, request->paths.list[i], &err);
	if (result == 0)
		result = produce(request, &schemas, &err);
	xt_schema_registry_release(&schemas);
	return result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}

int main(int argc, char **argv)
{
	struct request request = {
		.platform = { .most_release = XT_RELEASE_NEWEST, .long_bytes = 8, .word_bytes = 4 },
	};
	const struct xt_option options[] = {
		{ 0, "with-xen", NULL, "write Xen's events as well as the FILEs'",
		  .flag = &request.with_xen },
		{ 0, "xen-version", "RELEASE", "for defs: the host's Xen, such as 4.17",
		  .parse = set_release, &request.platform },
		{ 0, "vendor", "VENDOR", "for defs: the host's CPUs, intel or amd",
		  .parse = parse_vendor, &request.platform.vendor },
		{ 0, "prefix", "NAME", "for header: begin types and constants so",
		  .parse = set_prefix, &request.prefix },
		{ 'V', "version", NULL, "show the version", .flag = &request.wants_version },
		{ 0, XT_OPERANDS, .parse = add_operand, &request },
		{ 0 },
	};
	struct xt_console console;

	xt_console_init(&console, "xentrail-gen");

	int status = xt_arguments_read(&syntax, options, argc, argv, &console);
	if (status == XT_PROCEED)
		status = run(&request, &console);
	free(request.paths.list);
	return xt_console_finish(&console, status);
}
