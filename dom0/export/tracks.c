#include "dom0/export/tracks.h"

#include <stdio.h>

enum {
	NAME_SPACE = 320,
	RANKS_OF_A_UNIT = 16,
	FIRST_APPENDED_RANK = (UINT16_MAX + 1) * RANKS_OF_A_UNIT,
};

static uint32_t find_parent(struct xt_tracks *tracks, struct xt_track_key key)
{
	struct xt_track_key parent = { .kind = XT_TRACK_HOST, .host = key.host };

	if (key.kind == XT_TRACK_HOST)
		return 0;
	if (key.kind >= XT_TRACK_VCPU)
		parent = (struct xt_track_key){ XT_TRACK_DOMAIN, key.host, 0, key.domain_id,
						key.domain };
	else if (key.kind >= XT_TRACK_CPU)
		parent.kind = XT_TRACK_ALL_CPUS;
	return xt_tracks_find(tracks, parent);
}

static void make_name(const struct xt_trace *trace, struct xt_track_key key, char *name)
{
	static const char *const words[] = {
		[XT_TRACK_HOST] = "Xen host",
		[XT_TRACK_BUSY_CPUS] = "CPUs known to be busy",
		[XT_TRACK_RUNNABLE_VCPUS] = "vCPUs known to be runnable",
		[XT_TRACK_ALL_CPUS] = "CPUs",
		[XT_TRACK_DOMAIN] = "",
		[XT_TRACK_CPU] = "",
		[XT_TRACK_CPU_LOSSES] = " losses",
		[XT_TRACK_CPU_EVENTS] = " events",
		[XT_TRACK_VCPU] = "",
		[XT_TRACK_VCPU_EXITS] = " exits",
		[XT_TRACK_VCPU_EVENTS] = " events",
		[XT_TRACK_VCPU_LOSSES] = " losses",
	};
	const char *word = words[key.kind];

	if (key.kind == XT_TRACK_VCPU_LOSSES && key.unit == XT_NO_VCPU)
		snprintf(name, NAME_SPACE, "d%u%s", key.domain_id, word);
	else if (key.kind >= XT_TRACK_VCPU)
		snprintf(name, NAME_SPACE, "d%uv%u%s", key.domain_id, key.unit, word);
	else if (key.kind >= XT_TRACK_CPU)
		snprintf(name, NAME_SPACE, "cpu%u%s", key.unit, word);
	else if (key.kind == XT_TRACK_DOMAIN && key.domain && key.domain->name)
		snprintf(name, NAME_SPACE, "d%u %s", key.domain_id, key.domain->name);
	else if (key.kind == XT_TRACK_DOMAIN)
		snprintf(name, NAME_SPACE, "d%u", key.domain_id);
	else if (key.kind == XT_TRACK_HOST)
		snprintf(name, NAME_SPACE, "%s", trace->hosts[key.host].node ?: trace->hosts[key.host].name ?: word);
	else
		snprintf(name, NAME_SPACE, "%s", word);
}

static uint32_t describe(struct xt_tracks *tracks, struct xt_track_key key, uint64_t detail)
{
	uint32_t place = key.kind == XT_TRACK_DOMAIN ? key.domain_id : key.unit;
	char name[NAME_SPACE];
	struct xt_track track = {
		.parent = find_parent(tracks, key),
		.rank = place * RANKS_OF_A_UNIT + key.kind,
		.name = name,
		.is_counter = key.kind == XT_TRACK_BUSY_CPUS || key.kind == XT_TRACK_RUNNABLE_VCPUS,
	};

	track.number = xt_intern_add(&tracks->numbers, key.domain, detail);
	if (!track.number)
		xt_writer_fail(&tracks->packets->writer, ENOMEM);
	make_name(tracks->trace, key, name);
	xt_packets_describe(tracks->packets, &track);
	return track.number;
}

uint32_t xt_tracks_find(struct xt_tracks *tracks, struct xt_track_key key)
{
	uint64_t detail = (uint64_t)key.kind << 48 | (uint64_t)key.host << 32 |
			  (uint64_t)key.domain_id << 16 | key.unit;

	return xt_intern_find(&tracks->numbers, key.domain, detail)
		       ?: describe(tracks, key, detail);
}

uint32_t xt_tracks_append(struct xt_tracks *tracks, struct xt_track_key parent, const char *name,
			  bool is_counter)
{
	struct xt_track track = { .parent = xt_tracks_find(tracks, parent),
				  .name = name,
				  .is_counter = is_counter };

	track.number = xt_intern_add(&tracks->numbers, tracks, tracks->numbers.map.count);
	track.rank = FIRST_APPENDED_RANK + track.number;
	if (!track.number)
		xt_writer_fail(&tracks->packets->writer, ENOMEM);
	xt_packets_describe(tracks->packets, &track);
	return track.number;
}

void xt_tracks_release(struct xt_tracks *tracks)
{
	xt_intern_release(&tracks->numbers);
}
