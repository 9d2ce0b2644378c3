export FUZZ_CC ?= clang-14
SECONDS ?= 30

FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
ifneq ($(XEN),1)
# These link with none of Xen's libraries, but need a header of Xen or libsodium.
FUZZ_TARGETS := $(filter-out wire chunks devices,$(FUZZ_TARGETS))
endif
FUZZ_CHOSEN = $(or $(ONLY),$(FUZZ_TARGETS))
FUZZ_SUBJECTS := $(FORMATS) $(DESCRIBING) $(GEN) $(COLLECT) $(READING) dom0/ringd/control.c \
	$(call cli,console) tests/fuzz/support/checks.c
FUZZ_SUBJECTS += dom0/session/list.c dom0/session/daemon/proto.c
FUZZ_SUBJECTS += guest-agent/agent/config.c
FUZZ_LIBRARIES = $(call libraries,jansson libzstd zlib libelf) -ldl -lm
SEED_PROGRAMS := $(FUZZ_TARGETS:%=$(BUILD)/seeded/%)

FUZZING := BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) \
	CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer'
FUZZ_LIMITS = -max_total_time=$(SECONDS) -timeout=10 -rss_limit_mb=2048 -max_len=8192
# A header of zstd or xz may ask for a window of up to 4 GiB, of which little is touched.
$(addprefix run-fuzzer/,capture file_order index packed recording reports): \
	FUZZ_LIMITS += -malloc_limit_mb=4200

.PHONY: fuzz

# It brings its own guests, and so needs none of Xen's libraries.
$(BUILD)/fuzzers/wire $(BUILD)/seeded/wire: $(call objects,$(WIRE) $(ARCHIVING) $(patsubst %,dom0/session/agents/%.c,\
	ratelimit agent_conn agent_protocol agent_clock agent_pull cpuid_marks tail_cache))

$(BUILD)/fuzzers/chunks $(BUILD)/seeded/chunks: $(call objects,formats/xenstore/chunks.c)
$(BUILD)/fuzzers/chunks $(BUILD)/seeded/chunks: FUZZ_LIBRARIES += $(call libraries,libsodium)

$(BUILD)/fuzzers/devices $(BUILD)/seeded/devices: $(call objects,$(SAMPLER) $(DISCOVERY))

$(BUILD)/fuzzers/gdb $(BUILD)/seeded/gdb: $(call objects,$(GDB_STUB))

$(BUILD)/fuzzers/pool $(BUILD)/seeded/pool: $(call objects,$(patsubst %,dom0/session/pool/%.c,ssh_channel copy store))

$(BUILD)/fuzzers/core $(BUILD)/seeded/core: $(call objects,$(VMCORE))

$(BUILD)/fuzzers/lane $(BUILD)/seeded/lane: \
	$(call objects,guest-agent/lib/ring_writer.c guest-agent/sources/programs/cpu_buffer_reader.c)

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(call objects,$(FUZZ_SUBJECTS))
	$(LINK) -fsanitize=fuzzer $(FUZZ_LIBRARIES)

$(BUILD)/seeded/%: $(BUILD)/obj/tests/fuzz/%.o \
		$(call objects,$(FUZZ_SUBJECTS) tests/fuzz/support/run_seeds.c)
	$(LINK) $(FUZZ_LIBRARIES)

# New inputs go to the first folder, so the seeds stay as they are.
run-fuzzer/%: $(BUILD)/fuzzers/%
	@mkdir -p $(BUILD)/corpus/$* $(BUILD)/crashes $(BUILD)/logs $(BUILD)/tmp
	@TMPDIR=$(BUILD)/tmp $< $(FUZZ_LIMITS) -artifact_prefix=$(BUILD)/crashes/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/dictionaries/$*)) \
		$(BUILD)/corpus/$* tests/fuzz/seeds/$* >$(BUILD)/logs/$* 2>&1 || \
		{ tail -n 60 $(BUILD)/logs/$*; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/logs/$*)"

fuzz:
	$(foreach name,$(filter-out $(FUZZ_TARGETS),$(FUZZ_CHOSEN)), \
		$(error No fuzz target is called $(name); there are: $(FUZZ_TARGETS)))
	@tests/setup build fuzz
	@$(AGAIN) $(FUZZING) $(FUZZ_CHOSEN:%=$(BUILD)/fuzz/fuzzers/%)
	@$(MAKE) --no-print-directory -s -k $(FUZZING) $(FUZZ_CHOSEN:%=run-fuzzer/%)
