/* The roll: the programs that have called at a run's reception, and the answering of their offers.
 */
#pragma once

#include "guest-agent/programs/program.h"
#include "guest-agent/programs/reception.h"

/* Fill in the first group, and open it. */
struct xt_roll {
	const struct xt_source_setup *setup;
	xt_offer_judge *judge;
	void *context;
	bool overwrites;

	struct xt_reception reception;
	int epoll; /* readable when serving has something to do */
	struct xt_program **programs;
	size_t count;
	size_t most;
	uint64_t prefault_bytes; /* that are left to give */
	unsigned int noted;	 /* a bit for each kind of trouble */
};

int xt_roll_open(struct xt_roll *roll, struct xt_error *err);

/* Hang up on them all. It can be opened again. */
void xt_roll_close(struct xt_roll *roll);

/* Take calls, answer offers and hear hang-ups, without waiting. */
void xt_roll_serve(struct xt_roll *roll);

/* Knock on every door, and serve until all have their answers. @meanwhile may be NULL. */
void xt_roll_call(struct xt_roll *roll, void (*meanwhile)(void *context));

/* Hang up on one, with a note. Its ring is still read for a little while. */
void xt_roll_dismiss(struct xt_roll *roll, struct xt_program *program, const struct xt_error *why);

void xt_roll_remove(struct xt_roll *roll, size_t place);
