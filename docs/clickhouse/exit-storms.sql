-- The seconds in which one guest left for Xen most often, with the commonest reason.
SELECT
    host,
    domain,
    max(called) AS name,
    max(id) AS uuid,
    toDateTime(second, 'UTC') AS began,
    sum(times) AS exits,
    argMax(reason, times) AS commonest_reason,
    max(times) AS of_that_reason
FROM
(
    SELECT
        host,
        recording,
        domain,
        max(domain_name) AS called,
        max(domain_uuid) AS id,
        toUInt32(intDiv(time_ns, 1000000000)) AS second,
        replaceAll(visitParamExtractRaw(fields, 'reason'), '"', '') AS reason,
        count() AS times
    FROM xentrail.events
    WHERE event = 'hvm.exit'
    GROUP BY host, recording, domain, second, reason
)
GROUP BY host, recording, domain, second
ORDER BY exits DESC, host, domain, second
LIMIT 20
