#include "dom0/state/device_sample.h"

#include <math.h>

#include "formats/xentrace/record.h"

union payload {
	struct xt_period_sample period;
	struct xt_ring_sample ring;
	struct xt_rx_sample rx;
	struct xt_bytes_sample bytes;
	struct xt_fault_sample fault;
	struct xt_connection_sample connection;
	uint32_t words[XT_RECORD_MAX_WORDS];
};

/* Returns the length that the payload must have, or 0. */
static size_t convert(uint32_t event, const union payload *in, struct xt_device_sample *out)
{
	switch (event) {
	case XT_EVENT_DEVICE_PERIOD:
		*out = (struct xt_device_sample){ event, .duration_us = in->period.duration_us };
		return sizeof(in->period);
	case XT_EVENT_DEVICE_DISK:
	case XT_EVENT_DEVICE_TX:
		*out = (struct xt_device_sample){
			event,
			event == XT_EVENT_DEVICE_TX ? XT_DEVICE_NETWORK : XT_DEVICE_DISK,
			in->ring.domain,
			in->ring.device,
			in->ring.duration_us,
			in->ring.requests,
			in->ring.in_flight_us,
			in->ring.stuck_us,
			in->ring.busy_samples,
		};
		return sizeof(in->ring);
	case XT_EVENT_DEVICE_RX:
		*out = (struct xt_device_sample){
			event,	       XT_DEVICE_NETWORK,  in->rx.domain,
			in->rx.device, in->rx.duration_us, in->rx.requests
		};
		return sizeof(in->rx);
	case XT_EVENT_DEVICE_BYTES:
		*out = (struct xt_device_sample){ event,
						  in->bytes.kind,
						  in->bytes.domain,
						  in->bytes.device,
						  in->bytes.duration_us,
						  .in_bytes = in->bytes.in_bytes,
						  .out_bytes = in->bytes.out_bytes };
		return sizeof(in->bytes);
	case XT_EVENT_DEVICE_FAULT:
		*out = (struct xt_device_sample){ event, in->fault.kind, in->fault.domain,
						  in->fault.device };
		return sizeof(in->fault);
	case XT_EVENT_DEVICE_CONNECTION:
		*out = (struct xt_device_sample){ event, in->connection.kind, in->connection.domain,
						  in->connection.device,
						  .is_connected = in->connection.is_connected };
		return sizeof(in->connection);
	default:
		return 0;
	}
}

bool xt_device_sample_decode(const uint32_t *record, struct xt_device_sample *sample)
{
	size_t len = xt_header_payload_words(record[0]) * sizeof(*record);
	union payload payload = { .words = { 0 } };

	if (!len || !xt_event_is_sample(xt_header_event(record[0])))
		return false;
	memcpy(&payload, xt_record_payload(record), len);
	return convert(xt_header_event(record[0]), &payload, sample) == len &&
	       sample->kind <= XT_DEVICE_NETWORK && sample->domain < XT_DOMAIN_IDLE;
}

double xt_device_latency_us(uint64_t in_flight_us, uint64_t requests, uint64_t busy_samples,
			    uint64_t stuck_us, uint64_t span_us)
{
	uint64_t total_us = xt_max(in_flight_us, stuck_us > span_us ? stuck_us : 0);

	return requests && busy_samples ? (double)total_us / (double)requests : NAN;
}
