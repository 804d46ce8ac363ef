import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // Node.js runs the sources as it does in production. Vite's module runner would load a second copy of graphql.
    experimental: { viteModuleRunner: false, nodeLoader: false },
    // The default leaves a core idle, which on a small machine is half of it.
    maxWorkers: '100%',
    // Nothing keeps state in a module, and loading PostgreSQL's WebAssembly anew takes seconds for each file.
    isolate: false,
    include: ['test/**/*.test.ts'],
    // Many tests start a database. These bounds catch a hang, and say nothing of speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
