/*
 * `why`: all of each guest's time, divided into causes, and the verdict that follows
 *
 * accounts.c charges stays to causes, with waits.c and sleeps.c for those off a CPU, and handlers.c
 * for what VM exits add. lives.c finds crashes and restarts. verdict.c judges the sums, and text.c
 * and why.c give the answer. docs/why.md has the rules.
 */
#pragma once

#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/cautions.h"
#include "dom0/analysis/reports/cpu_history.h"
#include "dom0/analysis/reports/devices.h"
#include "dom0/analysis/reports/offline.h"
#include "dom0/analysis/reports/phrases.h"
#include "dom0/analysis/reports/why/load.h"
#include "dom0/analysis/reports/worst.h"

/* Less than this would be shown as 0%. */
#define XT_MIN_SHOWN_SHARE 0.005

enum {
	XT_WHY_STALLS = 10,
	XT_WHY_DELAYS = 8,
	XT_BUG_CHECK_WORDS = 5,
};

/* The time of one of a guest's vCPUs, through all its domains. */
struct xt_why_account {
	struct xt_why_account *next;
	uint16_t number;
	bool is_listed;
	uint64_t causes[XT_CAUSES];
	uint64_t states[XTP_STATES];
	/* Waits after a scheduler that the trace does not name had left its CPU idle instead. */
	uint64_t withheld;
	/* Of its time blocked, whatever cause that has so far. */
	uint64_t device_sleep[XT_DEVICE_TYPES];
};

/* Ticks for which something is responsible: a domain, an exit's reason, or a port. */
struct xt_why_part {
	struct xt_why_part *next;
	uint64_t key;
	uint64_t ticks;
	bool is_listed;
	/* Of an exit's reason. */
	const char *name;
	uint8_t kind;
};

enum xt_why_list {
	XT_RAN_INSTEAD,	    /* by domain */
	XT_BACKENDS,	    /* by domain: whose own waits kept it asleep */
	XT_BACKEND_HOLDERS, /* by domain: who ran instead of those */
	XT_EXIT_COSTS,	    /* by reason */
	XT_ACCESS_COSTS,    /* by port, MSR or address */
	XT_DEVICE_ACCESSES, /* likewise: what its device model was asked for */
	XT_WHY_LISTS,
};

/* A guest's devices of one type. */
struct xt_why_devices {
	const struct xt_sampled_device *busiest; /* these two are NULL if it has none */
	const struct xt_sampled_device *most_stuck;
	double sampled_share; /* of the time */
	bool is_examined;
	bool has_bad_ring;
};

/* The domains of one host that have one UUID. */
struct xt_why_guest {
	struct xt_why_domain *domains; /* the last that was met comes first */
	struct xt_why_account *accounts;
	uint64_t vcpus;
	bool is_asked; /* the user asked about it; else only its effect on others is followed */
	bool has_exits;
	bool ran_out_of_budget; /* RTDS's records say so */
	bool has_asked;		/* it may have made a request of a backend or device model */
	uint64_t withheld_waits;
	uint64_t beside_idle;
	enum xt_confinement confinement; /* of the vCPU that was last pinned */
	struct xt_why_part *lists[XT_WHY_LISTS];
	struct xt_stall stalls[XT_WHY_STALLS];
	size_t stall_count;
	/* The longest time offline whose cause is not known. It is open if it never ended. */
	struct xt_stall unexplained;
	struct xt_worst worst;
	struct xt_why_devices devices[XT_DEVICE_TYPES]; /* once it is judged */
};

static inline const struct xt_why_devices *xt_why_find_devices(const struct xt_why_guest *guest,
							       enum xt_cause cause)
{
	return &guest->devices[cause == XT_DISK ? XT_DISK_TYPE : XT_NETWORK_TYPE];
}

enum xt_domain_ending {
	XT_LIVES,
	XT_POWERED_OFF,
	XT_REPLACED, /* nothing says how it ended, but another domain took its place */
	XT_SUSPENDED,
	XT_REBOOTED,
	XT_SOFT_RESET,
	XT_TRIPLE_FAULTED,
	XT_WATCHDOG,
	XT_CRASHED,
};

struct xt_why_domain {
	struct xtp_who who;
	struct xt_why_guest *guest;
	struct xt_why_domain *next; /* of that guest */
	struct xt_domain_clues clues;
	struct xt_why_vcpu *vcpus;
	struct xt_why_vcpu *last_woken; /* by a backend; or NULL */
	bool has_budget;		/* its scheduler gives it a budget or a slot */
	bool is_unlimited;		/* its scheduler is known, and does not */
	bool was_capped;
	bool is_backend;
	uint32_t waiting; /* its vCPUs that wait for a CPU */
	uint64_t spin_ticks;
	uint32_t running;
	/* The last time that none of its vCPUs ran. It ends at UINT64_MAX while that lasts. */
	uint64_t stopped_from;
	uint64_t stopped_to;
	/* The last two of its vCPUs that went offline with no I/O in sight, the latest first. */
	struct xt_why_departure {
		const struct xt_why_vcpu *vcpu;
		uint64_t time;
	} departures[2];

	bool has_run;
	bool was_created;
	bool has_existed;  /* at some time in the range */
	bool went_offline; /* as it last left a CPU */
	bool is_out_of_sight;
	uint64_t first_awake;
	uint64_t absent_from;	      /* or 0 */
	enum xt_domain_ending ending; /* the gravest that a record shows */
	uint64_t ending_time;
	bool has_bug_check;
	uint64_t bug_check[XT_BUG_CHECK_WORDS];
};

static inline bool xt_why_guest_has(const struct xt_why_guest *guest, struct xtp_who who)
{
	const struct xt_why_domain *domain = guest->domains;

	while (domain && xtp_domain_key(domain->who) != xtp_domain_key(who))
		domain = domain->next;
	return domain;
}

/* The time that a wait was for a CPU that others held. */
struct xt_why_delay {
	uint64_t from;
	uint64_t to;
	uint64_t ticks;
	uint16_t holder; /* for most of it; or XTP_NOBODY */
};

struct xt_why_vcpu {
	struct xtp_who who;
	struct xt_why_domain *domain;
	struct xt_why_account *account; /* NULL unless it is asked about */
	struct xt_allowed *allowed;
	enum xtp_state state; /* as it has entered */
	uint16_t cpu;	      /* on which it last ran; or XTP_NO_CPU */
	struct xt_stall stall;
	uint64_t stall_cause_ticks;
	struct xt_why_vcpu *next;	  /* of its domain */
	struct xt_why_vcpu *next_of_host; /* of those that have an account */

	/* Time blocked: since the last period of samples, and in it but not yet charged to a
	 * device. */
	uint64_t new_sleep;
	uint64_t period_sleep;
	uint64_t sleep_counted_time;

	/* Of its present wait. */
	bool is_marked;
	struct xt_load_mark mark;
	uint64_t spin_mark;
	bool left_cpu_idle;
	bool is_out_of_budget;

	/* As a backend. */
	struct xt_why_delay delays[XT_WHY_DELAYS]; /* a ring of its latest */
	uint64_t delay_count;
	uint64_t delay_ticks;	      /* of all that it has had */
	uint64_t awake_since;	      /* when it last stopped being blocked */
	struct xt_why_vcpu *woken_by; /* for its present wait */

	/* As a frontend, since a backend last woke it. */
	struct xt_why_vcpu *woke; /* or NULL */
	struct xt_why_delay request_delay;
	const struct xt_why_vcpu *device_model; /* that last answered it; or NULL */
	uint64_t delay_mark;			/* its delay_ticks as this one last left a CPU */
	uint64_t slept;
	bool has_just_woken; /* since it last began to run */
	bool was_put_to_sleep;

	struct xt_why_exit {
		bool is_open;
		bool is_hypercall;
		bool is_io;
		bool is_pause;
		bool is_spinning; /* its last exit but for interrupts was a PAUSE */
		uint64_t since;
		uint64_t ticks;
		struct xt_why_part *reason;
		uint64_t access; /* or 0 */
		uint64_t spin_rip;
		uint64_t spin_since;
	} exit;
	/* Of its present stay of running. */
	uint64_t xen_ticks;
	uint64_t spin_ticks;
};

static inline void xt_why_count_sleep(struct xt_why_vcpu *vcpu, uint64_t time)
{
	if (vcpu->state == XTP_BLOCKED)
		vcpu->new_sleep += xt_excess(time, vcpu->sleep_counted_time);
	vcpu->sleep_counted_time = xt_larger(time, vcpu->sleep_counted_time);
}

static inline void xt_why_add_delay(struct xt_why_vcpu *vcpu, struct xt_why_delay delay)
{
	vcpu->delays[vcpu->delay_count++ % XT_WHY_DELAYS] = delay;
	vcpu->delay_ticks += delay.ticks;
}

static inline const struct xt_why_delay *xt_why_last_delay(const struct xt_why_vcpu *vcpu)
{
	return &vcpu->delays[(vcpu->delay_count - 1) % XT_WHY_DELAYS];
}

struct xt_why_host {
	struct xt_load load;
	struct xt_turns turns;
	struct xt_silence silence;
	struct xt_why_vcpu *preempted; /* by the last record */
	struct xt_why_vcpu *asked_vcpus;
	uint64_t period_end;  /* of the last samples */
	bool is_measured;     /* the rest is filled in */
	uint32_t unseen_cpus; /* of which less than half is known */
	struct xtp_cell busy_share;
};

struct xt_why {
	struct xt_why_host *hosts;
	struct xt_cached_map vcpus;
	struct xt_cached_map parts;
	struct xtp_map *domains;
	struct xtp_map *guests;
	struct xtp_map *accounts;
	struct xt_sampled_devices devices;
	struct xt_why_guest *subject; /* NULL if all are asked about */
};

/* accounts.c */
void xt_why_begin(struct xtp_run *run);
void xt_why_on_entry(struct xtp_run *run, const struct xtp_stay *stay);
void xt_why_on_stay(struct xtp_run *run, const struct xtp_stay *stay);
void xt_why_finish(struct xtp_run *run);
/* Each of these may give NULL. */
struct xt_why_domain *xt_why_find_domain(struct xtp_run *run, struct xtp_who who);
struct xt_why_vcpu *xt_why_find_vcpu(struct xtp_run *run, struct xtp_who who);
struct xt_why_part *xt_why_add_part(struct xtp_run *run, struct xt_why_guest *guest,
				    enum xt_why_list list, uint64_t key, uint64_t ticks);
const struct xt_why_part *xt_why_find_largest(const struct xt_why_part *list);

/* waits.c and sleeps.c: each adds the stay's ticks to @causes. */
void xt_why_divide_sleep(struct xtp_run *run, struct xt_why_vcpu *vcpu, const struct xtp_stay *stay,
			 uint64_t causes[XT_CAUSES]);
void xt_why_divide_wait(struct xtp_run *run, struct xt_why_vcpu *vcpu, const struct xtp_stay *stay,
			uint64_t causes[XT_CAUSES]);

/* handlers.c */
enum xt_access {
	XT_ACCESS_PORT = 1,
	XT_ACCESS_MSR,
	XT_ACCESS_MEMORY,
	XT_ACCESS_KIND_SHIFT = 56, /* an access is its kind, above the number or address */
};

static inline uint64_t xt_access_number(uint64_t access)
{
	return access & (((uint64_t)1 << XT_ACCESS_KIND_SHIFT) - 1);
}

extern const struct xtp_want xt_why_wants[];
void xt_why_on_event(struct xtp_run *run, const struct xtp_event *event);
/* Count its open exit's time up to @time, at which it stops running or the exit ends. */
void xt_why_settle_exit(struct xt_why_vcpu *vcpu, uint64_t time);

/* lives.c */
struct xt_why_life {
	enum xt_domain_ending ending;
	const struct xt_why_domain *domain;    /* that ended, or NULL */
	const struct xt_why_domain *successor; /* on any host, or NULL */
	bool has_time;
	bool is_saved; /* the trace is the crash file of this ending */
	uint64_t time;
	uint64_t count; /* of such endings */
	uint64_t down;	/* until the successor ran */
};

enum xt_domain_ending xt_why_parse_ending(const char *reason);
bool xt_why_has_crash_verdict(struct xtp_run *run, const struct xt_why_domain *domain,
			      const char *verdict);
/* The UUID of its guest, or NULL. */
const char *xt_why_find_uuid(struct xtp_run *run, struct xtp_who who);
/* Of two endings of one gravity: that of a crash file comes first, and one without a time last. */
static inline int xt_why_weigh_evidence(const struct xt_why_life *life)
{
	return 2 * life->is_saved + life->has_time;
}

/* The guest's gravest ending in the range; of those, the best known, and then the earliest. */
struct xt_why_life xt_why_find_life(struct xtp_run *run, const struct xt_why_guest *guest);

/* verdict.c */
enum xt_verdict_kind {
	XT_VERDICT_ASLEEP,
	XT_VERDICT_SERVED,
	XT_VERDICT_UNKNOWN,
	XT_VERDICT_CAUSE,
	XT_VERDICT_RESTARTED,
	XT_VERDICT_CRASHED,
};

struct xt_verdict {
	const struct xt_why_guest *guest;
	struct xtp_who who; /* the domain that stands for it */
	enum xt_verdict_kind kind;
	enum xt_cause cause;
	const struct xt_stall *stall; /* if one leads the answer */
	enum xt_cause steady_cause;
	const struct xt_why_account *worst; /* the vCPU that lost most to that */
	const struct xt_stall *unexplained; /* or NULL */
	struct xt_why_life life;
	const struct xt_why_domain *vanished; /* it went offline, and nothing says why; or NULL */

	uint64_t length;	/* of its host's part of the range */
	uint64_t outside_ticks; /* the rest of the range */
	uint64_t causes[XT_CAUSES];
	uint64_t states[XTP_STATES];
	double known_share; /* of the time that it existed, for the vCPU of which most is known */
	double lost_share;  /* of the length, by the vCPU that lost most */
	uint32_t unseen_cpus;
	struct xtp_cell busy_share;
};

struct xt_verdict xt_why_judge(struct xtp_run *run, struct xt_why_guest *guest);
const char *xt_verdict_word(const struct xt_verdict *verdict);

/* devices.c */
void xt_why_on_sample(struct xtp_run *run, const struct xtp_event *event, enum xt_device_want want);
void xt_why_settle_devices(struct xtp_run *run, struct xt_why_guest *guest);
void xt_why_note_sampled_share(struct xt_cautions *cautions, const struct xt_why_guest *guest);
/* These three are for a verdict whose cause is a device. The second needs that to be steady. */
const char *xt_why_format_device(struct xtp_run *run, const struct xt_verdict *verdict);
const char *xt_why_format_device_wait(struct xtp_run *run, const struct xt_verdict *verdict);
void xt_why_describe_device(struct xtp_run *run, const struct xt_verdict *verdict);

/* text.c */
const char *xt_why_format_verdict(struct xtp_run *run, const struct xt_verdict *verdict);
const char *xt_why_format_cause(enum xt_cause cause);
void xt_why_report_next_step(struct xtp_run *run, const struct xt_verdict *verdict);

/* waiters.c: the table "kept_waiting", and its first lines as text, if the trace has nodes. */
void xt_why_report_waiters(struct xtp_run *run, const struct xt_why_guest *guest, uint64_t waited);

/* c_states.c */
void xt_why_describe_c_states(struct xtp_run *run, const struct xt_verdict *verdict);

/* evidence.c */
void xt_why_report_evidence(struct xtp_run *run, const struct xt_verdict *verdict);
