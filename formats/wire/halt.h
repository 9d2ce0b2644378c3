/*
 * Messages about breakpoints (see message.h)
 *
 * They may follow WELCOME if its abilities have "break". The channel then serves that one
 * breakpoint, or that one debugger, and no run. When it closes, what it held is let go.
 *
 *   home           agent
 *   BREAK {key id user process place by is timeout_ns may_stall_others}
 *                  SET {where processes threads timeout_ns guards_others}, or REFUSED. From then
 *                  on, at any time:
 *                  HALTED {pid tid is_debuggers}, at its own trap or a debugger's;
 *                  RELEASED {pid tid is_debuggers timed_out stalled_ns}; and now and then
 *                  TALLY {passed missed}: others' hits, and this user's that did not halt
 *   BYE            a last TALLY; the channel closes once the traps are gone
 *
 *   ATTACH {key}   SHOWN {pid tid reason registers program is_ahead}, or REFUSED. With is_ahead,
 *                  the instruction at which the registers stand has already run
 *   GO {steps from to}
 *                  SHOWN, once a thread halts. With steps: after one instruction, or as many as lie
 *                  in that range
 *   INTERRUPT      nothing, but the SHOWN of the last GO comes soon
 *   READ {address length}, FILE {path offset length}
 *                  DATA, whose body is the bytes and may be short; or REFUSED
 *   WRITE {address bytes}, TRAP {address is_set}
 *                  DONE, or REFUSED
 *
 * Addresses and offsets are decimal texts, as times are; bytes and registers are hexadecimal. The
 * registers are x86-64's user_regs_struct and then the area of FXSAVE. None of gdb's own protocol
 * comes from a guest: in that, a target can tell gdb to write files.
 */
#pragma once

#include "formats/wire/probe.h"
#include "formats/xentrace/kv.h"

#define XT_BREAK_ABILITY "break"

enum {
	XT_USER_BYTES = 64, /* with its NUL */
	XT_BREAK_KEY_DIGITS = 16,
	XT_HALT_MAX_DATA_BYTES = 16 * 1024,
	XT_HALT_WORDS = 27,
	XT_HALT_FXSAVE_BYTES = 512,
	XT_HALT_REGISTER_BYTES = XT_HALT_WORDS * 8 + XT_HALT_FXSAVE_BYTES,
};

enum xt_halt_reason {
	XT_SHOWN_HIT,  /* at the breakpoint */
	XT_SHOWN_TRAP, /* at one of the debugger's own */
	XT_SHOWN_STEP,
	XT_SHOWN_INTERRUPTED, /* in the midst of a step */
	XT_SHOWN_SAMPLE,      /* it is not halted, and these were its registers a moment ago */
};

/* How BPF tells which user a thread is serving. */
enum xt_user_key_kind {
	XT_BY_TAG,
	XT_BY_UID,
	XT_BY_PEER,
	XT_BY_ARGUMENT,
};

struct xt_user_key {
	enum xt_user_key_kind kind;
	struct xt_probe_argument argument; /* its type is never NULL */
};

/* "tag", "uid", "peer", or a value as in a probe: "arg1:u32", "*(arg0+8):string". */
int xt_user_key_parse(const char *text, struct xt_user_key *by, struct xt_error *err);

void xt_hex_add(struct xt_buffer *out, const void *bytes, size_t len);

/* Append the bytes that the hexadecimal @digits stand for. Returns false for any other text. */
bool xt_hex_parse(struct xt_buffer *out, const char *digits);

void xt_kv_add_hex(struct xt_kv *item, const char *key, const void *bytes, size_t len);
