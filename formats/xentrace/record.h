/*
 * The hypervisor's stream
 *
 *   record:  | header:4 | TSC:8, if bit 31 | payload: 0 to 7 words |
 *   header:  bits 0-27 event, 28-30 payload words, 31 has a TSC
 *   window:  | CPU_CHANGE record: cpu, length | length bytes of that CPU's records |
 *
 * A capture is a sequence of windows. Time order holds only within one CPU, and a record with
 * no TSC happened at the time of the one before it. Everything is aligned to four bytes.
 */
#pragma once

#include "formats/base/common.h"

#define XT_HEADER_HAS_TSC 0x80000000U
#define XT_EVENTS_HAVE_WINDOW 0x80000000U

enum {
	XT_EVENT_BITS = 0x0fffffff,
	XT_EVENT_LOST = 0x1f001,
	XT_EVENT_PADDING = 0x1f002,
	XT_EVENT_WINDOW = 0x1f003,
	XT_EVENT_KV_BEGIN = 0x1f0f0,
	XT_EVENT_KV_DATA = 0x1f0f1,
	XT_EVENT_RUNSTATE = 0x21001, /* plus old << 8, plus new << 4 */
	XT_EVENT_STILL_RUNNING = 0x21002,
	XT_EVENT_SWITCH = 0x2800a,
	XT_EVENT_OLD_SWITCH = 0x2f00a, /* before Xen 3.4 */

	XT_RECORD_MAX_WORDS = 7,
	XT_RECORD_MAX_BYTES = 40,
	XT_LOST_RECORD_BYTES = 28,
	XT_WINDOW_HEADER_BYTES = 12,
	XT_WINDOW_HEADER_WORD = 2 << 28 | XT_EVENT_WINDOW,

	XT_DOMAIN_IDLE = 0x7fff,
	/* No domain has this id. The stock analyser uses it too, for "nobody knows". */
	XT_DOMAIN_UNKNOWN = 0x8000,
};

enum xt_runstate {
	XT_RUNNING,
	XT_RUNNABLE,
	XT_BLOCKED,
	XT_OFFLINE,
	XT_RUNSTATE_UNKNOWN,
	XT_RUNSTATE_COUNT,
};

struct xt_vcpu_id {
	uint16_t domain;
	uint16_t vcpu;
};

/* A LOST record. Xen never writes a count of 0; we do, for a gap of unknown size. */
struct xt_loss {
	uint32_t count;
	struct xt_vcpu_id running; /* when the gap ended */
	uint64_t first_tsc;
	uint64_t end_tsc;
};

/* A runstate record. STILL_RUNNING reads as a change from running to running. */
struct xt_transition {
	struct xt_vcpu_id who;
	enum xt_runstate from;
	enum xt_runstate to;
};

/* Totals of some records. */
struct xt_counts {
	uint64_t records;   /* all but window headers, padding and metadata records */
	uint64_t lost;	    /* the counts in LOST records */
	uint64_t gaps;	    /* LOST records of unknown size */
	uint64_t first_tsc; /* both 0 if no record has a time */
	uint64_t last_tsc;
};

static inline uint32_t xt_header_event(uint32_t header)
{
	return header & XT_EVENT_BITS;
}

static inline uint32_t xt_header_payload_words(uint32_t header)
{
	return header >> 28 & 7;
}

static inline uint32_t xt_header_total_words(uint32_t header)
{
	return 1 + 2 * (header >> 31) + xt_header_payload_words(header);
}

static inline bool xt_event_is_describing(uint32_t event)
{
	return event == XT_EVENT_KV_BEGIN || event == XT_EVENT_KV_DATA;
}

static inline uint64_t xt_record_tsc(const uint32_t *record)
{
	return record[1] | (uint64_t)record[2] << 32;
}

static inline const uint32_t *xt_record_payload(const uint32_t *record)
{
	return record + (record[0] & XT_HEADER_HAS_TSC ? 3 : 1);
}

static inline void xt_window_encode(uint32_t *header, uint32_t cpu, size_t len)
{
	header[0] = XT_WINDOW_HEADER_WORD;
	header[1] = cpu;
	header[2] = len;
}

/*
 * Xen 3.2 and 3.3 log only a loss's count, with no time. The times that such a record lacks decode
 * as 0: its gap begins at the CPU's record before, and ends at its next one that has a time.
 */
static inline bool xt_loss_is_bare(const uint32_t *record)
{
	return (record[0] & ~XT_HEADER_HAS_TSC) == (1 << 28 | XT_EVENT_LOST);
}

/* Each decoder returns false for a record of another kind, or of another length. */
bool xt_loss_decode(const uint32_t *record, struct xt_loss *loss);
bool xt_transition_decode(const uint32_t *record, struct xt_transition *transition);

/* Write XT_LOST_RECORD_BYTES at @record, and return where they end. */
uint32_t *xt_loss_encode(uint32_t *record, const struct xt_loss *loss);

/* Copy @record to @out with the time @tsc, and return where it ends. */
uint32_t *xt_record_copy_with_tsc(uint32_t *out, const uint32_t *record, uint64_t tsc);

/* The time of the first whole record before @end that has one, or 0. */
uint64_t xt_records_first_tsc(const uint32_t *record, const uint32_t *end);

/*
 * Count the whole records among @len bytes, and return their length. If @events is not NULL
 * it gets the OR of their event ids, leaving out losses, padding and metadata records, and
 * XT_EVENTS_HAVE_WINDOW if a window's header is among them, which only damage brings about.
 */
size_t xt_counts_records(const uint32_t *records, size_t len, struct xt_counts *counts,
			 uint32_t *events);
void xt_counts_add(struct xt_counts *sum, const struct xt_counts *part);
