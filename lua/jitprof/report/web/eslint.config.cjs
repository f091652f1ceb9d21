// Linters are installed under JITPROF_TOOLS, which NODE_PATH names.
const { configs } = require("@eslint/js");

module.exports = [
  {
    files: ["**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      ...configs.recommended.rules,
      "no-undef": "off", // tsc knows the browser's names, and those of the other scripts
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names come from the target, and must stay text.",
        })),
      ],
    },
  },
];
