/*
 * Sleep while the guest's disks or interfaces had requests outstanding
 *
 * A period's samples give the share of its time in which a device had requests, and not the
 * moments. So that share of a vCPU's sleep in the period is charged to the device.
 */
#include "dom0/analysis/reports/why/why.h"

#define WELL_SAMPLED_SHARE 0.8

static enum xt_cause find_cause(enum xt_device_type type)
{
	return type == XT_DISK_TYPE ? XT_DISK : XT_NETWORK;
}

static void end_period(struct xtp_run *run, struct xt_why_host *host, uint64_t time,
		       uint64_t period_us)
{
	uint64_t since = xt_larger(host->period_end, run->trace->from);
	double part = xt_ratio(xt_smaller(xt_ticks_of_us(run->trace, period_us), time - since),
			       time - since)
			      .real;

	for (struct xt_why_vcpu *vcpu = host->asked_vcpus; vcpu; vcpu = vcpu->next_of_host) {
		xt_why_count_sleep(vcpu, time);
		vcpu->period_sleep = (uint64_t)(part * (double)vcpu->new_sleep);
		vcpu->new_sleep = 0;
	}
	host->period_end = time;
}

/* Returns the ticks. */
static uint64_t charge_vcpu(struct xt_why_vcpu *vcpu, enum xt_device_type type, uint64_t percent)
{
	uint64_t ticks = vcpu->account ? vcpu->period_sleep * percent / 100 : 0;

	vcpu->period_sleep -= ticks;
	if (ticks)
		vcpu->account->device_sleep[type] += ticks;
	return ticks;
}

/* One request keeps at most one vCPU waiting, which is most likely the last that a backend woke. */
static uint64_t charge(struct xt_why_domain *domain, enum xt_device_type type, uint64_t percent,
		       uint64_t depth)
{
	uint64_t ticks = domain->last_woken ? charge_vcpu(domain->last_woken, type, percent) : 0;

	depth -= domain->last_woken != NULL;
	for (struct xt_why_vcpu *vcpu = domain->vcpus; vcpu && depth; vcpu = vcpu->next) {
		if (vcpu != domain->last_woken) {
			ticks += charge_vcpu(vcpu, type, percent);
			depth--;
		}
	}
	return ticks;
}

static void on_rings(struct xtp_run *run, const struct xt_sampled_device *device,
		     const struct xtp_event *event, uint64_t period_us)
{
	struct xt_why_domain *domain = xt_why_find_domain(run, device->who);
	uint64_t percent = xt_smaller(event->values[XT_RING_BUSY_PERCENT], 100);
	uint64_t busy_us = period_us * percent / 100;
	uint64_t stuck = xt_ticks_of_us(run->trace, event->values[XT_RING_STUCK_US]);

	if (!domain || !domain->vcpus || !domain->guest->is_asked || !busy_us)
		return;

	struct xt_why_guest *guest = domain->guest;
	uint64_t depth = device->type == XT_DISK_TYPE
				 ? (event->values[XT_RING_IN_FLIGHT_US] + busy_us / 2) / busy_us
				 : 1;
	uint64_t ticks = charge(domain, device->type, percent, xt_larger(depth, 1));
	if (event->values[XT_RING_STUCK_US] < XT_MIN_STUCK_US ||
	    2 * ticks < xt_ticks_of_us(run->trace, busy_us))
		return;

	const struct xt_stall stall = {
		xt_larger(device->stuck_from, run->trace->from),
		xt_larger(xt_smaller(device->stuck_from + stuck, event->time), run->trace->from),
		(domain->last_woken ?: domain->vcpus)->who, find_cause(device->type), true
	};
	guest->stall_count =
		xt_stalls_offer(guest->stalls, guest->stall_count, XT_WHY_STALLS, &stall);
}

void xt_why_on_sample(struct xtp_run *run, const struct xtp_event *event, enum xt_device_want want)
{
	struct xt_why *why = run->state;
	const struct xt_sampled_device *device = xt_devices_add(run, &why->devices, event, want);

	if (!why->hosts || !why->devices.hosts)
		return;

	uint64_t period_us = why->devices.hosts[event->running.host].period_us;
	if (want == XT_WANT_PERIOD)
		end_period(run, &why->hosts[event->running.host], event->time, period_us);
	else if (device && (want == XT_WANT_DISK || want == XT_WANT_TX))
		on_rings(run, device, event, period_us);
}

static struct xt_why_devices survey(struct xtp_run *run, const struct xt_why_guest *guest,
				    enum xt_device_type type)
{
	const struct xt_sampled_devices *devices = &((struct xt_why *)run->state)->devices;
	struct xt_why_devices found = { 0 };
	bool lacks_one = false;

	for (const struct xt_why_domain *domain = guest->domains; domain && devices->hosts;
	     domain = domain->next) {
		uint64_t length = xtp_host_ticks(run->trace, domain->who.host);
		uint64_t covered =
			xt_smaller(devices->hosts[domain->who.host].covered_ticks, length);

		for (const struct xt_sampled_device *device =
			     xt_devices_find_list(run, devices, domain->who);
		     device; device = device->next) {
			if (device->type != type || !xt_device_is_known(device))
				continue;
			found.sampled_share = xt_ratio(covered, length).real;
			found.has_bad_ring |= device->has_nonsense || device->is_unreadable;
			lacks_one |= 2 * covered < length || !xt_device_covered_us(devices, device);
			if (!found.busiest || device->busy_us > found.busiest->busy_us)
				found.busiest = device;
			if (!found.most_stuck || device->stuck_us > found.most_stuck->stuck_us)
				found.most_stuck = device;
		}
	}
	found.is_examined = found.busiest && !lacks_one;
	return found;
}

/* A ring is stuck too while its backend has no CPU, and a guest that could not run did not wait. */
static bool has_other_cause(const struct xt_why_guest *guest, const struct xt_stall *stall)
{
	for (const struct xt_stall *other = guest->stalls;
	     other < guest->stalls + guest->stall_count; other++) {
		if (other->cause != XT_DISK && other->cause != XT_NETWORK &&
		    2 * xt_overlap(stall->from, stall->to, other->from, other->to) >
			    xt_stall_ticks(stall))
			return true;
	}
	return false;
}

void xt_why_settle_devices(struct xtp_run *run, struct xt_why_guest *guest)
{
	struct xt_stall kept[XT_WHY_STALLS];
	size_t count = 0;

	for (enum xt_device_type type = 0; type < XT_DEVICE_TYPES; type++)
		guest->devices[type] = survey(run, guest, type);
	for (struct xt_why_account *account = guest->accounts; account; account = account->next) {
		uint64_t starved = account->causes[XT_BACKEND_STARVED];

		for (enum xt_device_type type = 0; type < XT_DEVICE_TYPES; type++) {
			uint64_t sleep =
				guest->devices[type].has_bad_ring ? 0 : account->device_sleep[type];
			uint64_t ticks =
				xt_smaller(xt_excess(sleep, starved), account->causes[XT_ASLEEP]);

			starved = xt_excess(starved, sleep);
			account->causes[XT_ASLEEP] -= ticks;
			account->causes[find_cause(type)] += ticks;
		}
	}
	for (const struct xt_stall *stall = guest->stalls;
	     stall < guest->stalls + guest->stall_count; stall++) {
		if (!xt_cause_is_device(stall->cause) ||
		    (!xt_why_find_devices(guest, stall->cause)->has_bad_ring &&
		     !has_other_cause(guest, stall)))
			kept[count++] = *stall;
	}
	memcpy(guest->stalls, kept, count * sizeof(*kept));
	guest->stall_count = count;
}

static const struct xt_sampled_device *find_culprit(const struct xt_verdict *verdict)
{
	const struct xt_why_devices *devices = xt_why_find_devices(verdict->guest, verdict->cause);

	return verdict->stall ? devices->most_stuck : devices->busiest;
}

const char *xt_why_format_device(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_sampled_device *device = find_culprit(verdict);

	return xt_format(run, "its %s %s", device->type == XT_DISK_TYPE ? "disk" : "interface",
			 xt_format_text(run, device->name));
}

const char *xt_why_format_device_wait(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_sampled_devices *devices = &((struct xt_why *)run->state)->devices;
	double sampled_share = xt_why_find_devices(verdict->guest, verdict->cause)->sampled_share;
	double share = xt_ratio(verdict->worst->causes[verdict->cause], verdict->length).real;
	bool is_partial = sampled_share < WELL_SAMPLED_SHARE;
	const struct xt_sampled_device *device = find_culprit(verdict);
	struct xtp_cell latency = xt_device_latency(run->trace, devices, device);

	return xt_format(run, "waited for %s: it slept for %.0f%% of the time%s while %s%s%s",
			 xt_why_format_device(run, verdict),
			 100 * (is_partial && share < sampled_share ? share / sampled_share
				: is_partial			    ? 1
								    : share),
			 is_partial ? " that was sampled," : "",
			 device->type == XT_DISK_TYPE ? "requests were outstanding"
						      : "packets waited to be sent",
			 latency.is_known ? xt_format(run, ", which took %s on average",
						      xt_format_duration_cell(run, latency))
					  : "",
			 xt_device_is_slow_in_dom0(run->trace, devices, device)
				 ? ", mostly in dom0 and not in the backing device"
				 : "");
}

void xt_why_describe_device(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_sampled_devices *devices = &((struct xt_why *)run->state)->devices;
	const struct xt_sampled_device *device = find_culprit(verdict);
	uint64_t covered_us = xt_device_covered_us(devices, device);

	XT_SAY(run,
	       "%s finished %s %s, had %.1f in flight on average, and had a full ring for %.0f%% of the time.",
	       xt_format_text(run, device->name), xt_format_number(run, device->requests),
	       device->type == XT_DISK_TYPE ? "requests" : "slots",
	       xt_ratio(device->in_flight_us, covered_us).real,
	       100 * xt_ratio(xt_smaller(device->full_us, covered_us), covered_us).real);
	if (device->type == XT_DISK_TYPE)
		xt_device_explain_disk(run, devices, device);
}

void xt_why_note_sampled_share(struct xt_cautions *cautions, const struct xt_why_guest *guest)
{
	const struct xt_why_devices *devices =
		&guest->devices[!guest->devices[XT_DISK_TYPE].busiest];

	if (devices->busiest && devices->sampled_share > 0 &&
	    devices->sampled_share < WELL_SAMPLED_SHARE)
		xt_caution(
			cautions, "partly-sampled",
			"Its devices were sampled for %.0f%% of the time. Sleep in the rest counts as plain sleep.",
			100 * devices->sampled_share);
}
