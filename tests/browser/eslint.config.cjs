const { configs } = require("@eslint/js");
const globals = require("globals");

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

module.exports = [
  configs.recommended,
  {
    rules: {
      "curly": "error",
      "eqeqeq": "error",
      "max-len": ["error", 120],
      "no-eval": "error",
      "no-restricted-properties": ["error",
        ...MARKUP.map((property) => ({ property, message: "What a guest says must stay text." }))],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
];
