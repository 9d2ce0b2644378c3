#include "dom0/trace/ctf/tsc_map.h"

#include "formats/xentrace/patches.h"

bool xt_tsc_setting_decode(const uint32_t *record, uint64_t tsc, struct xt_tsc_setting *setting)
{
	if (xt_header_event(record[0]) != XT_EVENT_VCPU_TSC ||
	    xt_header_payload_words(record[0]) != 7)
		return false;

	const uint32_t *payload = xt_record_payload(record);
	*setting = (struct xt_tsc_setting){
		.tsc = tsc,
		.offset = payload[3] | (uint64_t)payload[4] << 32,
		.ratio = payload[5] | (uint64_t)payload[6] << 32,
		.who = { .domain = payload[0] >> 16, .vcpu = payload[0] & 0xffff },
		.fraction_bits = payload[1] >> 8 & 0xff,
		.is_emulated = payload[1] & 0xff,
	};
	return setting->who.domain < XT_DOMAIN_IDLE && setting->who.vcpu < XT_MAX_VCPUS;
}

static bool is_usable(const struct xt_tsc_setting *setting)
{
	return !setting->is_emulated && setting->ratio && setting->fraction_bits < 64 &&
	       setting->who.vcpu < XT_MAX_VCPUS;
}

static bool is_same_function(const struct xt_tsc_setting *a, const struct xt_tsc_setting *b)
{
	return a->offset == b->offset && a->ratio == b->ratio &&
	       a->fraction_bits == b->fraction_bits;
}

enum xt_tsc_verdict xt_tsc_map_build(struct xt_tsc_map *map, const struct xt_tsc_setting *settings,
				     size_t count, uint64_t from_tsc, uint64_t to_tsc)
{
	uint8_t places[XT_MAX_VCPUS] = { 0 }; /* of each vCPU's piece, from 1 */
	size_t vcpus = 0;
	size_t behind = 0; /* those that have yet to take the last piece */

	for (size_t i = 0; i < count; i++) {
		if (!is_usable(&settings[i]))
			return XT_TSC_IS_NOT_STATED;
	}
	if (!count)
		return XT_TSC_IS_NOT_STATED;
	*map = (struct xt_tsc_map){ { { settings[0], to_tsc } }, 1 };
	map->pieces[0].setting.tsc = from_tsc;
	XT_EACH (next, settings, count) {
		uint8_t *place = &places[next->who.vcpu];

		if (*place && is_same_function(next, &map->pieces[*place - 1].setting))
			continue;
		if (!is_same_function(next, &map->pieces[map->count - 1].setting)) {
			if (!*place || behind)
				return XT_TSC_DIFFERS;
			if (map->count == XT_TSC_MAP_PIECES)
				return XT_TSC_IS_RESTLESS;
			map->pieces[map->count++] = (struct xt_tsc_piece){ *next, to_tsc };
			behind = vcpus;
		}
		if (*place) {
			map->pieces[*place - 1].to_tsc = next->tsc;
			behind--;
		}
		vcpus += !*place;
		*place = map->count;
	}
	return behind ? XT_TSC_DIFFERS : XT_TSC_IS_MAPPED;
}

/* The product has 128 bits, which not every target has a type for. */
static uint64_t read_counter(const struct xt_tsc_setting *setting, uint64_t host_tsc)
{
	uint64_t tsc_low = (uint32_t)host_tsc;
	uint64_t tsc_high = host_tsc >> 32;
	uint64_t ratio_low = (uint32_t)setting->ratio;
	uint64_t ratio_high = setting->ratio >> 32;
	uint64_t middle = tsc_high * ratio_low + (tsc_low * ratio_low >> 32);
	uint64_t carry = (tsc_low * ratio_high + (uint32_t)middle) >> 32;
	uint64_t high = tsc_high * ratio_high + (middle >> 32) + carry;
	uint64_t low = host_tsc * setting->ratio;

	return (high << 1 << (63 - setting->fraction_bits) | low >> setting->fraction_bits) +
	       setting->offset;
}

/* Find when, within @piece, the counter reached @guest_tsc. It may wrap on the way. */
static bool invert(const struct xt_tsc_piece *piece, uint64_t guest_tsc, uint64_t *host_tsc)
{
	const struct xt_tsc_setting *setting = &piece->setting;
	uint64_t first = read_counter(setting, setting->tsc);
	uint64_t ticks = guest_tsc - first;

	if (piece->to_tsc < setting->tsc || ticks > read_counter(setting, piece->to_tsc) - first)
		return false;
	if (setting->ratio == (uint64_t)1 << setting->fraction_bits) {
		*host_tsc = setting->tsc + ticks;
		return true;
	}

	*host_tsc = setting->tsc;
	for (uint64_t high = piece->to_tsc; *host_tsc < high;) {
		uint64_t middle = *host_tsc + (high - *host_tsc) / 2;

		if (read_counter(setting, middle) - first < ticks)
			*host_tsc = middle + 1;
		else
			high = middle;
	}
	return true;
}

bool xt_tsc_map_apply(const struct xt_tsc_map *map, uint64_t guest_tsc, struct xt_aligned *aligned)
{
	uint64_t earliest = UINT64_MAX;
	uint64_t latest = 0;

	for (size_t i = 0; i < map->count; i++) {
		uint64_t host_tsc = 0;

		if (!invert(&map->pieces[i], guest_tsc, &host_tsc))
			continue;
		earliest = xt_min(earliest, host_tsc);
		latest = xt_max(latest, host_tsc);
	}
	*aligned = (struct xt_aligned){ earliest, latest - earliest };
	return earliest <= latest;
}
