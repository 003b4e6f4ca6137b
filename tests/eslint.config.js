// For every JavaScript file in the repository; .ci/lint passes it from the root.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "always", { null: "ignore" }], "no-var": "error", "prefer-const": "error" } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  { files: ["gateway/**"], languageOptions: { globals: globals.browser } },
  { files: ["worker/**"], languageOptions: { sourceType: "script", globals: { DOMException: "readonly" } } },
];
