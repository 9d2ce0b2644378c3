XEN_RELEASE ?= 4.17
DEBIAN_XEN = $$($(PYTHON) -c 'from xenlab.hypervisors import source; print(source("$(XEN_RELEASE)"))')

.PHONY: xen
xen:
	@tests/setup xen $(if $(XEN_SRC),,lab)
	@source=$(if $(XEN_SRC),'$(XEN_SRC)',$(DEBIAN_XEN)) && \
		xen-patches/build $(if $(EACH),--each) "$$source" $(BUILD)/xen $(XEN_CONFIG)
