import { defineConfig } from 'vite';

export default defineConfig({
  base: '/console/',
  logLevel: 'warn',
  build: {
    outDir: '../../dist/console',
    emptyOutDir: true,
    // The Content-Security-Policy forbids data: URLs.
    assetsInlineLimit: 0,
    license: { fileName: 'THIRD-PARTY-LICENSES.md' },
    // The "use client" directives of lucide-react have no meaning in a bundle that is only for the browser.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    reportCompressedSize: false,
    // One chunk, so that a page that is open during a server upgrade never requests a deleted file.
    chunkSizeWarningLimit: 800,
  },
});
