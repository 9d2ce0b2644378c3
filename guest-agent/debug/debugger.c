/* Answering `xentrail attach`. */
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/debug/memory.h"
#include "guest-agent/debug/server.h"
#include "guest-agent/debug/targets.h"

static struct xt_debugger *find_waiting(const struct xt_site *site)
{
	return site->attached && site->attached->debugger.is_waiting ? &site->attached->debugger
								     : NULL;
}

static void show(const struct xt_site *site, pid_t tid, enum xt_halt_reason reason,
		 const struct xt_thread_registers *registers)
{
	struct xt_debugger *debugger = &site->attached->debugger;
	struct xt_kv item = { 0 };

	debugger->is_waiting = false;
	debugger->is_behind = false;
	debugger->sampled_tid = 0;
	xt_kv_add_number(&item, "pid", site->pid);
	xt_kv_add_number(&item, "tid", tid);
	xt_kv_add_number(&item, "reason", reason);
	xt_kv_add_number(&item, "is_ahead", reason != XT_SHOWN_SAMPLE && site->halt.is_ahead);
	xt_kv_add_hex(&item, "registers", registers->bytes, sizeof(registers->bytes));
	xt_kv_add_text(&item, "program", xt_find_program(site->pid).path);
	xt_channel_send_item(&site->attached->channel, XT_WIRE_SHOWN, &item);
}

static uint64_t find_body(const struct xt_site *site, uint64_t address)
{
	for (size_t i = 0; i < site->places.count; i++) {
		if (site->places.list[i].address == address)
			return site->places.list[i].body;
	}
	return 0;
}

void xt_debugger_show_halt(struct xt_site *site)
{
	struct xt_halt *halt = &site->halt;
	struct xt_thread_registers registers;

	if (!find_waiting(site) ||
	    !xt_arch_read_registers(halt->tid, halt->is_ahead ? &halt->at_trap : NULL, &registers))
		return;

	uint64_t ip = registers.ip;
	bool is_at_trap = halt->reason == XT_SHOWN_HIT && xt_site_wants_trap(site, ip);
	if (halt->is_ahead && !is_at_trap && find_body(site, ip)) {
		xt_halt_step(site, XT_SHOWN_HIT, ip, find_body(site, ip));
		return;
	}
	halt->is_shown = true;
	show(site, halt->tid, is_at_trap ? XT_SHOWN_TRAP : halt->reason, &registers);
}

static void show_if_stopped(struct xt_site *site, pid_t tid)
{
	struct xt_thread_registers registers;

	if (xt_arch_read_registers(tid, NULL, &registers))
		show(site, tid, XT_SHOWN_SAMPLE, &registers);
}

/* gdb must be shown some thread, so stop one just long enough to read its registers. */
static void sample_thread(struct xt_site *site)
{
	struct xt_debugger *debugger = &site->attached->debugger;

	debugger->sampled_tid = xt_tracee_interrupt_one(site->pid, site->halt.tid);
	/* It may be halted for another breakpoint. */
	show_if_stopped(site, debugger->sampled_tid);
}

void xt_debugger_show_sample(struct xt_site *site, pid_t tid, bool has_ended)
{
	const struct xt_debugger *debugger = find_waiting(site);

	if (!debugger || debugger->sampled_tid != tid)
		return;
	if (has_ended)
		sample_thread(site);
	else
		show_if_stopped(site, tid);
}

void xt_debugger_lose_step(struct xt_site *site)
{
	if (find_waiting(site))
		sample_thread(site);
}

static bool is_better(const struct xt_site *site, const struct xt_site *other)
{
	if (!other || other->halt.phase != XT_HALT_HELD)
		return !other || site->halt.phase == XT_HALT_HELD || site->pid < other->pid;
	return site->halt.phase == XT_HALT_HELD && site->halt.began_ns < other->halt.began_ns;
}

static int answer_attach(struct xt_debug_client *client, const struct xt_kv *request,
			 struct xt_error *err)
{
	const char *key = xt_kv_borrow_text(request, "key") ?: "";
	struct xt_site *best = NULL;
	bool is_there = false;

	for (struct xt_site *site = client->server->sites; site; site = site->next) {
		if (!site->owner || strcmp(site->owner->breakpoint.key, key) != 0)
			continue;
		is_there = true;
		if (!site->attached && is_better(site, best))
			best = site;
	}
	if (!is_there)
		return XT_FAIL(err, ENOENT, "break-ended",
			       "the guest no longer has that breakpoint");
	if (!best)
		return XT_FAIL(err, EBUSY, "break-attached",
			       "another debugger is attached to that breakpoint; detach it first");
	best->attached = client;
	client->debugger = (struct xt_debugger){ .site = best, .is_waiting = true, .file = -1 };
	if (best->halt.phase == XT_HALT_HELD)
		xt_halt_hold(best);
	else
		sample_thread(best);
	return 0;
}

/* Addresses and offsets are decimal texts, like times. */
static uint64_t get_address(const struct xt_kv *request, const char *key)
{
	uint64_t address = 0;

	xt_wire_get_time(request, key, &address);
	return address;
}

static int answer_go(struct xt_debug_client *client, const struct xt_kv *request,
		     XT_UNUSED struct xt_error *err)
{
	struct xt_site *site = client->debugger.site;
	struct xt_halt *halt = &site->halt;
	bool is_held = halt->phase == XT_HALT_HELD;
	bool steps = xt_kv_number(request, "steps");

	client->debugger.is_waiting = true;
	if (is_held && !halt->is_shown) {
		xt_debugger_show_halt(site);
	} else if (is_held && steps) {
		xt_halt_step(site, XT_SHOWN_STEP, get_address(request, "from"),
			     get_address(request, "to"));
	} else if (is_held) {
		site->rule->followed_tid = halt->tid;
		xt_halt_end(site, false);
	} else if (steps) {
		sample_thread(site);
	}
	return 0;
}

static int answer_interrupt(struct xt_debug_client *client, XT_UNUSED const struct xt_kv *request,
			    XT_UNUSED struct xt_error *err)
{
	struct xt_site *site = client->debugger.site;

	if (!client->debugger.is_waiting)
		return 0;
	if (site->halt.phase == XT_HALT_NONE || site->halt.is_ending)
		sample_thread(site);
	else
		xt_halt_interrupt(site);
	return 0;
}

static size_t get_length(const struct xt_kv *request)
{
	return xt_min(xt_kv_number(request, "length"), XT_HALT_MAX_DATA_BYTES);
}

static int answer_read(struct xt_debug_client *client, const struct xt_kv *request,
		       struct xt_error *err)
{
	uint8_t bytes[XT_HALT_MAX_DATA_BYTES];
	uint64_t address = get_address(request, "address");
	const struct xt_site *site = client->debugger.site;

	/* After a time-out only code may be read: it is unchanged, and gdb needs it to go on. */
	if (client->debugger.is_behind && !xt_memory_is_code(site->pid, address))
		return XT_FAIL(err, ETIME, "break-timed-out",
			       "the halt has timed out, and its thread has gone on");
	xt_channel_send(&client->channel, XT_WIRE_DATA,
			(struct xt_span){ bytes, xt_memory_read(site->pid, address, bytes,
								get_length(request)) });
	return 0;
}

static int send_done(struct xt_debug_client *client)
{
	xt_channel_send_item(&client->channel, XT_WIRE_DONE, NULL);
	return 0;
}

static int answer_write(struct xt_debug_client *client, const struct xt_kv *request,
			struct xt_error *err)
{
	const struct xt_site *site = client->debugger.site;
	struct xt_buffer bytes = { 0 };

	if (site->halt.phase != XT_HALT_HELD || !site->halt.is_shown)
		return XT_FAIL(err, EPERM, "break-not-halted",
			       "memory can be written only while a thread is halted");

	int result =
		xt_hex_parse(&bytes, xt_kv_borrow_text(request, "bytes") ?: "")
			? xt_memory_write(site->pid, get_address(request, "address"),
					  xt_buffer_borrow(&bytes), err)
			: XT_FAIL(err, EBADMSG, "bad-message", "the bytes are not hexadecimal");
	xt_buffer_release(&bytes);
	return result ?: send_done(client);
}

/* gdb takes its traps out at every stop. Ours stay, unwanted, since each takes long to remove. */
static int answer_trap(struct xt_debug_client *client, const struct xt_kv *request,
		       struct xt_error *err)
{
	struct xt_debugger *debugger = &client->debugger;
	uint64_t address = get_address(request, "address");
	struct xt_trap *trap = xt_trap_set_find(&debugger->traps, address);

	if (xt_kv_number(request, "is_set"))
		return xt_traps_set(&client->server->traps, &debugger->traps, debugger->site->rule,
				    true, address, err)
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

static int answer_file(struct xt_debug_client *client, const struct xt_kv *request,
		       struct xt_error *err)
{
	struct xt_debugger *debugger = &client->debugger;
	const char *path = xt_kv_borrow_text(request, "path") ?: "";
	uint8_t bytes[XT_HALT_MAX_DATA_BYTES];

	if (!debugger->file_path || strcmp(debugger->file_path, path) != 0) {
		close_file(debugger);
		debugger->file = xt_memory_open_file(debugger->site->pid, path, err);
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

int xt_debugger_answer(struct xt_debug_client *client, const struct xt_wire_message *request,
		       struct xt_error *err)
{
	static int (*const answers[XT_WIRE_TYPES])(struct xt_debug_client *, const struct xt_kv *,
						   struct xt_error *) = {
		[XT_WIRE_ATTACH] = answer_attach,	[XT_WIRE_GO] = answer_go,
		[XT_WIRE_INTERRUPT] = answer_interrupt, [XT_WIRE_READ] = answer_read,
		[XT_WIRE_WRITE] = answer_write,		[XT_WIRE_TRAP] = answer_trap,
		[XT_WIRE_FILE] = answer_file,
	};
	bool is_attached = client->debugger.site;

	if (!answers[request->type] || *client->breakpoint.key ||
	    is_attached == (request->type == XT_WIRE_ATTACH))
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "home sent a message of type %d out of sequence", request->type);
	return answers[request->type](client, &request->item, err);
}

void xt_debugger_leave(struct xt_debug_client *client)
{
	struct xt_debugger *debugger = &client->debugger;
	struct xt_site *site = debugger->site;

	if (!site)
		return;
	site->rule->followed_tid = 0;
	site->attached = NULL;
	/* A halt that this debugger has not seen is kept for the next. */
	if (site->halt.is_shown || site->halt.phase != XT_HALT_HELD)
		xt_halt_end(site, false);
	xt_traps_remove(&client->server->traps, &debugger->traps,
			site->owner->channel.transport.fd);
	close_file(debugger);
	*debugger = (struct xt_debugger){ 0 };
}
