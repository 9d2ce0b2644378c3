/*
 * How a program and a session connect
 *
 * Each session listens on its own socket, in a folder that programs scan as they start. A program
 * that is already running is found by its notification socket, in the abstract namespace. When a
 * session connects to that, the program scans the folder again, and hangs up once it has every
 * session's answer. So an idle program never wakes.
 *
 *   program                            session
 *   offer: NAME \0 FIELDS \0 ...   ->  answer: a class for each; with the first that is wanted,
 *                                      the ring's descriptor
 *
 * All sockets are SOCK_SEQPACKET, and all numbers little-endian. A program has one offer open at a
 * time. Either side ends by hanging up. Every version begins both messages with its number.
 */
#pragma once

#include "guest-agent/lib/ring.h"

#define XT_PROGRAM_SOCKETS "/run/xentrail-agent"
#define XT_DIRS_VARIABLE "XENTRAIL_SOCKETS" /* more of them, with colons between */
#define XT_DISABLE_VARIABLE "XENTRAIL_DISABLE"
#define XT_USER_SECTION ".xentrail.user" /* 64 bits: from the thread pointer to its user's name */
#define XT_NOTIFY_SOCKET_PREFIX "xentrail-program."

enum {
	XT_PROGRAM_PROTOCOL = 1,
	XT_OFFER_MAX_BYTES = 128 * 1024,
	XT_OFFER_MAX_EVENTS = 1024,
	XT_NOT_WANTED = UINT16_MAX, /* as a class */
	/* How long a program that starts waits for its sessions, and a session for its programs. */
	XT_PROGRAM_TIMEOUT_S = 3,
};

enum {
	XT_OFFER_HAS_TSC = 1 << 0,
	XT_OFFER_WENT_ON = 1 << 1,    /* without waiting any longer for the last answer */
	XT_OFFER_CANNOT_MAP = 1 << 2, /* or has no memory for something else */
	XT_OFFER_IS_FORKING = 1 << 3, /* so it should not be asked to prefault */
};

struct xt_offer_head {
	uint16_t version;
	uint16_t flags;
};

enum {
	XT_ANSWER_HAS_TSC = 1 << 0,
	XT_ANSWER_OVERWRITES = 1 << 1,
	/* The upper byte is how many blocks of each CPU buffer the program should prefault. */
	XT_ANSWER_PREFAULT_BLOCK = 1 << 8,
};

/* It is sent up to the last of the classes that were offered. */
struct xt_offer_answer {
	uint16_t version;
	uint16_t flags;
	uint32_t cpu_count;
	uint32_t block_bytes;
	uint16_t classes[XT_OFFER_MAX_EVENTS];
};
