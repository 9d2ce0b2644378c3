/*
 * The records in which dom0's samples of guests' disks and network interfaces travel
 *
 * They have unused GEN ids, which the stock tools pass over. Each structure is a record's payload,
 * and formats/events/device.xml says what its fields mean.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/units.h"

enum {
	XT_EVENT_DEVICE_PERIOD = 0x1f0f2,
	XT_EVENT_DEVICE_DISK,
	XT_EVENT_DEVICE_TX,
	XT_EVENT_DEVICE_RX,
	XT_EVENT_DEVICE_BYTES,
	XT_EVENT_DEVICE_BACKING,
	XT_EVENT_DEVICE_FAULT,
	XT_EVENT_DEVICE_CONNECTION,
};

enum xt_device_kind {
	XT_DEVICE_DISK,
	XT_DEVICE_NETWORK,
};

enum xt_device_fault {
	XT_DEVICE_UNREADABLE,
	XT_DEVICE_NONSENSE,
};

struct xt_period_sample {
	uint32_t duration_us;
	uint32_t rings;
};

/* Of a disk, or of what an interface sends. */
struct xt_ring_sample {
	uint16_t domain;
	uint16_t max_in_flight;
	uint32_t device;
	uint32_t duration_us;
	uint32_t requests;
	uint32_t in_flight_us;
	uint32_t stuck_us;
	uint8_t busy_percent;
	uint8_t full_percent;
	uint8_t samples;
	uint8_t busy_samples;
};

struct xt_rx_sample {
	uint16_t domain;
	uint16_t full_percent;
	uint32_t device;
	uint32_t duration_us;
	uint32_t requests;
};

struct __attribute__((packed)) xt_bytes_sample {
	uint16_t domain;
	uint16_t kind;
	uint32_t device;
	uint32_t duration_us;
	uint64_t in_bytes;
	uint64_t out_bytes;
};

struct xt_backing_sample {
	uint16_t domain;
	uint16_t in_flight;
	uint32_t device;
	uint32_t duration_us;
	uint32_t requests;
	uint32_t in_flight_ms;
};

struct xt_fault_sample {
	uint16_t domain;
	uint16_t kind;
	uint32_t device;
	uint32_t fault;
};

struct xt_connection_sample {
	uint16_t domain;
	uint16_t kind;
	uint32_t device;
	uint32_t is_connected;
};

static inline bool xt_event_is_sample(uint32_t event)
{
	return event >= XT_EVENT_DEVICE_PERIOD && event <= XT_EVENT_DEVICE_CONNECTION;
}

/* Append a record whose TSC is still 0. */
void xt_sample_encode(struct xt_buffer *records, uint32_t event, const void *payload, size_t len);

/* As the toolstack names it: "xvda", "hdc" or "vif3.0". */
struct xt_label xt_device_name(enum xt_device_kind kind, uint16_t domain, uint32_t number);
