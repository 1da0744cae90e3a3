import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    // The page's scripts share one scope. ESLint sees one file at a time, and tsc sees them all.
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      strict: ["error", "global"],
    },
  },
];
