/*
 * Any bytes from gdb, and from the agent behind the stub.
 *
 * Each line is one step. "!" is followed by the digits of a thread that the agent shows; "=" by
 * bytes that gdb sends as they are; any other is sent as a packet. The agent's data is the input.
 */
#include <stdlib.h>

#include "dom0/debug/gdb_packets.h"
#include "dom0/debug/gdb_stub.h"
#include "tests/fuzz/support/checks.h"

static int ask(void *input, enum xt_wire_type type, struct xt_kv *request, struct xt_span *data,
	       struct xt_error *err)
{
	(void)type;
	xt_kv_release(request);
	*data = *(struct xt_span *)input;
	return data->len % 7 ? 0 : XT_FAIL(err, EPERM, "break-no-file", "it is refused");
}

static void notify(void *input, enum xt_wire_type type, struct xt_kv *request)
{
	(void)input;
	(void)type;
	if (request)
		xt_kv_release(request);
}

static int show(struct xt_gdb_stub *stub, const char *line, struct xt_error *err)
{
	uint8_t registers[XT_HALT_REGISTER_BYTES];
	struct xt_kv shown = { 0 };

	memset(registers, *line, sizeof(registers));
	xt_kv_add_number(&shown, "pid", xt_gdb_take_number(&line));
	xt_kv_add_number(&shown, "tid", xt_gdb_take_number(&line));
	xt_kv_add_number(&shown, "reason", xt_gdb_take_number(&line));
	xt_kv_add_text(&shown, "program", line);
	xt_kv_add_hex(&shown, "registers", registers, sizeof(registers));

	int result = xt_gdb_stub_show(stub, &shown, err);
	xt_kv_release(&shown);
	return result;
}

/* All of it is whole packets, and what the agent shows is a stop, never a request for a file. */
static void check_output(struct xt_buffer *out, bool is_stop)
{
	struct xt_buffer body = { 0 };

	for (enum xt_gdb_input input; (input = xt_gdb_take(out, &body)) != XT_GDB_NOTHING_YET;)
		assert(input == XT_GDB_PACKET && (!is_stop || *body.data == 'T'));
	assert(!out->len);
	xt_buffer_release(&body);
}

static int take_step(struct xt_gdb_stub *stub, const char *line, struct xt_error *err)
{
	if (*line == '=')
		xt_buffer_add(&stub->in, line + 1, strlen(line + 1));
	else if (*line != '!')
		xt_gdb_add_packet(&stub->in,
				  (struct xt_span){ (const uint8_t *)line, strlen(line) });

	int result = *line == '!' ? show(stub, line + 1, err) : xt_gdb_stub_serve(stub, err);
	check_output(&stub->out, *line == '!');
	return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_span input = { data, size };
	struct xt_gdb_stub stub = { { &input, ask, notify }, make_checked_notes() };
	char *text = copy_text(data, size);
	char *rest = text;
	struct xt_error err;
	int result = show(&stub, "1,2,0,/srv/shop", &err);

	while (!result && rest)
		result = take_step(&stub, strsep(&rest, "\n"), &err);
	if (result)
		check_error(&err);
	xt_gdb_stub_release(&stub);
	free(text);
	return 0;
}
