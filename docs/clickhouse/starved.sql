-- The guests that waited for the greatest share of the time that they wanted a CPU.
-- One that migrated is one row. A capture that has no UUIDs gives a row for each host.
SELECT
    if(domain != 0 AND domain_uuid != '', domain_uuid, concat(host, '/', toString(domain))) AS guest,
    argMax(domain_name, start_ns) AS name,
    arraySort(groupUniqArray(host)) AS hosts,
    sumIf(duration_ns, state = 'runnable') AS waited_ns,
    sumIf(duration_ns, state = 'running') AS ran_ns,
    round(waited_ns / (waited_ns + ran_ns), 4) AS waited_share,
    maxIf(duration_ns, state = 'runnable') AS worst_wait_ns
FROM xentrail.runstates
GROUP BY guest
HAVING waited_ns > 0
ORDER BY waited_share DESC, guest
LIMIT 20
