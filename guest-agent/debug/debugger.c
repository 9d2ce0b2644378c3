/* Answering `xentrail attach`. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/debug/holding.h"
#include "guest-agent/debug/memory.h"
#include "guest-agent/debug/targets.h"

static struct xt_debugger *find_waiting(const struct xt_spot *spot)
{
	return spot->watcher && spot->watcher->debugger.is_waiting ? &spot->watcher->debugger
								   : NULL;
}

static void show(const struct xt_spot *spot, pid_t tid, enum xt_halt_reason reason,
		 const struct xt_thread_registers *registers)
{
	struct xt_debugger *debugger = &spot->watcher->debugger;
	struct xt_kv item = { 0 };

	debugger->is_waiting = false;
	debugger->is_behind = false;
	debugger->glancing_tid = 0;
	xt_kv_add_number(&item, "pid", spot->pid);
	xt_kv_add_number(&item, "tid", tid);
	xt_kv_add_number(&item, "reason", reason);
	xt_kv_add_number(&item, "is_ahead", reason != XT_SHOWN_GLANCE && spot->halt.is_ahead);
	xt_kv_add_hex(&item, "registers", registers->bytes, sizeof(registers->bytes));
	xt_kv_add_text(&item, "program", xt_find_program(spot->pid).path);
	xt_channel_send_item(&spot->watcher->channel, XT_WIRE_SHOWN, &item);
}

static uint64_t find_body(const struct xt_spot *spot, uint64_t address)
{
	for (size_t i = 0; i < spot->places.count; i++) {
		if (spot->places.list[i].address == address)
			return spot->places.list[i].body;
	}
	return 0;
}

void xt_debugger_show_halt(struct xt_holder *holder, struct xt_spot *spot)
{
	struct xt_halt *halt = &spot->halt;
	struct xt_thread_registers registers;

	if (!find_waiting(spot) ||
	    !xt_arch_read_registers(halt->tid, halt->is_ahead ? &halt->at_trap : NULL, &registers))
		return;

	uint64_t ip = registers.ip;
	bool is_at_trap = halt->reason == XT_SHOWN_HIT && xt_spot_wants_trap(spot, ip);
	if (halt->is_ahead && !is_at_trap && find_body(spot, ip)) {
		xt_halt_step(holder, spot, XT_SHOWN_HIT, ip, find_body(spot, ip));
		return;
	}
	halt->is_shown = true;
	show(spot, halt->tid, is_at_trap ? XT_SHOWN_TRAP : halt->reason, &registers);
}

static void show_if_stopped(struct xt_spot *spot, pid_t tid)
{
	struct xt_thread_registers registers;

	if (xt_arch_read_registers(tid, NULL, &registers))
		show(spot, tid, XT_SHOWN_GLANCE, &registers);
}

/* gdb must be shown some thread. One that may be serving another user is not held for that. */
static void glance(struct xt_spot *spot)
{
	struct xt_debugger *debugger = &spot->watcher->debugger;

	debugger->glancing_tid = xt_tracee_interrupt_one(spot->pid, spot->halt.tid);
	/* It may be halted for another breakpoint. */
	show_if_stopped(spot, debugger->glancing_tid);
}

void xt_debugger_show_glance(struct xt_spot *spot, pid_t tid, bool has_ended)
{
	const struct xt_debugger *debugger = find_waiting(spot);

	if (!debugger || debugger->glancing_tid != tid)
		return;
	if (has_ended)
		glance(spot);
	else
		show_if_stopped(spot, tid);
}

void xt_debugger_lose_step(struct xt_spot *spot)
{
	if (find_waiting(spot))
		glance(spot);
}

static bool is_better(const struct xt_spot *spot, const struct xt_spot *other)
{
	if (!other || other->halt.phase != XT_HALT_HELD)
		return !other || spot->halt.phase == XT_HALT_HELD || spot->pid < other->pid;
	return spot->halt.phase == XT_HALT_HELD && spot->halt.began_ns < other->halt.began_ns;
}

static int answer_attach(struct xt_holder *holder, struct xt_holder_client *client,
			 const struct xt_kv *request, struct xt_error *err)
{
	const char *key = xt_kv_borrow_text(request, "key") ?: "";
	struct xt_spot *best = NULL;
	bool is_there = false;

	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (!spot->owner || strcmp(spot->owner->breakpoint.key, key) != 0)
			continue;
		is_there = true;
		if (!spot->watcher && is_better(spot, best))
			best = spot;
	}
	if (!is_there)
		return XT_FAIL(err, ENOENT, "break-ended",
			       "the guest no longer has that breakpoint");
	if (!best)
		return XT_FAIL(err, EBUSY, "break-attached",
			       "another debugger is attached to that breakpoint; detach it first");
	best->watcher = client;
	client->debugger = (struct xt_debugger){ .spot = best, .is_waiting = true, .file = -1 };
	if (best->halt.phase == XT_HALT_HELD)
		xt_halt_hold(holder, best);
	else
		glance(best);
	return 0;
}

/* Addresses and offsets are written as times are. */
static uint64_t get_address(const struct xt_kv *request, const char *key)
{
	uint64_t address = 0;

	xt_wire_get_time(request, key, &address);
	return address;
}

static int answer_go(struct xt_holder *holder, struct xt_holder_client *client,
		     const struct xt_kv *request, struct xt_error *err)
{
	struct xt_spot *spot = client->debugger.spot;
	struct xt_halt *halt = &spot->halt;
	bool is_held = halt->phase == XT_HALT_HELD;
	bool steps = xt_wire_number(request, "steps");

	(void)err;
	client->debugger.is_waiting = true;
	if (is_held && !halt->is_shown) {
		xt_debugger_show_halt(holder, spot);
	} else if (is_held && steps) {
		xt_halt_step(holder, spot, XT_SHOWN_STEP, get_address(request, "from"),
			     get_address(request, "to"));
	} else if (is_held) {
		spot->rule->followed_tid = halt->tid;
		xt_halt_end(spot, false);
	} else if (steps) {
		glance(spot);
	}
	return 0;
}

static int answer_interrupt(struct xt_holder *holder, struct xt_holder_client *client,
			    const struct xt_kv *request, struct xt_error *err)
{
	struct xt_spot *spot = client->debugger.spot;

	(void)holder;
	(void)request;
	(void)err;
	if (!client->debugger.is_waiting)
		return 0;
	if (spot->halt.phase == XT_HALT_NONE || spot->halt.is_ending)
		glance(spot);
	else
		xt_halt_interrupt(spot);
	return 0;
}

static size_t get_length(const struct xt_kv *request)
{
	return xt_min(xt_wire_number(request, "length"), XT_HALT_MAX_DATA_BYTES);
}

static int answer_read(struct xt_holder *holder, struct xt_holder_client *client,
		       const struct xt_kv *request, struct xt_error *err)
{
	uint8_t bytes[XT_HALT_MAX_DATA_BYTES];
	uint64_t address = get_address(request, "address");
	const struct xt_spot *spot = client->debugger.spot;

	(void)holder;
	/* Its code is still what it was, and gdb cannot go on without reading that. */
	if (client->debugger.is_behind && !xt_memory_is_code(spot->pid, address))
		return XT_FAIL(err, ETIME, "break-timed-out",
			       "the halt has timed out, and its thread has gone on");
	xt_channel_send(&client->channel, XT_WIRE_DATA,
			(struct xt_span){ bytes, xt_memory_read(spot->pid, address, bytes,
								get_length(request)) });
	return 0;
}

static int send_done(struct xt_holder_client *client)
{
	xt_channel_send_item(&client->channel, XT_WIRE_DONE, NULL);
	return 0;
}

static int answer_write(struct xt_holder *holder, struct xt_holder_client *client,
			const struct xt_kv *request, struct xt_error *err)
{
	const struct xt_spot *spot = client->debugger.spot;
	struct xt_buffer bytes = { 0 };

	(void)holder;
	if (spot->halt.phase != XT_HALT_HELD || !spot->halt.is_shown)
		return XT_FAIL(err, EPERM, "break-not-halted",
			       "memory can be written only while a thread is halted");

	int result =
		xt_hex_parse(&bytes, xt_kv_borrow_text(request, "bytes") ?: "")
			? xt_memory_write(spot->pid, get_address(request, "address"),
					  xt_buffer_borrow(&bytes), err)
			: XT_FAIL(err, EBADMSG, "bad-message", "the bytes are not hexadecimal");
	xt_buffer_release(&bytes);
	return result ?: send_done(client);
}

/* gdb takes its traps out at every stop. Ours stay, unwanted, since each takes long to remove. */
static int answer_trap(struct xt_holder *holder, struct xt_holder_client *client,
		       const struct xt_kv *request, struct xt_error *err)
{
	struct xt_debugger *debugger = &client->debugger;
	uint64_t address = get_address(request, "address");
	struct xt_trap *trap = xt_trap_set_find(&debugger->traps, address);

	if (xt_wire_number(request, "is_set"))
		return xt_traps_set(&holder->traps, &debugger->traps, debugger->spot->rule, true,
				    address, err)
			       ?: send_done(client);
	if (trap)
		trap->is_wanted = false;
	return send_done(client);
}

static void close_file(struct xt_debugger *debugger)
{
	xt_close(&debugger->file);
	free(debugger->file_path);
	debugger->file_path = NULL;
}

static int answer_file(struct xt_holder *holder, struct xt_holder_client *client,
		       const struct xt_kv *request, struct xt_error *err)
{
	struct xt_debugger *debugger = &client->debugger;
	const char *path = xt_kv_borrow_text(request, "path") ?: "";
	uint8_t bytes[XT_HALT_MAX_DATA_BYTES];

	(void)holder;
	if (!debugger->file_path || strcmp(debugger->file_path, path) != 0) {
		close_file(debugger);
		debugger->file = xt_memory_open_file(debugger->spot->pid, path, err);
		if (debugger->file < 0)
			return -ENOENT;
		debugger->file_path = strdup(path);
	}

	ssize_t got = pread(debugger->file, bytes, get_length(request),
			    (off_t)get_address(request, "offset"));
	if (got < 0)
		return XT_FAIL_ERRNO(err, "break-no-file", "cannot read %.200s", path);
	xt_channel_send(&client->channel, XT_WIRE_DATA, (struct xt_span){ bytes, got });
	return 0;
}

int xt_debugger_answer(struct xt_holder *holder, struct xt_holder_client *client,
		       const struct xt_wire_message *request, struct xt_error *err)
{
	static int (*const answers[XT_WIRE_TYPES])(struct xt_holder *, struct xt_holder_client *,
						   const struct xt_kv *, struct xt_error *) = {
		[XT_WIRE_ATTACH] = answer_attach,	[XT_WIRE_GO] = answer_go,
		[XT_WIRE_INTERRUPT] = answer_interrupt, [XT_WIRE_READ] = answer_read,
		[XT_WIRE_WRITE] = answer_write,		[XT_WIRE_TRAP] = answer_trap,
		[XT_WIRE_FILE] = answer_file,
	};
	bool is_attached = client->debugger.spot;

	if (!answers[request->type] || *client->breakpoint.key ||
	    is_attached == (request->type == XT_WIRE_ATTACH))
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "home sent a message of type %d out of its turn", request->type);
	return answers[request->type](holder, client, &request->item, err);
}

void xt_debugger_leave(struct xt_holder *holder, struct xt_holder_client *client)
{
	struct xt_debugger *debugger = &client->debugger;
	struct xt_spot *spot = debugger->spot;

	if (!spot)
		return;
	spot->rule->followed_tid = 0;
	spot->watcher = NULL;
	/* One that it has not been shown waits for the next debugger. */
	if (spot->halt.is_shown || spot->halt.phase != XT_HALT_HELD)
		xt_halt_end(spot, false);
	xt_traps_remove(&holder->traps, &debugger->traps, spot->owner->channel.transport.fd);
	close_file(debugger);
	*debugger = (struct xt_debugger){ 0 };
}
