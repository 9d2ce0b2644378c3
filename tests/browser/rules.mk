# What checks the viewer's page. Building the program needs none of it.
NODE_MODULES := $(BUILD)/node/node_modules/.package-lock.json
NODE_TOOL = NODE_PATH='$(abspath $(BUILD))'/node/node_modules $(BUILD)/node/node_modules/.bin/$(1)
SCRIPTS := $(wildcard dom0/view/page/*.js docs/example-plugin/*.js tests/browser/*.cjs)

.PHONY: browser-tests lint-page

$(NODE_MODULES): tests/browser/package.json tests/browser/package-lock.json
	@mkdir -p $(BUILD)/node
	cp $^ $(BUILD)/node
	npm ci --prefix $(BUILD)/node --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

browser-tests: $(PROGRAMS) $(NODE_MODULES)
	@$(call suite,PYTHONPATH='$(CURDIR)/tests/cli:$(PYTHONPATH)' $(PYTEST) tests/browser)

lint-page: $(NODE_MODULES)
	$(call NODE_TOOL,tsc) --project tests/browser/tsconfig.json
	$(call NODE_TOOL,eslint) --config tests/browser/eslint.config.cjs --max-warnings 0 $(SCRIPTS)
