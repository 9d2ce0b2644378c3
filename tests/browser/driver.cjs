// Chromium for browser.py: each line of stdin is a call of Playwright, and gets a line in answer.
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

function find(page, { selector, owner }) {
  if (selector) {
    return page.locator(selector);
  }
  return owner ? page[owner] : page;
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.argv[2] });
  const faults = [];
  let page;

  const own = {
    async open(options) {
      await page?.context().close();
      page = await (await browser.newContext(options)).newPage();
      page.setDefaultTimeout(60000);
      page.on("pageerror", (error) => faults.push(error.stack));
      page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
    },
    takeFaults: () => faults.splice(0),
  };

  for await (const line of createInterface({ input: process.stdin })) {
    const call = JSON.parse(line);
    const target = own[call.method] ? own : find(page, call);
    try {
      const result = await target[call.method](...call.arguments);
      const isHandle = /^(go|reload|wait|screenshot)/.test(call.method);
      console.log(JSON.stringify({ result: isHandle ? null : result }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }
  }
  await browser.close();
}

main();
