/* The files and other objects that gdb reads from a target. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/debug/gdb_stub.h"

/* With no features listed, gdb takes its usual registers for that system. */
#define FEATURES "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>"

/* gdb has its own numbers for errors. */
#define NO_SUCH_FILE "F-1,2"
#define BAD_DESCRIPTOR "F-1,9"
#define NOT_ALLOWED "F-1,d"
#define TOO_MANY_FILES "F-1,18"

static int fetch(struct xt_gdb_stub *stub, const char *path, uint64_t offset, uint64_t len,
		 struct xt_span *data, struct xt_error *err)
{
	struct xt_kv request = { 0 };

	len = xt_min(len, XT_HALT_MAX_DATA_BYTES);
	xt_kv_add_text(&request, "path", path);
	xt_kv_add_tsc(&request, "offset", offset);
	xt_kv_add_number(&request, "length", len);

	int result = stub->target.ask(stub->target.context, XT_WIRE_FILE, &request, data, err);
	data->len = result ? 0 : xt_min(data->len, len);
	return result;
}

static int reply_with(struct xt_gdb_stub *stub, const char *text)
{
	xt_buffer_printf(&stub->reply, "%s", text);
	return 0;
}

static int open_path(struct xt_gdb_stub *stub, const char *path, struct xt_error *err)
{
	struct xt_span unused;
	size_t fd = 1;

	while (fd < XT_GDB_MAX_FILES && stub->files[fd])
		fd++;
	if (fd == XT_GDB_MAX_FILES)
		return reply_with(stub, TOO_MANY_FILES);

	int result = fetch(stub, path, 0, 0, &unused, err);
	if (result)
		return result == -EPERM ? reply_with(stub, NO_SUCH_FILE) : result;
	stub->files[fd] = strdup(path);
	xt_buffer_printf(&stub->reply, "F%zx", fd);
	return stub->files[fd] ? 0 : XT_FAIL_MEMORY(err);
}

/* "PATH,FLAGS,MODE" */
int xt_gdb_open_file(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	char *digits = strndup(rest, strcspn(rest, ","));
	struct xt_buffer path = { 0 };

	rest += strcspn(rest, ",");
	rest += *rest == ',';

	int result = digits && xt_hex_parse(&path, digits) && xt_gdb_take_number(&rest) == O_RDONLY
			     ? open_path(stub, xt_buffer_borrow_text(&path), err)
			     : reply_with(stub, NOT_ALLOWED);
	xt_buffer_release(&path);
	free(digits);
	return result;
}

static char **take_file(struct xt_gdb_stub *stub, const char **rest)
{
	uint64_t fd = xt_gdb_take_number(rest);

	return fd < XT_GDB_MAX_FILES && stub->files[fd] ? &stub->files[fd] : NULL;
}

/* "FD,LENGTH,OFFSET" */
int xt_gdb_read_file(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	char **path = take_file(stub, &rest);
	uint64_t len = xt_gdb_take_number(&rest);
	struct xt_span data;

	if (!path)
		return reply_with(stub, BAD_DESCRIPTOR);

	int result = fetch(stub, *path, xt_gdb_take_number(&rest), len, &data, err);
	if (result)
		return result == -EPERM ? reply_with(stub, NO_SUCH_FILE) : result;
	xt_buffer_printf(&stub->reply, "F%zx;", data.len);
	xt_buffer_add(&stub->reply, data.data, data.len);
	return 0;
}

int xt_gdb_close_file(struct xt_gdb_stub *stub, const char *rest, XT_UNUSED struct xt_error *err)
{
	char **path = take_file(stub, &rest);

	if (!path)
		return reply_with(stub, BAD_DESCRIPTOR);
	free(*path);
	*path = NULL;
	return reply_with(stub, "F0");
}

/* "ANNEX:OFFSET,LENGTH" */
static int reply_with_part(struct xt_gdb_stub *stub, const char *rest, const void *object,
			   size_t size)
{
	rest += strcspn(rest, ":");
	rest += *rest == ':';

	uint64_t offset = xt_min(xt_gdb_take_number(&rest), size);
	uint64_t len = xt_min(xt_gdb_take_number(&rest), size - offset);
	reply_with(stub, offset + len == size ? "l" : "m");
	if (len)
		xt_buffer_add(&stub->reply, (const uint8_t *)object + offset, len);
	return 0;
}

int xt_gdb_read_auxv(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	struct xt_span data;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/auxv", stub->pid);
	return fetch(stub, path, 0, XT_HALT_MAX_DATA_BYTES, &data, err)
		       ?: reply_with_part(stub, rest, data.data, data.len);
}

int xt_gdb_read_program(struct xt_gdb_stub *stub, const char *rest, XT_UNUSED struct xt_error *err)
{
	return reply_with_part(stub, rest, stub->program, strlen(stub->program));
}

int xt_gdb_read_features(struct xt_gdb_stub *stub, const char *rest, XT_UNUSED struct xt_error *err)
{
	return reply_with_part(stub, rest, FEATURES, strlen(FEATURES));
}
