-- Copies the rows of events_v1 and runstates_v1 into today's tables. Running it again adds nothing.
-- The old rows lack the host's counter. They get one of 32 GHz, on which no two of them overlap.
INSERT INTO xentrail.events_v2
SELECT day, recording, host, serial AS stamp, 0 AS digest, serial, time_ns, node, cpu, domain,
    domain_name, domain_uuid, vcpu, event, fields
FROM xentrail.events_v1 FINAL;

INSERT INTO xentrail.runstates_v2
SELECT day, recording, host, domain, domain_name, domain_uuid, vcpu, state,
    bitShiftLeft(start_ns, 5) AS start_tsc, start_ns, duration_ns, duration_cycles
FROM xentrail.runstates_v1 FINAL;
