/* A run: one life of one node in a recording, as a folder under nodes/ has it. */
#pragma once

#include "dom0/trace/ctf/stream_file.h"
#include "dom0/trace/xen/scan.h"
#include "formats/base/domain_match.h"

/* What a scan finds in one stream. The index stores it as it is, so it has only integers. */
struct xt_stream_facts {
	struct xt_node_counts counts;
	uint64_t first_packet;
	uint64_t end_packet;   /* 0 if it has none */
	uint64_t packet_count; /* of those that are there */
	uint64_t first_serial;
	uint64_t next_serial;
	uint64_t first_tsc; /* UINT64_MAX if it has no packet */
	uint64_t last_tsc;
	uint64_t whole_from_tsc;
	uint64_t flaw; /* an enum xt_stream_flaw */
	uint64_t flaw_offset;
};

struct xt_run_file {
	const char *path;
	struct xt_file_version version; /* zeroed if it cannot be read */
	uint64_t changed_ns;
	bool is_unreadable;
	struct xt_packet_range packets;
	struct xt_stream_facts facts;
	struct xt_stream_checkpoint *checkpoints;
	size_t checkpoint_count;
};

struct xt_run {
	/* What node.json says. A guest may have chosen any text. */
	const char *name;
	const char *uuid; /* this and the next four may be NULL */
	const char *id;	  /* snapshots of one run have the same */
	const char *kernel;
	const char *agent;
	const char *ending;
	uint32_t clock_khz;
	bool is_pulled;
	uint64_t ended_tsc; /* or 0 */
	uint64_t stored;
	struct xt_node_source source;

	const char *dir;
	struct xt_run_file *streams;
	size_t stream_count;
	struct xt_arena arena;
	bool has_listed_streams; /* just as the manifest lists them */
	bool is_changed;	 /* its files are not as they were stored, so events are missing */

	/* What the scan finds. */
	uint16_t host;
	uint64_t digest; /* of its files, and of all else on which the scan depends */
	struct xt_clock_map_facts clock; /* its bound covers every event */
	struct xt_node_counts counts;
	uint64_t whole_from_tsc; /* before this, a flight recorder overwrote events; or 0 */
	/* Of its packets, or 0. Starting and stopping take time, so it surely traced only here. */
	uint64_t first_tsc;
	uint64_t last_tsc;
	uint64_t next_serial; /* after that of its last packet */
	uint64_t packets;     /* with those that a later one shows to be missing */
	/* If it is cut, or a stream lacks its rest, the gap that says so. */
	bool has_last_gap;
	uint64_t gap_first_tsc;
	uint64_t gap_end_tsc;
};

/*
 * Read all but its packets. It fails only for its node.json, or for memory: what else is wrong
 * goes to the notes. Release @run, which starts zeroed, in any case.
 */
int xt_run_open(struct xt_run *run, const char *dir, struct xt_node_catalog *catalog,
		const struct xt_notes *notes, struct xt_error *err);
void xt_run_release(struct xt_run *run);

/* Whether both are of one run, as in two snapshots. */
bool xt_run_is_copy(const struct xt_run *run, const struct xt_run *other);

/* Before the scan: if @earlier is a copy of the same run, leave out the packets that it has. */
void xt_run_follow_copy(struct xt_run *run, const struct xt_run *earlier);

/* For reading its stream that has the place @index. */
struct xt_stream_file xt_run_open_file(const struct xt_run *run, size_t index, size_t piece_bytes,
				       struct xt_stream_space *space);

struct xt_run_scan_options {
	uint32_t host_khz;
	const struct xt_scan *xen; /* of its recording's capture */
	const struct xt_notes *notes;
	const struct xt_progress *progress;
	uint64_t checkpoint_spacing;
	bool uses_index;
	bool has_saved_index; /* the scan sets it */
};

/* Read its anchors, and check all its packets unless the index has what that would find. */
int xt_run_scan(struct xt_run *run, struct xt_run_scan_options *options, struct xt_error *err);

/* A step of the scan, once its anchors and its window are known. Returns 0 or -ENOMEM. */
int xt_run_follow_xens_clock(struct xt_run *run, const struct xt_scan *xen,
			     const struct xt_notes *notes);

/* Whether it ended before its time, or not all of it arrived. */
bool xt_run_is_cut(const struct xt_run *run);

static inline struct xt_domain_ref xt_run_borrow_ref(const struct xt_run *run)
{
	return (struct xt_domain_ref){ run->source.domain, run->name, run->uuid };
}
