/*
 * The stub: gdb's remote protocol on one side, and the messages of halt.h on the other
 *
 * gdb sees a process with one thread. It cannot change that thread's registers: if it died while it
 * had them changed, as in calling a function, the process would crash.
 */
#pragma once

#include "formats/wire/halt.h"
#include "formats/wire/message.h"

enum {
	XT_GDB_MAX_FILES = 1024,
};

/* Both release the request. */
struct xt_gdb_target {
	void *context;
	/* Returns 0, with the bytes of DATA until the next call; -EPERM if refused; or an error. */
	int (*ask)(void *context, enum xt_wire_type type, struct xt_kv *request,
		   struct xt_span *data, struct xt_error *err);
	void (*notify)(void *context, enum xt_wire_type type, struct xt_kv *request);
};

/* Fill in the first group, zero the rest, and show it a thread. */
struct xt_gdb_stub {
	struct xt_gdb_target target;
	struct xt_notes notes;

	struct xt_buffer in;
	struct xt_buffer out; /* for the caller to write and empty */
	bool is_running;      /* gdb is waiting for SHOWN */
	bool has_detached;

	struct xt_buffer request;
	struct xt_buffer reply;
	bool has_greeted;
	bool skips_acknowledgements;
	bool names_processes;
	bool is_stepping;
	bool is_ahead; /* of the registers, and the user has not been told */
	char last_tag[sizeof(((struct xt_error *)0)->tag)];
	uint32_t pid;
	uint32_t tid;
	enum xt_halt_reason reason;
	uint8_t registers[XT_HALT_REGISTER_BYTES];
	char *program;
	char *files[XT_GDB_MAX_FILES];
};

/* Take the body of SHOWN. */
int xt_gdb_stub_show(struct xt_gdb_stub *stub, const struct xt_kv *shown, struct xt_error *err);

/* Answer all that is whole in @stub->in. An error means that the target is lost. */
int xt_gdb_stub_serve(struct xt_gdb_stub *stub, struct xt_error *err);

void xt_gdb_stub_release(struct xt_gdb_stub *stub);

/* For the stub's own files. */
typedef int xt_gdb_answer(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err);

xt_gdb_answer xt_gdb_open_file;
xt_gdb_answer xt_gdb_read_file;
xt_gdb_answer xt_gdb_close_file;
xt_gdb_answer xt_gdb_read_auxv;
xt_gdb_answer xt_gdb_read_program;
xt_gdb_answer xt_gdb_read_features;

/* Take a hexadecimal number, and the one sign after it, from the front of *@text. */
uint64_t xt_gdb_take_number(const char **text);
