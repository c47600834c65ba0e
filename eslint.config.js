import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv", "build", "runs"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error" } },
];
