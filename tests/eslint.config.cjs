// CommonJS, so that NODE_PATH can say where the linter is installed.
const globals = ["console", "process", "URL", "setTimeout", "clearTimeout", "fetch", "Buffer"];

module.exports = [
  require("@eslint/js").configs.recommended,
  {
    languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
