# Builds for other machines, and the tests of installing.
ARM64 := $(BUILD)/arm64
ARM64_PROGRAMS := xentrail xentrail-gen xentrace_format xentrace xentrail-agent \
	$(addprefix static/,xentrace xentrail xentrail-agent)
ARM64_LAB_TOOLS := $(addprefix lab/lab-,guest in jobs load probed shop tbuf traffic unlocked provoke)

WITHOUT_XEN := $(BUILD)/without-xen
HIDDEN_XEN := $(BUILD)/hidden-xen
HIDING_XEN := BUILD=$(WITHOUT_XEN) XEN=0 CPPFLAGS=-I$(HIDDEN_XEN)/include \
	LDFLAGS=-L$(HIDDEN_XEN)/lib \
	PKG_CONFIG='PKG_CONFIG_PATH=$(HIDDEN_XEN)/lib/pkgconfig $(PKG_CONFIG)'

.PHONY: arm64 arm64-lab without-xen

arm64-lab:
	@$(MAKE) --no-print-directory -s arm64 ARM64_PROGRAMS='$(ARM64_PROGRAMS) $(ARM64_LAB_TOOLS)'

arm64:
	@tests/setup build arm64
	@$(AGAIN) $(BOOTSTRAP_GEN) $(HEADER_GEN)
	@sysroot=$$($(PYTHON) tests/package/sysroot.py) && \
		PKG_CONFIG_SYSROOT_DIR=$$sysroot \
		PKG_CONFIG_LIBDIR=$$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$$sysroot/usr/share/pkgconfig \
		$(AGAIN) BUILD=$(ARM64) BOOTSTRAP_GEN=$(BOOTSTRAP_GEN) HEADER_GEN=$(HEADER_GEN) \
		CC="aarch64-linux-gnu-gcc --sysroot=$$sysroot" $(ARM64_PROGRAMS:%=$(ARM64)/%)

without-xen:
	@XEN=0 tests/setup build
	@tests/package/hide-xen $(HIDDEN_XEN)
	@$(AGAIN) $(HIDING_XEN) all

run-check-without-xen: without-xen
	@XEN=0 tests/setup check
	@$(AGAIN) $(HIDING_XEN) host-tests

# Optimising the build without Xen would double its time, and show nothing more.
run-test-package:
	@tests/setup build check lab node browser deb rpm arm64 package
	@$(AGAIN) all lab-programs $(NODE_MODULES)
	@$(MAKE) --no-print-directory -s deb rpm >/dev/null
	@$(MAKE) --no-print-directory -s arm64
	@$(MAKE) --no-print-directory -s without-xen CFLAGS=-O0
	@$(call suite,PYTHONPATH='$(CURDIR)/tests/cli:$(PYTHONPATH)' $(PYTEST) tests/package)
