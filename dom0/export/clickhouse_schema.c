/*
 * RowBinary names no columns, so other columns need a table of another name.
 *
 * Of two rows for one event, that which knows its domain stays.
 *
 * Each capture cuts stretches at its own ends, so keys cannot tell that two are parts of one. The
 * view joins those of one vCPU and state that overlap. With their starts and their ends sorted
 * apart, a joined stretch begins wherever a start comes after the end before it.
 */
const char xt_clickhouse_schema[] =
	"CREATE DATABASE IF NOT EXISTS xentrail;\n"

	"CREATE TABLE IF NOT EXISTS xentrail.events_v2 (\n"
	"    day Date, recording UInt64, host String, stamp UInt64, digest UInt64, serial UInt64,\n"
	"    time_ns UInt64, node String, cpu Int32, domain Int32, domain_name String,\n"
	"    domain_uuid String, vcpu Int32, event String, fields String,\n"
	"    has_domain UInt8 MATERIALIZED domain >= 0\n"
	") ENGINE = ReplacingMergeTree(has_domain) PARTITION BY toYYYYMM(day)\n"
	"ORDER BY (recording, stamp, digest);\n"

	"CREATE TABLE IF NOT EXISTS xentrail.runstates_v2 (\n"
	"    day Date, recording UInt64, host String, domain Int32, domain_name String,\n"
	"    domain_uuid String, vcpu Int32, state String, start_tsc UInt64, start_ns UInt64,\n"
	"    duration_ns UInt64, duration_cycles UInt64\n"
	") ENGINE = ReplacingMergeTree(duration_cycles) PARTITION BY toYYYYMM(day)\n"
	"ORDER BY (recording, domain, vcpu, state, start_tsc);\n"

	"DROP TABLE IF EXISTS xentrail.events;\n"
	"CREATE VIEW xentrail.events AS\n"
	"SELECT day, host, recording, serial, time_ns, node, cpu, domain, domain_name, domain_uuid,\n"
	"    vcpu, event, fields\n"
	"FROM xentrail.events_v2 FINAL;\n"

	"DROP TABLE IF EXISTS xentrail.runstates;\n"
	"CREATE VIEW xentrail.runstates AS\n"
	"SELECT toDate(toDateTime(intDiv(start_ns, 1000000000)), 'UTC') AS day, last_host AS host,\n"
	"    recording, domain, last_name AS domain_name, uuid AS domain_uuid, vcpu, state, start_ns,\n"
	"    toUInt64(round(duration_cycles * ns_per_cycle)) AS duration_ns,\n"
	"    toUInt64(to_tsc - from_tsc) AS duration_cycles\n"
	"FROM (\n"
	"    SELECT recording, domain, domain_uuid AS uuid, vcpu, state,\n"
	"        argMax(host, start_tsc) AS last_host, argMax(domain_name, start_tsc) AS last_name,\n"
	"        sum(duration_ns) / greatest(sum(duration_cycles), 1) AS ns_per_cycle,\n"
	"        arraySort(groupArray(start_tsc)) AS starts,\n"
	"        arraySort((ns, tsc) -> tsc, groupArray(start_ns), groupArray(start_tsc)) AS times,\n"
	"        arraySort(groupArray(start_tsc + duration_cycles)) AS ends,\n"
	"        arrayMap((tsc, before, place) -> place = 1 OR tsc > before,\n"
	"            starts, arrayPushFront(arrayPopBack(ends), 0), arrayEnumerate(starts)) AS opens,\n"
	"        arrayFilter((tsc, kept) -> kept, starts, opens) AS from_tscs,\n"
	"        arrayFilter((ns, kept) -> kept, times, opens) AS from_times,\n"
	"        arrayFilter((tsc, kept) -> kept, ends, arrayPushBack(arrayPopFront(opens), 1)) AS to_tscs\n"
	"    FROM xentrail.runstates_v2\n"
	"    GROUP BY recording, domain, uuid, vcpu, state\n"
	")\n"
	"ARRAY JOIN from_tscs AS from_tsc, from_times AS start_ns, to_tscs AS to_tsc;\n";
