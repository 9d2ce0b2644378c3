/*
 * Messages between home and an agent:   | length:4 | type:2 | version:2 | body:length |
 *
 * A body is a packet, or else key/value pairs (see kv.h) with the keys in braces below. Unknown
 * keys are ignored. Every version keeps the header and FAILED as they are, so that a mismatch gets
 * a clear error. One channel carries one run: a node's part in one session. The agent answers
 * requests in order. "time" is always on the node's own clock.
 *
 *   home           agent
 *   HELLO {run}    WELCOME {version kernel arch abilities cpus clock_khz is_tsc is_emulated}
 *   LIST {pattern} NAME {probe fields}..., then DONE
 *   PROBE {probe}  CLASS {id name fields}..., then DONE; or only REFUSED {tag text}
 *   LIMIT {max_bytes overwrites keep_ns}
 *                  AGREED {max_bytes}
 *   START          STARTED {time}
 *   PING           PONG {time}
 *   MARK {leaf count}
 *                  MARKED {times}: for each leaf from that one on, the time before and after a
 *                  CPUID of it, in decimal with spaces between
 *   FOLLOW {wants_newest}
 *                  from now on, FRESH for every packet as it is made, and PROMISE {time}
 *                  whenever all the events before that are sent. If home wants it, and while FRESH
 *                  lags, also NEWEST for as many of the newest packets as there is time for
 *   PULL {from}    PACKET..., then PULLED {next}: all that the node holds from that serial on,
 *                  with every event up to the request
 *   STORED {next}  nothing; the node may delete the packets before that serial
 *   STOP           STOPPED {time events discarded}; the probes record no more
 *   BYE            DONE; the run's probes and data are gone
 *
 * From START to STOP the agent may also send CLASS, for a program that has come since, before any
 * packet that has it.
 *
 * PING, MARK and STORED are served in the middle of a pull too. At any time the agent may send
 * NOTE {tag text}, or FAILED {tag text}, after which it closes the channel.
 *
 * If the channel closes without BYE, the agent removes the probes and keeps the data. After HELLO
 * with the same run, RESUME gives CLASS... and STOPPED, or REFUSED if it has no such run; then
 * PULL, STORED and BYE work as before. That STOPPED has {was_cut}: the agent itself had died.
 */
#pragma once

#include "formats/base/error.h"
#include "formats/xentrace/kv.h"

enum {
	XT_WIRE_VERSION = 1,
	XT_WIRE_HEADER_BYTES = 8,
	XT_WIRE_MAX_BODY_BYTES = 1024 * 1024,
	XT_WIRE_RUN_DIGITS = 16, /* lower-case hexadecimal */
	XT_WIRE_MAX_MARKS = 64,
	/* Only leaves of this range are marks, so that home learns nothing from CPUID. */
	XT_WIRE_MARK_LEAVES = 0x50000000,
	XT_WIRE_MARK_LEAF_MASK = 0x0fffffff,
	/* After FOLLOW, an agent sends PROMISE at least this often. */
	XT_WIRE_PROMISE_MS = 100,
};

enum xt_wire_type {
	XT_WIRE_FAILED = 1,
	XT_WIRE_NOTE,
	XT_WIRE_HELLO,
	XT_WIRE_WELCOME,
	XT_WIRE_LIST,
	XT_WIRE_NAME,
	XT_WIRE_DONE,
	XT_WIRE_PROBE,
	XT_WIRE_CLASS,
	XT_WIRE_REFUSED,
	XT_WIRE_LIMIT,
	XT_WIRE_AGREED,
	XT_WIRE_START,
	XT_WIRE_STARTED,
	XT_WIRE_PING,
	XT_WIRE_PONG,
	XT_WIRE_MARK,
	XT_WIRE_MARKED,
	XT_WIRE_FOLLOW,
	XT_WIRE_FRESH,
	XT_WIRE_PROMISE,
	XT_WIRE_PULL,
	XT_WIRE_PACKET,
	XT_WIRE_PULLED,
	XT_WIRE_STORED,
	XT_WIRE_STOP,
	XT_WIRE_STOPPED,
	XT_WIRE_RESUME,
	XT_WIRE_BYE,
	/* halt.h has these, up to TRAP. */
	XT_WIRE_BREAK,
	XT_WIRE_SET,
	XT_WIRE_HALTED,
	XT_WIRE_RELEASED,
	XT_WIRE_TALLY,
	XT_WIRE_ATTACH,
	XT_WIRE_SHOWN,
	XT_WIRE_GO,
	XT_WIRE_INTERRUPT,
	XT_WIRE_READ,
	XT_WIRE_FILE,
	XT_WIRE_DATA,
	XT_WIRE_WRITE,
	XT_WIRE_TRAP,
	XT_WIRE_NEWEST,
	XT_WIRE_TYPES,
};

/* It borrows the bytes that it was taken from. */
struct xt_wire_message {
	enum xt_wire_type type;
	struct xt_span body;
	struct xt_kv item; /* the body, checked; empty for a packet. Never release it */
};

/*
 * Take one message from the front of @in. Returns 0; -EAGAIN if it is incomplete;
 * -EPROTONOSUPPORT for another version, unless it is FAILED; or -EBADMSG.
 */
int xt_wire_take(struct xt_span *in, struct xt_wire_message *message, struct xt_error *err);

/* How many bytes the incomplete message at the front of @in lacks; 0 if its header does not say. */
size_t xt_wire_count_missing(struct xt_span in);

void xt_wire_add(struct xt_buffer *out, enum xt_wire_type type, struct xt_span body);

/* The same with a body of @len bytes that the caller fills in. Returns where, or NULL. */
uint8_t *xt_wire_add_space(struct xt_buffer *out, enum xt_wire_type type, size_t len);

/* Times are texts, since they may exceed the range of a pair's numbers: see xt_kv_add_tsc(). */
bool xt_wire_get_time(const struct xt_kv *item, const char *key, uint64_t *time);

/* The tag and text of FAILED, REFUSED or NOTE. A tag that is not a plain word is replaced. */
void xt_wire_read_error(const struct xt_kv *item, struct xt_error *err);

bool xt_wire_is_run(const char *text);
