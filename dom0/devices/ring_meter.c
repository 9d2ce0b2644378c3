#include "dom0/devices/ring_meter.h"

enum {
	/* No backend answers 20 million requests a second on one ring. */
	MIN_NS_PER_REQUEST = 50,
	/* XEN_NETIF_NR_SLOTS_MIN, which the largest packet may need. */
	PACKET_SLOTS = 18,
	/* netback keeps a few slots for as long as their packets wait for some other receiver. */
	MIN_HELD_SLOTS = 8,
};

static int32_t count_unanswered(const struct xt_ring_indices *indices)
{
	return (int32_t)(indices->req_prod - indices->rsp_prod);
}

bool xt_ring_reading_is_possible(const struct xt_ring_reading *reading,
				 const struct xt_ring_state *states)
{
	int32_t slots = (int32_t)reading->device->slots;
	uint64_t max_answered = slots + (reading->now_ns - reading->since_ns) / MIN_NS_PER_REQUEST;

	for (size_t i = 0; i < reading->device->queue_count; i++) {
		const struct xt_ring_indices *indices = &reading->reads[i].indices;

		/* The copy is not atomic, so the answers may seem to be a little ahead. */
		if (count_unanswered(indices) > slots || count_unanswered(indices) < -slots ||
		    (reading->since_ns && indices->rsp_prod - states[i].rsp_prod > max_answered))
			return false;
	}
	return true;
}

static bool is_busy(uint32_t event, const struct xt_ring_indices *indices, uint32_t unanswered)
{
	/* A backend that has taken every request asks to be told of the next. */
	bool has_taken_all = indices->req_event == indices->req_prod + 1;

	if (event == XT_EVENT_DEVICE_TX)
		return unanswered >= MIN_HELD_SLOTS || (unanswered && !has_taken_all);
	return event == XT_EVENT_DEVICE_DISK && unanswered;
}

/* The requests in a receiving ring are empty buffers. */
static bool is_full(uint32_t event, uint32_t unanswered, uint32_t slots)
{
	if (event == XT_EVENT_DEVICE_RX)
		return unanswered < PACKET_SLOTS;
	return slots - unanswered < (event == XT_EVENT_DEVICE_TX ? PACKET_SLOTS + 1 : 1);
}

bool xt_ring_sums_add(struct xt_ring_sums *sums, const struct xt_ring_reading *reading,
		      struct xt_ring_state *states)
{
	uint64_t span_ns = reading->since_ns ? reading->now_ns - reading->since_ns : 0;
	uint64_t requests_before = sums->requests;
	uint32_t in_flight = 0;
	bool is_any_busy = false;
	bool is_any_full = false;

	for (size_t i = 0; i < reading->device->queue_count; i++) {
		const struct xt_ring_indices *indices = &reading->reads[i].indices;
		struct xt_ring_state *state = &states[i];
		uint32_t unanswered = count_unanswered(indices) < 0 ? 0 : count_unanswered(indices);
		uint32_t answered = reading->since_ns ? indices->rsp_prod - state->rsp_prod : 0;

		if (!is_busy(reading->event, indices, unanswered))
			state->stuck_since_ns = 0;
		else if (answered || !state->stuck_since_ns || !reading->since_ns)
			state->stuck_since_ns = reading->now_ns;
		else
			sums->stuck_ns =
				xt_max(sums->stuck_ns, reading->now_ns - state->stuck_since_ns);
		state->rsp_prod = indices->rsp_prod;
		sums->requests += answered;
		in_flight += reading->event == XT_EVENT_DEVICE_RX ? 0 : unanswered;
		is_any_busy |= state->stuck_since_ns != 0;
		is_any_full |= is_full(reading->event, unanswered, reading->device->slots);
	}
	sums->duration_ns += span_ns;
	sums->in_flight_ns += in_flight * span_ns;
	sums->busy_ns += is_any_busy ? span_ns : 0;
	sums->full_ns += is_any_full ? span_ns : 0;
	sums->max_in_flight = xt_max(sums->max_in_flight, in_flight);
	sums->samples += span_ns != 0;
	sums->busy_samples += span_ns && in_flight;
	return is_any_busy || sums->requests != requests_before;
}

static uint8_t find_percent(uint64_t part, uint64_t whole)
{
	return (100 * part + whole / 2) / whole;
}

void xt_ring_sums_flush(struct xt_ring_sums *sums, uint32_t event, const struct xt_device *device,
			struct xt_buffer *records)
{
	const struct xt_ring_sums was = *sums;

	*sums = (struct xt_ring_sums){ 0 };
	if (!was.duration_ns || (!was.requests && !was.in_flight_ns && !was.full_ns))
		return;

	const struct xt_ring_sample sample = {
		.domain = device->domain,
		.max_in_flight = xt_min(was.max_in_flight, UINT16_MAX),
		.device = device->number,
		.duration_us = xt_sample_us(was.duration_ns),
		.requests = xt_min(was.requests, UINT32_MAX),
		.in_flight_us = xt_sample_us(was.in_flight_ns),
		.stuck_us = xt_sample_us(was.stuck_ns),
		.busy_percent = find_percent(was.busy_ns, was.duration_ns),
		.full_percent = find_percent(was.full_ns, was.duration_ns),
		.samples = xt_min(was.samples, UINT8_MAX),
		.busy_samples = xt_min(was.busy_samples, UINT8_MAX),
	};
	const struct xt_rx_sample received = { sample.domain, sample.full_percent, sample.device,
					       sample.duration_us, sample.requests };
	if (event == XT_EVENT_DEVICE_RX)
		xt_sample_encode(records, event, &received, sizeof(received));
	else
		xt_sample_encode(records, event, &sample, sizeof(sample));
}
