/* The program list: the programs that have called at a run's listener, and the answering of their
 * offers.
 */
#pragma once

#include "guest-agent/sources/programs/app_listener.h"
#include "guest-agent/sources/programs/program.h"

/* Fill in the first group, and open it. */
struct xt_app_list {
	const struct xt_source_env *env;
	xt_offer_judge *judge;
	void *context;
	bool overwrites;

	struct xt_app_listener listener;
	int epoll; /* readable when serving has something to do */
	struct xt_program **programs;
	size_t count;
	size_t most;
	uint64_t prefault_bytes; /* that are left to give */
	unsigned int noted;	 /* a bit for each kind of trouble */
};

int xt_app_list_open(struct xt_app_list *app_list, struct xt_error *err);

/* Hang up on them all. It can be opened again. */
void xt_app_list_close(struct xt_app_list *app_list);

/* Take calls, answer offers and hear hang-ups, without waiting. */
void xt_app_list_serve(struct xt_app_list *app_list);

/* Notification on every notification socket, and serve until all have their answers. @meanwhile may
 * be NULL. */
void xt_app_list_call(struct xt_app_list *app_list, void (*meanwhile)(void *context));

/* Hang up on one, with a note. Its ring is still read for a little while. */
void xt_app_list_dismiss(struct xt_app_list *app_list, struct xt_program *program,
			 const struct xt_error *why);

void xt_app_list_remove(struct xt_app_list *app_list, size_t place);
