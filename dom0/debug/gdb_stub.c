#include "dom0/debug/gdb_stub.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "dom0/debug/gdb_packets.h"
#include "dom0/debug/gdb_registers.h"

#define ABILITIES \
	"QStartNoAckMode+;swbreak+;vContSupported+;qXfer:features:read+;qXfer:auxv:read+;qXfer:exec-file:read+"

uint64_t xt_gdb_take_number(const char **text)
{
	char *end;
	uint64_t number = strtoull(*text, &end, 16);

	*text = *end ? end + 1 : end;
	return number;
}

static void add_thread(struct xt_gdb_stub *stub)
{
	if (stub->names_processes)
		xt_buffer_printf(&stub->reply, "p%x.", stub->pid);
	xt_buffer_printf(&stub->reply, "%x", stub->tid);
}

static void send_reply(struct xt_gdb_stub *stub)
{
	xt_gdb_add_packet(&stub->out, xt_buffer_borrow(&stub->reply));
	stub->out.failed |= stub->reply.failed;
	stub->reply.len = 0;
}

/* gdb would pass over a breakpoint that is not its own, so ours is a stop with no signal. */
static int answer_why(struct xt_gdb_stub *stub, XT_UNUSED const char *rest,
		      XT_UNUSED struct xt_error *err)
{
	static const char *const stops[] = {
		[XT_SHOWN_HIT] = "T00",	   [XT_SHOWN_TRAP] = "T05swbreak:;",
		[XT_SHOWN_STEP] = "T05",   [XT_SHOWN_INTERRUPTED] = "T02",
		[XT_SHOWN_SAMPLE] = "T00",
	};

	xt_buffer_printf(&stub->reply, "%sthread:", stops[stub->reason]);
	add_thread(stub);
	xt_buffer_printf(&stub->reply, ";");
	return 0;
}

static bool take_registers(struct xt_gdb_stub *stub, const char *digits)
{
	struct xt_buffer bytes = { 0 };
	bool is_complete =
		digits && xt_hex_parse(&bytes, digits) && bytes.len == sizeof(stub->registers);

	if (is_complete)
		memcpy(stub->registers, bytes.data, bytes.len);
	xt_buffer_release(&bytes);
	return is_complete;
}

int xt_gdb_stub_show(struct xt_gdb_stub *stub, const struct xt_kv *shown, struct xt_error *err)
{
	uint64_t pid = xt_kv_number(shown, "pid");
	uint64_t tid = xt_kv_number(shown, "tid");
	uint64_t reason = xt_kv_number(shown, "reason");

	if (!pid || !tid || xt_max(pid, tid) > INT32_MAX || reason > XT_SHOWN_SAMPLE ||
	    (stub->pid && !stub->is_running) ||
	    !take_registers(stub, xt_kv_borrow_text(shown, "registers")))
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "it showed a thread that makes no sense");
	stub->program = stub->program ?: strdup(xt_kv_borrow_text(shown, "program") ?: "");
	if (!stub->program)
		return XT_FAIL_MEMORY(err);
	stub->pid = stub->pid ?: pid;
	/* gdb aborts if a step ends in another thread. */
	stub->tid = stub->is_stepping ? stub->tid : tid;
	stub->reason = reason;
	stub->is_ahead = xt_kv_number(shown, "is_ahead");
	*stub->last_tag = '\0';
	if (reason == XT_SHOWN_SAMPLE)
		xt_note(&stub->notes, "break-not-halted",
			"no thread is halted, and thread %u is shown as it was a moment ago; `continue` waits for the next hit",
			(uint32_t)tid);
	if (stub->is_running) {
		answer_why(stub, "", err);
		send_reply(stub);
	}
	stub->is_running = false;
	return 0;
}

static int answer_supported(struct xt_gdb_stub *stub, const char *rest,
			    XT_UNUSED struct xt_error *err)
{
	stub->names_processes = strstr(rest, "multiprocess+");
	xt_buffer_printf(&stub->reply, "PacketSize=%x;%s" ABILITIES, XT_GDB_MAX_PACKET_BYTES,
			 stub->names_processes ? "multiprocess+;" : "");
	return 0;
}

static int answer_no_acknowledgements(struct xt_gdb_stub *stub, XT_UNUSED const char *rest,
				      XT_UNUSED struct xt_error *err)
{
	stub->skips_acknowledgements = true;
	return 0;
}

static int answer_thread(struct xt_gdb_stub *stub, XT_UNUSED const char *rest,
			 XT_UNUSED struct xt_error *err)
{
	add_thread(stub);
	return 0;
}

/* gdb asks for this at each stop that it shows, and not at those within a `next`. */
static int answer_thread_list(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	if (stub->is_ahead)
		xt_note(&stub->notes, "break-already-run",
			"the instruction at %#" PRIx64
			" has already run: the general registers are from before it, but memory and vector registers from after it; `stepi` catches up",
			xt_gdb_find_pc(stub->registers));
	stub->is_ahead = false;
	return answer_thread(stub, rest, err);
}

static int answer_is_alive(struct xt_gdb_stub *stub, const char *rest,
			   XT_UNUSED struct xt_error *err)
{
	const char *tid = strchr(rest, '.') ? strchr(rest, '.') + 1 : rest;

	xt_buffer_printf(&stub->reply, "%s", xt_gdb_take_number(&tid) == stub->tid ? "OK" : "E01");
	return 0;
}

static int answer_registers(struct xt_gdb_stub *stub, XT_UNUSED const char *rest,
			    XT_UNUSED struct xt_error *err)
{
	xt_gdb_add_registers(&stub->reply, stub->registers);
	return 0;
}

static int refuse_registers(XT_UNUSED struct xt_gdb_stub *stub, XT_UNUSED const char *rest,
			    struct xt_error *err)
{
	return XT_FAIL(
		err, EPERM, "break-read-only",
		"registers cannot be changed, nor functions called: the server would crash if gdb died meanwhile");
}

static int ask(struct xt_gdb_stub *stub, enum xt_wire_type type, struct xt_kv *request,
	       struct xt_span *data, struct xt_error *err)
{
	return stub->target.ask(stub->target.context, type, request, data, err);
}

/* "ADDRESS,LENGTH" */
static int answer_read(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	struct xt_kv request = { 0 };
	struct xt_span data;

	xt_kv_add_tsc(&request, "address", xt_gdb_take_number(&rest));

	uint64_t len = xt_min(xt_gdb_take_number(&rest), XT_HALT_MAX_DATA_BYTES);
	xt_kv_add_number(&request, "length", len);

	int result = ask(stub, XT_WIRE_READ, &request, &data, err);
	if (!result && len && data.len)
		xt_hex_add(&stub->reply, data.data, xt_min(data.len, len));
	else
		xt_buffer_printf(&stub->reply, "E01");
	return result;
}

/* "ADDRESS,LENGTH:BYTES" */
static int answer_write(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	struct xt_kv request = { 0 };
	struct xt_span unused;

	xt_kv_add_tsc(&request, "address", xt_gdb_take_number(&rest));
	xt_gdb_take_number(&rest);
	xt_kv_add_text(&request, "bytes", rest);
	return ask(stub, XT_WIRE_WRITE, &request, &unused, err);
}

/* "Z" sets one, and "z" clears it. */
static int answer_trap(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	struct xt_kv request = { 0 };
	struct xt_span unused;

	xt_kv_add_tsc(&request, "address", xt_gdb_take_number(&rest));
	xt_kv_add_number(&request, "is_set", *stub->request.data == 'Z');
	return ask(stub, XT_WIRE_TRAP, &request, &unused, err);
}

/* "c", "s" or "rFROM,TO". The first action is that of our one thread. No signal is passed on. */
static int answer_go(struct xt_gdb_stub *stub, const char *rest, XT_UNUSED struct xt_error *err)
{
	struct xt_kv request = { 0 };

	stub->is_running = true;
	stub->is_stepping = tolower((uint8_t)*rest) != 'c';
	xt_kv_add_number(&request, "steps", stub->is_stepping);
	if (*rest++ == 'r') {
		xt_kv_add_tsc(&request, "from", xt_gdb_take_number(&rest));
		xt_kv_add_tsc(&request, "to", xt_gdb_take_number(&rest));
	}
	stub->target.notify(stub->target.context, XT_WIRE_GO, &request);
	return 0;
}

static int answer_detach(struct xt_gdb_stub *stub, XT_UNUSED const char *rest,
			 XT_UNUSED struct xt_error *err)
{
	stub->has_detached = true;
	return 0;
}

static int answer_kill(struct xt_gdb_stub *stub, const char *rest, struct xt_error *err)
{
	xt_note(&stub->notes, "break-read-only", "the server is not killed; its thread goes on");
	return answer_detach(stub, rest, err);
}

/* A request that is not here gets the empty reply, which means that we do not know it. */
static const struct command {
	const char *start;
	const char *reply; /* or the start of it */
	xt_gdb_answer *answer;
} commands[] = {
	{ "qSupported", "", answer_supported },
	{ "QStartNoAckMode", "OK", answer_no_acknowledgements },
	{ "qAttached", "1" },
	{ "qSymbol:", "OK" },
	{ "qCRC", "" },
	{ "qC", "QC", answer_thread },
	{ "qfThreadInfo", "m", answer_thread_list },
	{ "qsThreadInfo", "l" },
	{ "qXfer:features:read:", "", xt_gdb_read_features },
	{ "qXfer:auxv:read:", "", xt_gdb_read_auxv },
	{ "qXfer:exec-file:read:", "", xt_gdb_read_program },
	{ "vFile:setfs:", "F0" },
	{ "vFile:open:", "", xt_gdb_open_file },
	{ "vFile:pread:", "", xt_gdb_read_file },
	{ "vFile:close:", "", xt_gdb_close_file },
	{ "vCont?", "vCont;c;C;s;S;r" },
	{ "vCont;", "", answer_go },
	{ "vKill", "OK", answer_kill },
	{ "k", "OK", answer_kill },
	{ "D", "OK", answer_detach },
	{ "?", "", answer_why },
	{ "H", "OK" },
	{ "T", "", answer_is_alive },
	{ "g", "", answer_registers },
	{ "G", "", refuse_registers },
	{ "P", "", refuse_registers },
	{ "m", "", answer_read },
	{ "M", "OK", answer_write },
	{ "Z0,", "OK", answer_trap },
	{ "z0,", "OK", answer_trap },
};

/* gdb shows no reason for an error, and tries one thing many times. */
static void reply_with_refusal(struct xt_gdb_stub *stub, const struct xt_error *why)
{
	if (strcmp(stub->last_tag, why->tag) != 0)
		stub->notes.deliver(stub->notes.context, why);
	memcpy(stub->last_tag, why->tag, sizeof(stub->last_tag));
	stub->reply.len = 0;
	xt_buffer_printf(&stub->reply, "E01");
}

static int answer_packet(struct xt_gdb_stub *stub, struct xt_error *err)
{
	const char *request = xt_buffer_borrow_text(&stub->request);
	const struct command *command = commands;
	int result = 0;

	while (command < commands + XT_COUNT(commands) &&
	       strncmp(request, command->start, strlen(command->start)) != 0)
		command++;

	/* If we were slow to start, gdb has sent its first request several times. */
	bool is_greeting = command == commands;
	if (is_greeting && stub->has_greeted)
		return 0;
	stub->has_greeted |= is_greeting;
	if (!stub->skips_acknowledgements)
		xt_buffer_add(&stub->out, "+", 1);
	if (command < commands + XT_COUNT(commands)) {
		xt_buffer_printf(&stub->reply, "%s", command->reply);
		result = command->answer
				 ? command->answer(stub, request + strlen(command->start), err)
				 : 0;
	}
	if (result == -EPERM)
		reply_with_refusal(stub, err);
	else if (result)
		return result;
	if (!stub->is_running)
		send_reply(stub);
	return 0;
}

int xt_gdb_stub_serve(struct xt_gdb_stub *stub, struct xt_error *err)
{
	int result = 0;

	for (enum xt_gdb_input input;
	     !result && (input = xt_gdb_take(&stub->in, &stub->request)) != XT_GDB_NOTHING_YET;) {
		if (input == XT_GDB_INTERRUPT && stub->is_running)
			stub->target.notify(stub->target.context, XT_WIRE_INTERRUPT, NULL);
		else if (input == XT_GDB_DAMAGED)
			xt_buffer_add(&stub->out, "-", 1);
		else if (input == XT_GDB_PACKET && !stub->is_running)
			result = answer_packet(stub, err);
	}
	if (stub->in.failed || stub->request.failed || stub->out.failed)
		return XT_FAIL_MEMORY(err);
	return result;
}

void xt_gdb_stub_release(struct xt_gdb_stub *stub)
{
	for (size_t i = 0; i < XT_GDB_MAX_FILES; i++)
		free(stub->files[i]);
	free(stub->program);
	xt_buffer_release(&stub->in);
	xt_buffer_release(&stub->out);
	xt_buffer_release(&stub->request);
	xt_buffer_release(&stub->reply);
}
