// CommonJS, so that NODE_PATH can say where the linter is installed.
module.exports = [
  require("@eslint/js").configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
];
