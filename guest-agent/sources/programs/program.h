/* A process that has connected to a run. Nothing that it sends or writes is trusted. */
#pragma once

#include "guest-agent/lib/protocol.h"
#include "guest-agent/os/proc.h"
#include "guest-agent/sources/programs/class_table.h"
#include "guest-agent/sources/programs/cpu_buffer_reader.h"

enum {
	XT_PROGRAM_NAMES = 16,
};

struct xt_program {
	const struct xt_source_env *env;
	int socket; /* -1 once it has hung up */
	uint64_t hung_up_time;
	pid_t pid;
	uid_t user;
	uint16_t offer_flags;		     /* the flags of its offers */
	uint8_t classes[XT_MAX_CLASSES / 8]; /* a bit for each that it was given */

	struct xt_app_ring ring;
	struct xt_cpu_buffer_reader *readers; /* NULL until an event is wanted */
	uint32_t cpu_count;		      /* likewise 0 */
	uint32_t prefault_blocks;	      /* in each CPU buffer */
	uint64_t connect_time;
	uint64_t lost;

	char comm[XT_COMM_BYTES]; /* of the process, for a thread that has gone */
	struct xt_thread names[XT_PROGRAM_NAMES];
	uint32_t generation;   /* add one, and names are looked up again */
	uint32_t lookups_left; /* in this generation */
};

/* It takes over @socket, unless it returns NULL. */
struct xt_program *xt_program_create(const struct xt_source_env *env, int socket);
void xt_program_destroy(struct xt_program *program);

/* Returns a class, or XT_NOT_WANTED. */
typedef uint16_t xt_event_classifier(void *context, const struct xt_offered_event *event);

/* The settings of a new ring. */
struct xt_ring_terms {
	bool overwrites;
	uint64_t prefault_bytes; /* at most */
};

static inline uint64_t xt_program_prefault_bytes(const struct xt_program *program)
{
	return (uint64_t)program->prefault_blocks * program->ring.block_bytes *
	       program->ring.cpu_count;
}

/* Answer an offer, if one has come. Returns 0; -EPIPE if it has hung up; or another error. */
int xt_program_answer(struct xt_program *program, struct xt_ring_terms terms,
		      xt_event_classifier *classify, void *context, struct xt_error *err);

/* Build a record's payload, with the common fields, in @space. Returns its length; 0 if invalid. */
size_t xt_program_copy_record(struct xt_program *program, const struct xt_cpu_buffer_record *record,
			      uint8_t space[XT_MAX_EVENT_BYTES]);

void xt_program_expire_names(struct xt_program *program);
