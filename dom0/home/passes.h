/* Passes over the rings for the members that are there. members.c lets them come and go. */
#pragma once

#include "dom0/home/members.h"

/* Notes that go to the member's session. */
struct xt_notes xt_member_borrow_notes(struct xt_member *member);

int xt_members_pass(struct xt_members *members, struct xt_error *err);

/* A pass, with everything around it that notices records going missing. */
int xt_members_pass_and_check(struct xt_members *members, struct xt_error *err);

/* Drain until Xen has reported what it lost, or has had its chance to. */
int xt_members_settle(struct xt_members *members, struct xt_error *err);

/* Take what Xen's overwriting has left, for the one member. */
int xt_members_harvest(struct xt_members *members, bool is_last, struct xt_error *err);

/* Give @member its losses so far, and a gap wherever Xen may have some that it has not told. */
void xt_members_flush_losses(struct xt_members *members, struct xt_member *member,
			     uint64_t now_tsc);

void xt_members_mark_gap_everywhere(struct xt_members *members, struct xt_feed *feed,
				    enum xt_gap kind, uint64_t since_tsc);

/* Tell @member what is wrong with those of @cpus that it traces. */
void xt_members_explain_cpus(struct xt_members *members, struct xt_member *member,
			     const struct xt_cpuset *cpus);
