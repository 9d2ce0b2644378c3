# Programs with tracepoints, in build/programs.
TRACED := $(BUILD)/programs
TRACED_HEADERS := $(patsubst tests/programs/%.xml,$(TRACED)/%.h,$(wildcard tests/programs/*.xml))
# A cross build names one that runs on the building machine.
HEADER_GEN ?= $(BUILD)/xentrail-gen
TRACED_INCLUDES := -I$(TRACED) -Iguest-agent/lib/include
TRACED_PROGRAMS := $(addprefix $(TRACED)/,shop drill host tally plugin-shared.so plugin-static.so)
WITH_SHARED_LIBRARY = -L$(BUILD) -lxentrail -Wl,-rpath,'$(abspath $(BUILD))'

$(TRACED)/%.h: tests/programs/%.xml $(HEADER_GEN)
	@mkdir -p $(@D)
	$(HEADER_GEN) header $< >$@

$(BUILD)/obj/tests/programs/%.o: tests/programs/%.c $(BUILD)/compile-command | $(TRACED_HEADERS)
	@mkdir -p $(@D)
	$(COMPILE) $(TRACED_INCLUDES) $(PIC) -MMD -MP -c -o $@ $<

$(BUILD)/obj/tests/programs/plugin.o: private PIC := -fPIC

$(TRACED)/shop $(TRACED)/drill: $(TRACED)/%: $(BUILD)/obj/tests/programs/%.o $(BUILD)/libxentrail.a
	$(LINK)

$(TRACED)/host $(TRACED)/tally: $(TRACED)/%: $(BUILD)/obj/tests/programs/%.o
	$(LINK) -ldl

$(TRACED)/plugin-shared.so: $(BUILD)/obj/tests/programs/plugin.o $(BUILD)/libxentrail.so
	$(LINK) -shared $(WITH_SHARED_LIBRARY)

$(TRACED)/plugin-static.so: $(BUILD)/obj/tests/programs/plugin.o $(BUILD)/libxentrail.a
	$(LINK) -shared

$(BUILD)/lab/lab-drill $(BUILD)/lab/lab-shop: $(BUILD)/lab/lab-%: $(TRACED)/%
	@mkdir -p $(@D)
	cp $< $@

host-programs: $(TRACED_PROGRAMS)
lab-programs: $(BUILD)/lab/lab-drill $(BUILD)/lab/lab-shop
$(patsubst %,tidy/%,$(wildcard tests/programs/*.c)): $(TRACED_HEADERS)

# For the benchmarks. Both use their tracer's shared library.
$(TRACED)/cost: $(BUILD)/obj/tests/programs/cost.o $(BUILD)/libxentrail.so
	$(LINK) $(WITH_SHARED_LIBRARY)

$(TRACED)/cost-lttng: tests/programs/cost.c tests/programs/cost_lttng.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CFLAGS) -DWITH_LTTNG -pthread -o $@ $< $(call libraries,lttng-ust)

TRACED_BENCHES := $(addprefix $(TRACED)/,cost cost-lttng drill tally)

# Servers for breakpoints. What gdb shows of them is tested, so CFLAGS has no say.
STORE := $(BUILD)/store
STORES := $(addprefix $(STORE)/,store plain bare)
STORE_CC = mkdir -p $(@D) && $(CC) -std=gnu11 -D_GNU_SOURCE -I. $(TRACED_INCLUDES) $(WARNINGS) -o $@

$(STORE)/libtax.so: tests/programs/tax.c
	$(STORE_CC) -O2 -g -shared -fPIC -Wl,-soname,libtax.so $<

$(STORE)/store: VARIANT := -O2 -g -fPIE -pie
$(STORE)/plain: VARIANT := -O0 -g -no-pie
$(STORE)/bare: VARIANT := -O2 -g -fPIE -pie -s
$(STORES): tests/programs/store.c $(STORE)/libtax.so $(BUILD)/libxentrail.a
	$(STORE_CC) $(VARIANT) -pthread $^ -Wl,-rpath,'$$ORIGIN'

lab-programs: $(STORES)
