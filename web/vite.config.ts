import { defineConfig } from "vite";

// A test runner sets this too, and React would then be built for development.
process.env.NODE_ENV = "production";

export default defineConfig({
  base: "./",
  logLevel: "warn",
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    assetsDir: "static",
    // The content security policy allows no data: URLs.
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    // Libraries mark their modules for React's server components, which the page does not use.
    rolldownOptions: {
      onLog: (level, log, usual) => (log.code === "MODULE_LEVEL_DIRECTIVE" ? undefined : usual(level, log)),
    },
  },
});
