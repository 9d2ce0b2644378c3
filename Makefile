# make            build into build/; XEN=0 leaves out what needs Xen
# make demo       boot Xen with busy guests, explain a planted delay, and ask `why` of each guest
# make quick      the unit tests, the fuzzers' seeds and the tests of the commands, on all cores
# make check      all the tests that need no Xen; here and in the others, ONLY=words picks tests
# make test       those, the tests on real Xen, and those of installing and of the packages
# make lint       formatting, linters and the type checker
# make golden     accept what the reading commands now give for the samples
# make bench      speed, beside the stock tools; TRACE=FILE reads that capture
# make fuzz       fuzz each parser for SECONDS=30; ONLY=name picks one
# make soak       hours of random faults, limits, fuzzing and repeats; ONLY=host picks a part
# make lib        only libxentrail, for tracepoints; with CC= and AR= for another machine
# make static     xentrail, xentrace and xentrail-agent in build/static, each as one file
# make xen        Xen with xen-patches: Debian's 4.17, XEN_RELEASE=4.20, or XEN_SRC=FOLDER
# make lab-shell  a shell in the lab's dom0
# make setup      install the Debian packages that building needs
# make install    into $(DESTDIR)$(PREFIX); make uninstall takes it out again
# make deb        Debian packages in build/deb
# make rpm        those three and their units for XenServer and XCP-ng, in build/rpm
# make arm64      the programs and the agent for 64-bit Arm, in build/arm64

BUILD ?= build
XEN ?= 1
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# Apart from CFLAGS, so that a packager adds to them. The headers of Xen refuse strict C11.
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D__XEN_TOOLS__ -DXT_WITH_XEN=$(XEN) -I.
# Unlike gcc, clang would warn of any initializer that leaves the last members zero.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers
# CI and `make lint` set WERROR=1. A new compiler's new warning must not stop a user's build.
FATAL_WARNINGS := $(if $(filter 1,$(WERROR)),-Werror)
WARNINGS += $(FATAL_WARNINGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(1)))
libraries = $(shell $(PKG_CONFIG) $(2) --libs $(1))
LINK = mkdir -p $(@D) && $(CC) $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS) -pthread -o $@ $(filter %.o %.a,$^)
# The target changes only when the text does, and then what depends on it is built again.
remember = mkdir -p $(@D) && { echo '$(1)' | cmp -s - $@ || echo '$(1)' >$@; }

.PHONY: all setup clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:
all:

setup:
	@tests/setup build

# The rules ask the compiler and pkg-config, which `make setup` may have yet to install.
ifneq ($(MAKECMDGOALS),setup)
include formats/rules.mk dom0/rules.mk guest-agent/rules.mk xen-patches/rules.mk docs/rules.mk \
	dom0/package/rules.mk tests/rules.mk
endif

COMPILE := $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)

$(BUILD)/compile-command: FORCE
	@$(call remember,$(COMPILE))

$(BUILD)/obj/%.o: %.c $(BUILD)/compile-command | have-libraries
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(sort $(BUILD)/obj $(PREFIXED)/obj) -name '*.d' 2>/dev/null)
