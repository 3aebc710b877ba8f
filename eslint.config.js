import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", "**/vendor"] },
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "prefer-const": "error" } },
  { files: ["crates/**"], languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } } },
  // What the tests evaluate runs in the page.
  { files: ["tests/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
