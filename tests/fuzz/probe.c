/* Any text as a probe, and as a file of them. What is accepted means the same without its node. */
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/wire/probe.h"
#include "tests/fuzz/support/checks.h"

static void check_one_line(const char *text, size_t size)
{
	assert(strnlen(text, size) < size);
	for (; *text; text++)
		assert(!iscntrl((uint8_t)*text) || *text == '\t');
}

static int check_probe(void *context, const char *text, const struct xt_probe *probe,
		       struct xt_error *err)
{
	struct xt_probe again;

	(void)context;
	assert(probe->kind < XT_PROBE_KINDS && *probe->name && probe->kind_at < strlen(text));
	check_one_line(probe->node, sizeof(probe->node));
	check_one_line(probe->scope, sizeof(probe->scope));
	check_one_line(probe->name, sizeof(probe->name));
	check_one_line(probe->filter, sizeof(probe->filter));
	/* These reach the kernel, where a space would begin another word. */
	assert(probe->kind >= XT_PROBE_UPROBE || !strpbrk(probe->name, " \t#:"));
	for (size_t i = 0; i < probe->argument_count; i++)
		assert(probe->arguments[i].read_count <= XT_PROBE_MAX_READS);

	int result = xt_probe_parse(text + probe->kind_at, &again, err);
	assert(result == 0 && !*again.node && again.kind == probe->kind);
	assert(!strcmp(again.scope, probe->scope) && !strcmp(again.name, probe->name));
	assert(again.argument_count == probe->argument_count);
	assert(strcmp(again.filter, probe->filter) == 0);
	return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct memory_file file = create_memory_file(data, size);
	char *text = copy_text(data, size);
	struct xt_probe probe;
	struct xt_error err;

	if (xt_probe_parse(text, &probe, &err) || check_probe(NULL, text, &probe, &err))
		check_error(&err);
	if (xt_probe_file_read(file.path, check_probe, NULL, &err))
		check_error(&err);
	close(file.fd);
	free(text);
	return 0;
}
