-- The guests that ran most while others waited. Time is cut into slots of 100 ms. In each, a
-- host's domains share the blame for the others' waiting, in proportion to how long they ran.
-- It is an estimate: it does not know who could have had which CPU.
SELECT
    use.1 AS guest,
    max(use.2) AS name,
    arraySort(groupUniqArray(host)) AS hosts,
    toUInt64(round(sum((all_waited_ns - use.4) * (use.3 / all_ran_ns)))) AS blamed_ns,
    sum(use.3) AS ran_ns
FROM
(
    SELECT
        host,
        sum(ran) AS all_ran_ns,
        sum(waited) AS all_waited_ns,
        groupArray((who, called, ran, waited)) AS uses
    FROM
    (
        SELECT
            host,
            recording,
            slot,
            who,
            max(domain_name) AS called,
            sumIf(within_ns, state = 'running') AS ran,
            sumIf(within_ns, state = 'runnable') AS waited
        FROM
        (
            SELECT
                host,
                recording,
                domain_name,
                state,
                if(domain != 0 AND domain_uuid != '', domain_uuid,
                   concat(host, '/', toString(domain))) AS who,
                intDiv(start_ns, 100000000) AS first_slot,
                start_ns + duration_ns AS end_ns,
                first_slot + arrayJoin(range(toUInt64(intDiv(end_ns, 100000000) - first_slot + 1))) AS slot,
                least(end_ns, (slot + 1) * 100000000) - greatest(start_ns, slot * 100000000) AS within_ns
            FROM xentrail.runstates
            WHERE state IN ('running', 'runnable')
        )
        GROUP BY host, recording, slot, who
    )
    GROUP BY host, recording, slot
    HAVING all_ran_ns > 0
)
ARRAY JOIN uses AS use
GROUP BY guest
HAVING blamed_ns > 0
ORDER BY blamed_ns DESC, guest
LIMIT 20
