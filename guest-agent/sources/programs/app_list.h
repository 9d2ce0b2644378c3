/* The programs that have connected to a run, and the answers to their offers. */
#pragma once

#include "guest-agent/sources/programs/app_listener.h"
#include "guest-agent/sources/programs/program.h"

/* Fill in the first group, and open it. */
struct xt_app_list {
	const struct xt_source_env *env;
	xt_event_classifier *classify;
	void *context;
	bool overwrites;

	struct xt_app_listener listener;
	int epoll; /* readable when serving has something to do */
	struct xt_program **programs;
	size_t count;
	size_t max_count;
	uint64_t prefault_bytes; /* that are left to give */
	unsigned int noted;	 /* a bit for each kind of trouble */
};

int xt_app_list_open(struct xt_app_list *apps, struct xt_error *err);

/* Disconnect all programs. The list can be opened again. */
void xt_app_list_close(struct xt_app_list *apps);

/* Accept connections, answer offers and notice hang-ups, without waiting. */
void xt_app_list_serve(struct xt_app_list *apps);

/* Wake the running programs, and serve until all have their answers. @meanwhile may be NULL. */
void xt_app_list_wake(struct xt_app_list *apps, void (*meanwhile)(void *context));

/* Disconnect a program, with a note. Its ring is still read for a short while. */
void xt_app_list_drop(struct xt_app_list *apps, struct xt_program *program,
		      const struct xt_error *why);

void xt_app_list_remove(struct xt_app_list *apps, size_t at);
