/* The tree of tracks in a Perfetto trace. Each is described, after its parents, when first used. */
#pragma once

#include "dom0/export/intern.h"
#include "dom0/export/packets.h"
#include "dom0/trace/trace.h"

/* Siblings are shown in this order. */
enum xt_track_kind {
	XT_TRACK_HOST,
	XT_TRACK_BUSY_CPUS,
	XT_TRACK_RUNNABLE_VCPUS,
	XT_TRACK_ALL_CPUS,
	XT_TRACK_DOMAIN,
	XT_TRACK_CPU,
	XT_TRACK_CPU_LOSSES,
	XT_TRACK_CPU_EVENTS,
	XT_TRACK_VCPU,
	XT_TRACK_VCPU_EXITS,
	XT_TRACK_VCPU_EVENTS, /* of the node in its domain */
	XT_TRACK_VCPU_LOSSES, /* likewise; the unit may be XT_NO_VCPU */
};

/* What does not apply to its kind is 0. */
struct xt_track_key {
	enum xt_track_kind kind;
	uint16_t host;
	uint16_t unit; /* the CPU or the vCPU */
	uint16_t domain_id;
	const struct xt_known_domain *domain; /* it tells apart those that had one id; or NULL */
};

/* Fill in the first three, and zero the rest. */
struct xt_tracks {
	const struct xt_trace *trace;
	struct xt_range range;
	struct xt_packets *packets;
	struct xt_intern numbers;
};

/* Its number. Call it while no packet is open. For want of memory it fails the writer. */
uint32_t xt_tracks_find(struct xt_tracks *tracks, struct xt_track_key key);

/* The same for a new track that has no key. It comes after the other children of @parent. */
uint32_t xt_tracks_append(struct xt_tracks *tracks, struct xt_track_key parent, const char *name,
			  bool is_counter);
void xt_tracks_release(struct xt_tracks *tracks);
