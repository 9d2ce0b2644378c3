/* Passes over the rings for the clients that are there. clients.c lets them come and go. */
#pragma once

#include "dom0/ringd/clients.h"

/* Notes that go to the client's session. */
struct xt_notes xt_client_borrow_notes(struct xt_client *client);

int xt_clients_pass(struct xt_clients *clients, struct xt_error *err);

/* A pass, with everything around it that notices records going missing. */
int xt_clients_pass_and_check(struct xt_clients *clients, struct xt_error *err);

/* Drain until Xen has reported what it lost, or has had its chance to. */
int xt_clients_settle(struct xt_clients *clients, struct xt_error *err);

/* Take what Xen's overwriting has left, for the one client. */
int xt_clients_overwrite_drain(struct xt_clients *clients, bool is_last, struct xt_error *err);

/* Give @client its losses so far, and a gap wherever Xen may have some that it has not told. */
void xt_clients_flush_losses(struct xt_clients *clients, struct xt_client *client,
			     uint64_t now_tsc);

void xt_clients_mark_gap_everywhere(struct xt_clients *clients, struct xt_client_filter *filter,
				    enum xt_gap kind, uint64_t since_tsc);

/* Tell @client what is wrong with those of @cpus that it traces. */
void xt_clients_explain_cpus(struct xt_clients *clients, struct xt_client *client,
			     const struct xt_cpuset *cpus);
