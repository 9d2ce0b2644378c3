MINUTES ?= 20

SOAK_PARTS := table host limits fuzz repeat
SOAK_CHOSEN = $(or $(ONLY),$(SOAK_PARTS))
# ONLY has chosen the parts, and must not choose among their tests too.
SOAK = $(MAKE) --no-print-directory ONLY=

SHELL_FILES += tests/soak/repeat

.PHONY: soak $(SOAK_PARTS:%=soak-%)

$(BUILD)/obj/tests/soak/ticker.o: private COMPILE += $(TRACED_INCLUDES)
$(BUILD)/obj/tests/soak/ticker.o tidy/tests/soak/ticker.c: $(TRACED_HEADERS)

$(BUILD)/lab/lab-ticker: $(BUILD)/obj/tests/soak/ticker.o $(BUILD)/libxentrail.a
	$(LINK) $(call libraries,xencall)

soak-table:
	@$(SOAK) test-lab LAB_MARKS=soak

soak-host:
	@tests/setup build check lab
	@$(AGAIN) lab-programs $(BUILD)/lab/lab-ticker
	@MINUTES='$(MINUTES)' SEED='$(SEED)' $(PYTEST) tests/soak/host

# The lab and tests/cli have helpers of the same name, so each half runs by itself.
soak-limits:
	@tests/setup build check lab
	@$(AGAIN) lab-programs $(BUILD)/fake-xentrail $(BUILD)/bench-repeat
	@PYTHONPATH=$(CURDIR)/tests/cli:$$PYTHONPATH $(PYTEST) -s tests/cli/test_limits.py \
		tests/soak/test_costly_limits.py
	@$(PYTEST) -s tests/soak/test_session_limit.py

soak-fuzz:
	@$(SOAK) fuzz SECONDS=300

soak-repeat:
	@tests/soak/repeat

soak:
	$(foreach name,$(filter-out $(SOAK_PARTS),$(SOAK_CHOSEN)), \
		$(error The soak has no part called $(name); there are: $(SOAK_PARTS)))
	@failed=; for part in $(SOAK_CHOSEN); do $(SOAK) soak-$$part || failed="$$failed $$part"; done; \
		[ -z "$$failed" ] || { echo "These parts of the soak failed:$$failed" >&2; exit 1; }
