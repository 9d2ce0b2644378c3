/*
 * Plugins: analyses for `xentrail report`
 *
 * A plugin is a shared object NAME.so that defines `const struct xtp_plugin xentrail_plugin`. It
 * links to nothing of xentrail's, and calls it through run->api. It hears the events that it wants
 * and the stays of vCPUs, in time order, and then fills tables. It never prints: the host renders
 * text, JSON and CSV. All calls come from one thread.
 *
 * Times and durations are in ticks: cycles of one clock, whose rate may be unknown. Times count
 * from the start of the trace.
 *
 * Whatever the host hands out lasts until the plugin's report has been rendered, and is freed by
 * the host. A call that lacks memory gives NULL and fails the run; every call accepts that NULL.
 *
 * Within one XTP_VERSION, structures only grow at their ends. Those that a plugin has arrays of
 * never change.
 */
#ifndef XENTRAIL_PLUGIN_H
#define XENTRAIL_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XTP_VERSION 1

enum {
	XTP_IDLE = 0x7fff,   /* the idle domain, whose vCPU is the CPU's number */
	XTP_NOBODY = 0x8000, /* not known */
	XTP_NO_CPU = 0xffff,
	XTP_ALL_VCPUS = 0xffff,
	XTP_FIELDS = 8,
};

struct xtp_who {
	uint16_t host; /* from 0 */
	uint16_t domain;
	uint16_t vcpu;
	uint16_t reserved; /* 0 */
};

/* What a plugin hears */

struct xtp_want {
	const char *event;		/* a name or a glob. An event goes to the first that fits */
	const char *fields[XTP_FIELDS]; /* not nested ones */
};

/* One life of a guest's agent in a recording. After a reboot, the same name has another. */
struct xtp_node {
	const char *name;
	uint32_t place;	    /* among the trace's nodes */
	struct xtp_who who; /* its domain */
	uint64_t events;    /* these three are of the whole trace */
	uint64_t lost_events;
	uint64_t uncounted_gaps;
	const char *ending;   /* "stopped", "destroyed" and so on; or NULL */
	bool is_cut;	      /* its last events are missing */
	uint64_t whole_from;  /* before this it may not have begun, or overwrote events */
	uint64_t whole_to;    /* after this it may have ended */
	uint64_t clock_bound; /* the widest of its events' */
};

struct xtp_event {
	uint64_t time;
	const char *name; /* NULL if it has no description; "*" wants those too */
	uint32_t id;
	uint32_t want; /* the place of the want that it fits */
	struct xtp_who running;
	uint16_t cpu;
	/* It passes --filter. The others come too, since they may end what a chosen one began. */
	bool is_chosen;
	uint8_t present;	     /* a bit for each wanted field that it has */
	uint64_t values[XTP_FIELDS]; /* integers with their sign extended; 0 if absent */
	/* NULL for Xen's. A node's runs on its own vCPU, and its CPU may be XTP_NO_CPU. */
	const struct xtp_node *node;
	uint64_t clock_bound; /* by how much a node's time may be wrong */
};

enum xtp_state {
	XTP_RUNNING,
	XTP_RUNNABLE,
	XTP_BLOCKED,
	XTP_OFFLINE,
	XTP_UNKNOWN,
	XTP_STATES,
};

/*
 * A vCPU's time in one state. Each vCPU's stays cover the range with no hole, those of the idle
 * domain too. One is heard when it ends or, if only a later record establishes it, then.
 */
struct xtp_stay {
	struct xtp_who who;
	/* Where it ran; or else where it ran next, if that ends the stay; or else XTP_NO_CPU. */
	uint16_t cpu;
	enum xtp_state state;
	enum xtp_state before; /* XTP_UNKNOWN if no record began it */
	enum xtp_state after;  /* XTP_UNKNOWN if no record ended it */
	uint64_t from;	       /* these two lie within the range */
	uint64_t to;
	uint64_t began; /* it may be before the range */
	/*
	 * Where the record that ended it was logged, and who ran there; or XTP_NO_CPU and
	 * XTP_NOBODY. That vCPU woke this one, unless an interrupt did.
	 */
	struct xtp_who ended_by;
	uint16_t ending_cpu;
	bool is_absent;	      /* its domain did not exist, and its state is XTP_UNKNOWN */
	bool borders_absence; /* it begins as its domain is created, or ends as that is destroyed */
};

/* What a plugin can ask */

struct xtp_host {
	const char *name; /* or NULL */
	uint32_t cpu_count;
	const uint16_t *cpus; /* all that are known to be there, even if they logged nothing */
	bool lacks_cpus;      /* it is known that others were not traced */
	uint64_t whole_from;  /* before this, some CPU's records may be missing */
	/* The part of the range that its records span. With one host, that is all of it. */
	uint64_t from;
	uint64_t to;
	uint64_t whole_to; /* after this, some CPU's records may be missing */
	bool lists_cpus;   /* else there may be more, which logged nothing */
	uint32_t siblings; /* how many CPUs in a row switch together: 1 without core scheduling */
	uint64_t skew;	   /* the most by which CPUs' counters differed, which is corrected */
	bool is_still_skewed; /* by how much could not be measured, so lacks_cpus is set */
	uint64_t epoch_ns;    /* the time 0 on its wall clock, since 1970; or 0 */
	/* If its flight recorder was too small, the time that was asked and that held; or 0. */
	uint64_t keep_ns;
	uint64_t held_ns;
};

struct xtp_trace {
	uint64_t from; /* the range that is being reported */
	uint64_t to;
	uint32_t khz; /* ticks in a millisecond, or 0 */
	bool is_rate_estimated;
	uint32_t host_count;
	const struct xtp_host *const *hosts;
	uint64_t records; /* these three are of the whole trace */
	uint64_t lost_records;
	uint64_t uncounted_gaps;
	bool has_filter;
	bool is_interval;	/* the range is one of --interval's */
	struct xtp_who subject; /* of `xentrail why`; else XTP_NOBODY */
	uint32_t node_count;
	const struct xtp_node *const *nodes;
	uint32_t incomplete_captures; /* that lack their end; each is one of the uncounted gaps */
};

/* What a plugin gives back */

enum xtp_type {
	XTP_COUNT,    /* .number */
	XTP_ID,	      /* .number, shown with no commas */
	XTP_HEX,      /* .number, of up to 32 bits */
	XTP_ADDRESS,  /* .number; a string in JSON */
	XTP_BOOL,     /* .number */
	XTP_DURATION, /* .number of ticks, as an int64_t; KEY_ns and KEY_cycles in JSON */
	XTP_TIME,     /* likewise */
	XTP_SHARE,    /* .real, from 0 to 1 */
	XTP_REAL,     /* .real */
	XTP_TEXT,     /* .text, which is copied, and made safe where it is shown */
	XTP_HOST,     /* .who; left out of text when there is one host */
	/* .who; with the key "domain" it brings "host", "name" and "uuid", else KEY_name. */
	XTP_DOMAIN,
};

enum {
	XTP_KEY = 1, /* these columns tell a row from the others, in any trace */
	XTP_COMPARED =
		2,     /* `report compare` shows it. It should not depend on the trace's length */
	XTP_RANKS = 4, /* rows go by it, from the greatest, and text shows only the first */
	XTP_NOT_IN_TEXT = 8,
	XTP_ALIGNS_RIGHT = 16, /* as numbers do */
};

struct xtp_column {
	const char *key; /* in JSON and CSV; in capitals, the heading */
	enum xtp_type type;
	uint32_t flags;
};

/* A zeroed cell is not known: null in JSON. */
struct xtp_cell {
	bool is_known;
	struct xtp_who who;
	uint64_t number;
	double real; /* of a duration: if not 0, its share of something, for text */
	uint64_t ns; /* of a duration: if not 0, instead of converting the ticks */
	const char *text;
};

enum xtp_shape {
	XTP_ROWS,      /* in JSON, a list of objects under the table's name */
	XTP_FACTS,     /* one row, whose keys stand beside the tables' names */
	XTP_INTERVALS, /* rows that have the columns "start" and "duration" */
	XTP_BUCKETS,   /* filled by add_buckets(); the host adds "from", "to" and "count" */
	XTP_LIST,      /* rows of one column; in JSON, a list of its values */
};

struct xtp_layout {
	const char *name;  /* NULL leaves the table out of JSON and CSV */
	const char *title; /* NULL leaves the table out of text */
	enum xtp_shape shape;
	const struct xtp_column *columns; /* it ends with a zeroed one */
};

struct xtp_totals {
	uint64_t count;
	uint64_t sum;
	uint64_t least;
	uint64_t most;
};

struct xtp_run;
struct xtp_table;
struct xtp_map;
struct xtp_histogram;

#define XTP_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

struct xtp_api {
	size_t size; /* of this structure, in the host */

	/* While an event is being heard: the name of a wanted field's value, or a string field. */
	const char *(*label)(struct xtp_run *run, unsigned int field);
	/* Whether --filter chooses a vCPU. */
	bool (*is_chosen)(struct xtp_run *run, struct xtp_who who);
	/*
	 * What the capture says of a domain, such as "name", "cap" or "affinity"; or NULL. With
	 * "crash." before it, a key is of the domain's crash, as `info --json` has it, and with
	 * "host.", of its host.
	 */
	const char *(*describe)(struct xtp_run *run, struct xtp_who who, const char *key);
	/* "name+0x1f", by --symbols; or NULL. */
	const char *(*symbol)(struct xtp_run *run, struct xtp_who who, uint64_t address);
	/* The value of --set KEY=VALUE, or NULL. */
	const char *(*option)(struct xtp_run *run, const char *key);
	/* Whether the trace has any record of a class, as `record -e` names it. */
	bool (*has_class)(struct xtp_run *run, const char *name);

	void *(*allocate)(struct xtp_run *run, size_t bytes); /* zeroed */

	/* From two numbers to a zeroed value that stays where it is. It holds @most entries. */
	struct xtp_map *(*new_map)(struct xtp_run *run, size_t value_bytes, size_t most);
	/* It adds the entry if it is new. NULL if the map is full, and the host then says so. */
	void *(*find)(struct xtp_map *map, uint64_t first, uint64_t second);
	/* Entries in the order of their keys, from place 0 until NULL. @keys may be NULL. */
	void *(*entry)(struct xtp_map *map, size_t place, uint64_t keys[2]);

	/* Of durations. Its totals are exact, and a percentile, by count, is within 1.6%. */
	struct xtp_histogram *(*new_histogram)(struct xtp_run *run);
	void (*add_sample)(struct xtp_histogram *histogram, uint64_t ticks);
	struct xtp_totals (*totals)(const struct xtp_histogram *histogram);
	uint64_t (*percentile)(const struct xtp_histogram *histogram, double percent);

	/* It borrows @layout. A row has a cell for each column. */
	struct xtp_table *(*add_table)(struct xtp_run *run, const struct xtp_layout *layout);
	void (*add_row)(struct xtp_table *table, const struct xtp_cell *cells);
	void (*add_buckets)(struct xtp_table *table, const struct xtp_cell *cells,
			    const struct xtp_histogram *histogram);

	/* A table of a plugin that this one needs, or NULL. */
	const struct xtp_table *(*find_table)(struct xtp_run *run, const char *plugin,
					      const char *name);
	size_t (*count_rows)(const struct xtp_table *table);
	struct xtp_cell (*cell)(const struct xtp_table *table, size_t row, const char *key);

	/* A line of text, in its place among the tables. JSON lists them as "text". */
	XTP_PRINTF(2) void (*say)(struct xtp_run *run, const char *format, ...);
	/* A cell as text shows it, for such a line. */
	const char *(*spell)(struct xtp_run *run, enum xtp_type type, struct xtp_cell cell);
	/* To stderr: what the report could not know. The tag is for scripts to match. */
	XTP_PRINTF(3) void (*note)(struct xtp_run *run, const char *tag, const char *format, ...);
	/* The command fails with this message. */
	XTP_PRINTF(3) void (*fail)(struct xtp_run *run, const char *tag, const char *format, ...);

	/* When any of a domain's vCPUs last changed its state, in the whole trace; or 0. */
	uint64_t (*last_change)(struct xtp_run *run, struct xtp_who who);
	/*
	 * A value of one of a host's describing records, which docs/formats.md lists; or NULL.
	 * Places count from 0, and "kind" is NULL only after the last.
	 */
	const char *(*item)(struct xtp_run *run, uint16_t host, size_t place, const char *key);
};

/* One plugin's work on one range. With --interval, each interval has a new one. */
struct xtp_run {
	const struct xtp_api *api;
	const struct xtp_trace *trace;
	void *state;   /* zeroed at first */
	bool is_shown; /* it was asked for, and not only needed by another */
};

struct xtp_plugin {
	uint32_t version; /* XTP_VERSION */
	uint32_t size;	  /* sizeof(struct xtp_plugin) */
	const char *name;
	const char *summary; /* one line, for `report --list` */
	size_t state_bytes;
	/* Each of the rest may be NULL. */
	const char *const *needs;     /* plugins that report before it; it ends with NULL */
	const struct xtp_want *wants; /* it ends with a zeroed one */

	void (*begin)(struct xtp_run *run);
	void (*event)(struct xtp_run *run, const struct xtp_event *event);
	void (*stay)(struct xtp_run *run, const struct xtp_stay *stay);
	/* A CPU's records are missing from now on, or no longer. Pair no events across that. */
	void (*gap)(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time, bool begins);
	/* No CPU of the host logs anything from now until @to, which is 1 ms or more. */
	void (*silence)(struct xtp_run *run, uint16_t host, uint64_t from, uint64_t to);
	void (*report)(struct xtp_run *run);
	/* For what it did not get from the host. It is called whenever begin was. */
	void (*end)(struct xtp_run *run);
	/*
	 * It is content if events other than the scheduler's are in order only on each CPU. Those
	 * of one vCPU are then in order too, and so with its stays that are running. It is much
	 * quicker.
	 */
	bool takes_cpu_order;
	/*
	 * As gap, for one of a node's vCPUs, or with XTP_ALL_VCPUS for all. Some of its events may
	 * come meanwhile.
	 */
	void (*node_gap)(struct xtp_run *run, const struct xtp_node *node, uint16_t vcpu,
			 uint64_t time, bool begins);
	/* Although it wants nodes' events, its range is only the time that Xen was recorded. */
	bool keeps_to_xen;
	/*
	 * A vCPU is in a state from now on: a stay that has no length yet. As a range begins, it
	 * hears of all that go on into it. A state that only a later record establishes comes only
	 * as a stay.
	 */
	void (*enter)(struct xtp_run *run, const struct xtp_stay *stay);
};

extern const struct xtp_plugin xentrail_plugin;

static inline struct xtp_cell xtp_number(uint64_t number)
{
	struct xtp_cell cell = { true, { 0, 0, 0, 0 }, number, 0, 0, NULL };

	return cell;
}

static inline struct xtp_cell xtp_real(double real)
{
	struct xtp_cell cell = { true, { 0, 0, 0, 0 }, 0, real, 0, NULL };

	return cell;
}

/* Not known if @whole is 0. */
static inline struct xtp_cell xtp_share(double part, double whole)
{
	struct xtp_cell cell = { whole != 0, { 0, 0, 0, 0 }, 0, whole != 0 ? part / whole : 0, 0,
				 NULL };

	return cell;
}

static inline struct xtp_cell xtp_text(const char *text)
{
	struct xtp_cell cell = { text != NULL, { 0, 0, 0, 0 }, 0, 0, 0, text };

	return cell;
}

static inline struct xtp_cell xtp_domain(struct xtp_who who)
{
	struct xtp_cell cell = { true, who, 0, 0, 0, NULL };

	return cell;
}

static inline uint64_t xtp_host_ticks(const struct xtp_trace *trace, uint16_t host)
{
	return trace->hosts[host]->to - trace->hosts[host]->from;
}

/* Keys for a map, which order entries by host, domain and vCPU. */
static inline uint64_t xtp_vcpu_key(struct xtp_who who)
{
	return (uint64_t)who.host << 32 | (uint64_t)who.domain << 16 | who.vcpu;
}

static inline uint64_t xtp_domain_key(struct xtp_who who)
{
	return xtp_vcpu_key(who) - who.vcpu;
}

static inline struct xtp_who xtp_who_of_key(uint64_t key)
{
	struct xtp_who who = { (uint16_t)(key >> 32), (uint16_t)(key >> 16), (uint16_t)key, 0 };

	return who;
}

#ifdef __cplusplus
}
#endif

#endif
